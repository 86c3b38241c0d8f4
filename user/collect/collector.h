/*
 * Runs one collection: attaches everything, and drains the kernel's buffers on a thread of its own,
 * which also ends the sampling on time however busy the caller is.
 */
#pragma once

#include "collect/programs.h"
#include "collect/sampler.h"
#include "model/event.h"

struct collector_options {
	const struct id_list *pids; /* sampling ends when all have exited */
	bool is_before_exec;	    /* they are commands that we hold */
	u32 frequency_hz;
	u64 duration_ns;     /* 0 for no limit */
	int stop_descriptor; /* sampling ends when it is readable; -1 for none */
	enum sampler_choice sampler;
	enum unwinder_choice unwinder;
	bool measure_weights; /* even on cpu-clock */
};

struct batch {
	struct buffer records; /* of abi/records.h and task_records.h, in no order */
	u64 complete_until;    /* no earlier record is expected after these */
	u64 lost[LOSS_CAUSE_LIMIT];
	bool is_last; /* sampling ended at `complete_until` */
};

struct collector;

struct collector *collector_create(const struct collector_options *options, struct error *error);
/* The files in its records go with it. */
void collector_destroy(struct collector *collector);

/* Sets `start` to the monotonic time at which sampling began. */
bool collector_start(struct collector *collector, u64 *start, struct error *error);
/* Ends sampling early. Batches still come, up to the last. */
void collector_stop(struct collector *collector);
/* Waits for the next batch, at most about 100 ms. `batch` is zeroed, or the one from before. */
void collector_next(struct collector *collector, struct batch *batch);

/* Asks to watch and describe a thread that was sampled, but that no record has told of. */
void collector_adopt_thread(struct collector *collector, u32 pid, u32 tid);

struct programs *collector_programs(const struct collector *collector);
const char *collector_sampler_name(const struct collector *collector);
