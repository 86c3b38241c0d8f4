#include "features/heap/tracks.h"

#define STEP NS_PER_MS /* each gets its highest value, and then its last */

struct heap_counter {
	struct trace_place place;
	u64 first_birth;
	u64 held, changed_at;
	u64 highest, highest_at, step_start;
	bool is_pending;
};

static void write_value(struct trace_heap *heap, struct trace_place place, u64 time, u64 bytes)
{
	trace_begin_event(heap->writer, "C", place, time, "heap");
	json_string_member(&heap->writer->json, "cat", "memory");
	trace_begin_arguments(heap->writer);
	json_uint_member(&heap->writer->json, "bytes", bytes);
	trace_end_event(heap->writer);
}

static void write_pending(struct trace_heap *heap, struct heap_counter *counter)
{
	if (counter->is_pending && counter->highest > counter->held)
		write_value(heap, counter->place, counter->highest_at, counter->highest);
	if (counter->is_pending)
		write_value(heap, counter->place, counter->changed_at, counter->held);
	counter->is_pending = false;
}

static void set_held(struct trace_heap *heap, struct heap_counter *counter, u64 time, u64 held)
{
	if (time >= counter->step_start + STEP)
		write_pending(heap, counter);
	if (!counter->is_pending || held > counter->highest) {
		counter->highest = held;
		counter->highest_at = time;
	}
	counter->step_start = counter->is_pending ? counter->step_start : time;
	counter->held = held;
	counter->changed_at = time;
	counter->is_pending = true;
}

static void write_gc(struct trace_heap *heap, u64 time, const struct event *gc)
{
	struct track track = trace_track_of(heap->tracks, heap->writer, heap->results, gc);
	u64 start = time - min_u64(time, gc->value);

	trace_begin_event(heap->writer, "X",
			  trace_process_track(heap->tracks, heap->writer, track, "GC").place, start,
			  gc->flags & GC_IS_PAUSE ? "GC pause" : "GC");
	json_string_member(&heap->writer->json, "cat", "gc");
	json_string(&heap->writer->json, "dur");
	json_double(&heap->writer->json, (double)(time - start) / 1e3);
	trace_begin_arguments(heap->writer);
	trace_end_event(heap->writer);
}

static bool changes_heap(const struct trace_heap *heap, const struct event *event)
{
	return space_of(event->flags) == SPACE_HEAP && method_sees_frees(method_of(event->flags)) &&
	       !results_miss_frees(heap->results);
}

void trace_heap_add(struct trace_heap *heap, u64 time, const struct event *event)
{
	u64 key = pair_key(event->source, event->pid);
	struct heap_counter *counter = map_get_pointer(&heap->counters, key);

	if (event->kind == EVENT_GC) {
		write_gc(heap, time, event);
	} else if (event->kind == EVENT_HEAP_END && counter) {
		write_pending(heap, counter);
		write_value(heap, counter->place, time, 0);
		map_remove(&heap->counters, key);
		free(counter);
	} else if (event->kind == EVENT_ALLOCATION && changes_heap(heap, event)) {
		if (!counter) {
			counter = NEW(struct heap_counter);
			counter->place =
				trace_track_of(heap->tracks, heap->writer, heap->results, event)
					.place;
			counter->first_birth = event->time;
			map_put_pointer(&heap->counters, key, counter);
		}
		set_held(heap, counter, time, add_saturating(counter->held, event->value));
	} else if (event->kind == EVENT_FREE && counter && changes_heap(heap, event) &&
		   birth_of(event) >= counter->first_birth) {
		set_held(heap, counter, time, counter->held - min_u64(counter->held, event->value));
	}
}

void trace_heap_sweep(struct trace_heap *heap, u64 time, bool is_last)
{
	map_for_each(slot, &heap->counters) {
		struct heap_counter *counter = map_slot_pointer(slot);

		if (is_last || time >= counter->step_start + STEP)
			write_pending(heap, counter);
	}
}

void trace_heap_deinit(struct trace_heap *heap)
{
	map_for_each(slot, &heap->counters)
		free(map_slot_pointer(slot));
	map_deinit(&heap->counters);
}
