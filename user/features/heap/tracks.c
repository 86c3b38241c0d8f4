/* Each process's heap as a counter, and its collections as slices. */
#include "analysis/track.h"
#include "features/heap/heap.h"

#define STEP NS_PER_MS /* each gets its highest value, and then its last */

struct heap_counter {
	u32 track;
	u64 first_birth;
	u64 held, changed_at;
	u64 highest, highest_at, step_start;
	bool is_pending;
};

static void draw_value(struct tracks *tracks, u32 track, u64 time, u64 bytes)
{
	ADD_FIELDS(&tracks->arguments, number_field("bytes", bytes));
	tracks_add(tracks, (struct track_item){ITEM_COUNTER, track, time, "heap", "memory"});
}

static void draw_pending(struct tracks *tracks, struct heap_counter *counter)
{
	if (counter->is_pending && counter->highest > counter->held)
		draw_value(tracks, counter->track, counter->highest_at, counter->highest);
	if (counter->is_pending)
		draw_value(tracks, counter->track, counter->changed_at, counter->held);
	counter->is_pending = false;
}

static void set_held(struct tracks *tracks, struct heap_counter *counter, u64 time, u64 held)
{
	if (time >= counter->step_start + STEP)
		draw_pending(tracks, counter);
	if (!counter->is_pending || held > counter->highest) {
		counter->highest = held;
		counter->highest_at = time;
	}
	counter->step_start = counter->is_pending ? counter->step_start : time;
	counter->held = held;
	counter->changed_at = time;
	counter->is_pending = true;
}

static void draw_gc(struct tracks *tracks, u64 time, const struct event *gc)
{
	u64 duration = min_u64(time, gc->value);

	tracks_add(tracks,
		   (struct track_item){ITEM_SLICE, process_side_track(tracks, gc, "GC"),
				       time - duration, gc->flags & GC_IS_PAUSE ? "GC pause" : "GC",
				       "gc", duration});
}

static bool changes_heap(const struct tracks *tracks, const struct event *event)
{
	return space_of(event->flags) == SPACE_HEAP && method_sees_frees(method_of(event->flags)) &&
	       !results_miss_frees(tracks->results);
}

/* The state has the counters, by source and PID. */
static void take(void *counters, struct tracks *tracks, const struct event *event)
{
	if (event->kind < EVENT_ALLOCATION || event->kind > EVENT_GC)
		return;

	u64 key = pair_key(event->source, event->pid), time = track_time(tracks, event->time);
	struct heap_counter *counter = map_get_pointer(counters, key);

	if (event->kind == EVENT_GC) {
		draw_gc(tracks, time, event);
	} else if (event->kind == EVENT_HEAP_END && counter) {
		draw_pending(tracks, counter);
		draw_value(tracks, counter->track, time, 0);
		map_remove(counters, key);
		free(counter);
	} else if (event->kind == EVENT_ALLOCATION && changes_heap(tracks, event)) {
		if (!counter) {
			counter = map_get_or_new(counters, key, struct heap_counter);
			counter->track = thread_track(tracks, event);
			counter->first_birth = event->time;
		}
		set_held(tracks, counter, time, add_saturating(counter->held, event->value));
	} else if (event->kind == EVENT_FREE && counter && changes_heap(tracks, event) &&
		   birth_of(event) >= counter->first_birth) {
		set_held(tracks, counter, time,
			 counter->held - min_u64(counter->held, event->value));
	}
}

static void sweep(void *state, struct tracks *tracks, u64 time)
{
	map_for_each_pointer(struct heap_counter, counter, (struct map *)state)
		if (time >= counter->step_start + STEP)
			draw_pending(tracks, counter);
}

static void deinit(void *state)
{
	map_destroy((struct map *)state, free);
}

const struct track_type heap_tracks = {sizeof(struct map), take, sweep, deinit};
