#include "features/waits/tracks.h"

#include "output/json/labels.h"

void trace_waits_add(struct trace_waits *waits, u64 time, const struct event *wait)
{
	const struct catalog *catalog = &waits->results->catalog;
	struct json *json = &waits->writer->json;
	struct track track =
		trace_side_track(waits->tracks, waits->writer, waits->results,
				 trace_track_of(waits->tracks, waits->writer, waits->results, wait),
				 wait->tid, "waits");
	/* Slices on a track must not overlap. */
	u64 start = max_u64(time - min_u64(time, event_span(wait)),
			    map_get(&waits->ends, track.thread));
	u64 end = max_u64(time, start);

	if (end)
		map_put(&waits->ends, track.thread, end);
	trace_begin_event(waits->writer, "X", track.place, start,
			  wait_kind_name(wait_kind_of(wait))->meaning);
	json_string_member(json, "cat", "wait");
	json_string(json, "dur");
	json_double(json, (double)(end - start) / 1e3);
	trace_begin_arguments(waits->writer);
	if (wait->text)
		json_string_member(json, "woken_by", catalog_string(catalog, wait->text));
	if (wait->flags & WAIT_IS_SCALED)
		json_uint_member(json, "stands_for_ns", wait->value);
	if (wait->labels)
		json_labels_member(json, "labels", catalog, wait->labels);
	trace_stack_argument(waits->writer, catalog, wait->stack);
	trace_end_event(waits->writer);
}

void trace_waits_deinit(struct trace_waits *waits)
{
	map_deinit(&waits->ends);
}
