/*
 * A decoder turns one feature's records into events. The core puts all records in order of time,
 * follows the tasks and their mappings, and hands each other record to the one decoder that takes
 * its kind. A probe's hit goes to the feature that planned the site.
 *
 * Everything here runs on one thread, and all times are monotonic. The core allocates and zeroes
 * all state. Any callback may be NULL.
 *
 * To add one:
 *   1. Define the state for the run, with a struct decoder_state as its first member.
 *   2. List the record kinds in `records`, or give it `probes`. Make events with pipeline_emit().
 *   3. If it holds events back, hand them on in `flush`.
 *   4. If it keeps the catalog's IDs in a run without probes, give it `renew`.
 *   5. If its memory follows what the target does, give it `memory_use` and `limit_memory`.
 */
#pragma once

#include "collect/collector.h"
#include "model/details.h"
#include "model/feature.h"
#include "pipeline/filter.h"
#include "pipeline/probe_hit.h"
#include "pipeline/shared_stacks.h"

#define INTERRUPTS_PID 0

/* What the core shares with the decoders. */
struct pipeline {
	const struct collector_options *options;
	const struct selection *selection;
	const struct run *run;
	struct catalog *catalog;
	struct stack_trimmer *trimmer;
	struct site_store *sites; /* NULL without probes */
	struct namer namer;
	struct live_tasks tasks;
	struct shared_stacks stacks;
	u32 probe_drops; /* up to the end of the batch */
	/* Set it in `init`, and the memory cap allows for the kernel's symbols. */
	bool has_kernel_stacks;
};

/* The first member of a decoder's state for the run. The core fills it in. */
struct decoder_state {
	struct pipeline *pipeline;
	const struct decoder *decoder;
	size_t process_offset, thread_offset;
	struct map probed; /* its state for each process that has had hits, by PID */
};

typedef void record_taker(void *state, const void *record);

struct record_route {
	u8 kind;
	record_taker *take;
};

enum flush_cause {
	FLUSH_BATCH,	/* after each batch; what is not due yet may wait */
	FLUSH_BOUNDARY, /* no sum may reach across this moment */
	FLUSH_WINDOW,	/* the same, and a file of the daemon's ends here */
};

struct memory_use {
	u64 size;	 /* in bytes, at the peak of its next growth */
	u64 unallocated; /* the part of that which it has not taken yet */
	bool needs_room; /* even while its size is 0 */
};

struct decoder {
	/* Of its state for the run, for every process and for every thread. */
	size_t size, process_size, thread_size;
	/* False if it has nothing to do in this run. It then gets no calls, and no tasks' state. */
	bool (*init)(void *state);
	void (*deinit)(void *state);
	task_state_destructor *deinit_process, *deinit_thread;

	const struct record_route *records; /* ended by one without `take` */
	const struct probe_decoder *probes;

	/* For the one feature that reads the program's own labels: see pipeline_labels_of(). */
	u32 (*labels_of)(void *state, const struct record_header *record, u64 id, u32 stack);
	/* Sees what other features pass to pipeline_annotate(), and may add to its labels. */
	void (*annotate)(void *state, struct event *event);
	void (*flush)(void *state, enum flush_cause cause, u64 time);
	/*
	 * For one that reads the targets by itself, between batches. `now` is ahead of the records.
	 * It returns when it is next due, and may be called sooner.
	 */
	u64 (*poll)(void *state, u64 now);
	/* After the last record, and before the last `flush`. */
	void (*finish)(void *state, u64 time);
	/* The daemon has emptied the catalog. Copy from `old` what is still needed. */
	void (*renew)(void *state, const struct catalog *old);

	struct memory_use (*memory_use)(void *state);
	void (*limit_memory)(void *state, u64 size);
};

/* Why no more hits will be seen of what a process has begun. */
enum end_cause {
	END_EXIT, /* of the process, or the end of the run */
	END_EXEC,
	END_PAUSE,  /* the probes are detached for a while */
	END_UNSEEN, /* records were lost, so the real end is not known */
};

/* The first member of a probe decoder's state for a process. The core fills it in. */
struct decoder_process {
	struct pipeline *pipeline;
	void *state; /* for the run */
	u32 pid;
};

/* The part of a decoder that takes hits. It has state for a process from that one's first hit. */
struct probe_decoder {
	size_t process_size;
	void (*init_process)(void *process);
	void (*take_hit)(void *process, struct probe_hit *hit);
	void (*end_thread)(void *process, u32 tid, u64 time);
	/* The core then frees the state. */
	void (*end_process)(void *process, enum end_cause cause, u64 time);
	bool outlasts_probes; /* a process ends only with its program, and not when hits stop */
	/* For each period with or without probes, before the event that gives its cost. */
	void (*end_period)(void *state, const struct cost_record *cost);
};

/* State. */

static inline struct pipeline *pipeline_of(const void *state)
{
	return ((const struct decoder_state *)state)->pipeline;
}

/* Another feature's, for its public functions. It is there from the first `init` on. */
void *pipeline_state_of(const struct pipeline *pipeline, const struct feature *feature);
/* The time up to which records have been handed on. */
u64 pipeline_reached(const struct pipeline *pipeline);
/* The start of the run, or the end of its last idle interval; UINT64_MAX within one. */
u64 pipeline_measured_since(const struct pipeline *pipeline);
/* It is created if this is the process's first hit. */
void *decoder_process_of(struct decoder_state *state, u32 pid);

static inline void *process_state_of(const struct decoder_state *state,
				     const struct record_header *record)
{
	return (u8 *)live_process_of(&state->pipeline->tasks, record) + state->process_offset;
}

static inline void *thread_state_in(const struct decoder_state *state, struct live_thread *thread)
{
	return (u8 *)thread + state->thread_offset;
}

static inline void *thread_state_of(const struct decoder_state *state,
				    const struct record_header *record)
{
	return thread_state_in(state, live_thread_of(&state->pipeline->tasks, record));
}

/* Stacks and labels. */

/*
 * Finishes and names a record's stack, with `kernel` as its kernel frames. It is left pending
 * in the catalog: pass it on to trim_named_stack() or shared_stacks_add().
 */
struct named_stack pipeline_stack_of(struct pipeline *pipeline, const struct sample_record *sample,
				     struct kernel_stack kernel);
/* The program's own label set, by the `id` in a record, or for a sample by its named `stack`. */
u32 pipeline_labels_of(struct pipeline *pipeline, const struct record_header *record, u64 id,
		       u32 stack);
/* Those of a hit, annotated. */
u32 pipeline_labels_of_hit(struct pipeline *pipeline, const struct probe_hit *hit);

/* Events. */

/* Gives the event the record's thread, and lets other features add what that is working for. */
void pipeline_annotate(struct pipeline *pipeline, const struct record_header *record,
		       struct event *event);
/* Gives the event the sample's time, thread, stack and labels, annotates it, and emits it. */
void pipeline_emit_sample(struct pipeline *pipeline, const struct sample_record *sample,
			  struct event *event);
/* It changes the event. `details` become its payload, and may be NULL. */
void pipeline_emit(struct pipeline *pipeline, struct event *event, const struct details *details);
/* For one that gives a state and measures nothing, and so is kept in an idle interval too. */
void pipeline_emit_status(struct pipeline *pipeline, struct event *event,
			  const struct details *details);
/* So many things were lost. With none, it does nothing. */
void pipeline_emit_loss(struct pipeline *pipeline, enum loss_cause cause, u64 count, u64 time);
/* Something in a process cannot be seen. It counts once. The note says why, and may be empty. */
void pipeline_report_unseen(struct pipeline *pipeline, enum loss_cause cause, u32 pid,
			    const char *note);
