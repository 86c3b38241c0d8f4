/*
 * Events on a timeline. Features turn them into items on tracks, and an output writes those in its
 * own format. Each process and each thread has a track, and side tracks for what would not nest
 * there. Track 0 is the whole run's.
 *
 * The slices on one track must nest. Times are in ns from the start of the run.
 *
 * To draw a feature's events:
 *   1. Define a struct track_type in its tracks.c, and name that in its struct feature.
 *   2. In `take`, find the track, add any fields to `tracks->arguments`, and call tracks_add().
 *   3. If items are held back to be merged, add them in `sweep` once they are due.
 */
#pragma once

#include "analysis/results.h"
#include "model/event_fields.h"
#include "model/feature.h"

#define END_OF_TRACKS UINT64_MAX

struct track {
	enum track_kind { TRACK_OF_RUN, TRACK_OF_PROCESS, TRACK_OF_THREAD, SIDE_TRACK } kind;
	u32 process; /* the track of that */
	u32 task_id; /* the PID or the TID */
	u32 name;    /* of the task: a string, or 0 */
};

enum item_kind {
	ITEM_SLICE,
	ITEM_SLICE_BEGIN, /* of one whose end is not known yet */
	ITEM_SLICE_END,
	ITEM_INSTANT,
	ITEM_PROCESS_INSTANT, /* across all tracks of its process */
	ITEM_COUNTER,	      /* each argument is a series of its own */
	ITEM_FLOW_BEGIN,      /* an arrow from the slice around it to the one around its end */
	ITEM_FLOW_END,
};

struct track_item {
	enum item_kind kind;
	u32 track;
	u64 time;
	const char *name, *category; /* either may be NULL */
	u64 duration;		     /* of an ITEM_SLICE */
	const char *flow;	     /* the same at both ends of an arrow */
};

/* An output sets the first three, zeroes the rest, and calls tracks_init(). */
struct tracks {
	struct results *results;
	/* Before a track's first item, and when its task is renamed. New tracks come in order. */
	void (*write_name)(struct tracks *tracks, u32 track, const char *name);
	void (*write_item)(struct tracks *tracks, const struct track_item *item);
	struct fields arguments; /* of the next item; the unknown ones are left out */
	VEC(struct track) list;
	struct interner keys;
	struct map drawn_notes; /* a recording repeats them in each segment */
	void *states[MAX_FEATURES];
};

struct track_type {
	size_t state_size; /* it starts zeroed */
	/* It gets every event, whichever feature's. */
	void (*take)(void *state, struct tracks *tracks, const struct event *event);
	/* No event before `time` is to come. The last call has END_OF_TRACKS. */
	void (*sweep)(void *state, struct tracks *tracks, u64 time);
	void (*deinit)(void *state);
};

/* For outputs. */
void tracks_init(struct tracks *tracks);
void tracks_take(struct tracks *tracks, const struct event *event);
void tracks_sweep(struct tracks *tracks, u64 time);
void tracks_finish(struct tracks *tracks);
void tracks_deinit(struct tracks *tracks);

/* For features. Tracks are numbered densely, and a task that is renamed keeps its track. */
u32 thread_track(struct tracks *tracks, const struct event *event);
u32 thread_side_track(struct tracks *tracks, const struct event *event, const char *title);
u32 process_side_track(struct tracks *tracks, const struct event *event, const char *title);
void tracks_add(struct tracks *tracks, struct track_item item);

static inline u64 track_time(const struct tracks *tracks, u64 unix_time)
{
	return unix_time - min_u64(unix_time, tracks->results->run.start_time);
}
