/* Shared by collector.c, which sets a run up, and draining.c, which keeps it going. */
#pragma once

#include <pthread.h>

#include "collect/collector.h"
#include "collect/layout_tracker.h"
#include "collect/rings.h"
#include "collect/source.h"

struct thread_id {
	u32 pid, tid;
};

typedef VEC(struct thread_id) thread_list;

struct active_source {
	const struct source *source;
	void *state;
};

struct collector {
	struct collector_options options;
	struct source_needs needs;
	VEC(struct active_source) active;
	struct programs *programs;
	struct targets *targets;
	struct task_watch *watch;
	struct layout_tracker *layouts;
	struct probe_watch *probes; /* NULL without any */
	struct rings rings;
	struct batches batches;
	int requests; /* an eventfd */
	pthread_t thread;
	bool has_thread;

	/* The draining thread's own. */
	u64 deadline, ended_at;
	u64 urgent_until; /* a batch up to here was due at once */
	size_t followed;  /* of the records that have not been delivered */
	record_list task_records;
	VEC(struct hold) holds; /* whose records have been drained, and not yet followed */
	struct buffer expected; /* mappings of the command's files, at no real addresses */
	struct drop_counts reported_drops;
	struct skip_counts skips;
	u64 skips_read_at, reported_skips;
	u64 complete_until;
	u64 interval_end; /* when the window or the idle interval ends */
	bool is_idle, saw_handover;
	u64 cpu_changes, cpus_followed_at;

	/* Shared, under the lock. */
	pthread_mutex_t lock;
	bool should_stop;
	thread_list to_adopt;
};

static inline struct buffer *records_of(struct collector *collector)
{
	return &collector->batches.filling.records;
}

/* Each source of the run that has that callback. */
#define for_each_source_with(callback, each, collector) \
	vec_for_each(each, &(collector)->active)        \
		if (each->source->callback)

/* For each record in the rings, with the collector. */
void take_ring_record(void *context, const struct record_header *record);
/* Shows the watches what tasks have done since `followed`. */
void follow_task_records(struct collector *collector);
