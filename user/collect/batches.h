/* Takes records from the draining thread to the reader, and drops what it cannot keep up with. */
#pragma once

#include <pthread.h>

#include "abi/records.h"
#include "base/buffer.h"
#include "model/event.h"

#define EAGER_BATCH_SIZE (256 * KIB)

struct batch {
	struct buffer records; /* of abi/records.h and task_records.h, in no order */
	u64 complete_until;    /* no earlier record is expected after these */
	u64 lost[LOSS_CAUSE_LIMIT];
	u32 probe_drops;  /* in the run so far, as a probe_record counts them */
	bool has_dropped; /* records, for the backlog's sake */
	bool is_last;	  /* sampling ended at `complete_until` */
};

/* How many times its limit the backlog must be, for a record to be dropped. */
enum drop_rank {
	NEVER_DROPPED,
	DROP_STACK_COPY,
	DROP_EVENT,	   /* and what goes with one */
	DROP_SHARED_STACK, /* it may not be sent again for long, unless it is a UNIQUE_STACK */
};

struct record_type {
	u8 kind; /* enum record_kind */
	enum drop_rank rank;
	bool is_event;	/* so it counts as a loss if it is dropped */
	bool has_stack; /* it is a sample_record */
};

/* Zero it, and give it its limit and its types. */
struct batches {
	struct record_type types[RECORD_FIRST_USER_KIND];
	u64 counts[RECORD_FIRST_USER_KIND]; /* of all that have come, by kind */
	size_t max_backlog; /* copies of stacks are dropped past this, and events past twice this */
	struct batch filling; /* the draining thread's own */
	u32 dropped_probes;   /* the same */
	bool must_resend;     /* the same: BPF takes some that were dropped to have arrived */
	size_t waiting_size;  /* the size of `ready`; any thread may read it */

	pthread_mutex_t lock;
	pthread_cond_t became_ready;
	struct batch ready;
	bool is_ready;
};

/* The list ends with a zeroed one. */
void batches_add_types(struct batches *batches, const struct record_type *types);
void batches_deinit(struct batches *batches);

/* These are for the draining thread. */
size_t batches_backlog(const struct batches *batches);
void batches_add(struct batches *batches, const struct record_header *record);
/* If the reader has not taken the last batch yet, this one joins it. */
void batches_deliver(struct batches *batches);

/* Waits for a batch. `batch` is zeroed, or the one from before. */
void batches_take(struct batches *batches, struct batch *batch);
/* Waits for at most so long. Returns whether there is one to take. */
bool batches_await(struct batches *batches, u64 ns);
