/*
 * The processes and threads of a Chrome trace.
 *
 * A viewer tells tasks apart by their IDs alone. So a task keeps its own ID only if no other task
 * in the trace has had it: one from another merged file, or one that ended earlier.
 */
#pragma once

#include "analysis/results.h"
#include "output/trace/writer.h"

struct trace_task {
	struct trace_place place;
	u32 name; /* the string that was last written */
	bool is_named;
};

/* A zeroed one is empty. */
struct trace_tracks {
	struct interner process_keys, thread_keys;
	VEC(struct trace_task) processes, threads;
	struct map side_ids; /* by the hash of their owner and title */
	struct map used_ids;
	u32 spare_ids;
};

/* Dense indexes, which a new name does not change. */
struct track {
	u32 process, thread;
	struct trace_place place;
};

/* The track of the event's thread. Writes the names that are new. */
struct track trace_track_of(struct trace_tracks *tracks, struct trace_writer *writer,
			    struct results *results, const struct event *event);
/* Another track of the same thread, for what would not nest on its own. */
struct track trace_side_track(struct trace_tracks *tracks, struct trace_writer *writer,
			      const struct results *results, struct track track, u32 tid,
			      const char *title);
/* The same for its process. */
struct track trace_process_track(struct trace_tracks *tracks, struct trace_writer *writer,
				 struct track track, const char *title);
void trace_tracks_deinit(struct trace_tracks *tracks);
