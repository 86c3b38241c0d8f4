#include "features/calls/tracks.h"

#include "output/json/labels.h"

static struct trace_place place_of(struct trace_calls *calls, const struct event *event,
				   const char *name)
{
	u64 lane = detail_amount(&calls->fields.details, DETAIL_LANE);
	struct track track = trace_track_of(calls->tracks, calls->writer, calls->results, event);
	char title[48];

	if (event->kind == EVENT_FRAME && event->flags & FRAME_IS_REGION)
		return trace_side_track(calls->tracks, calls->writer, calls->results, track,
					event->tid, name)
			.place;
	/* A run ends wherever a call may be, so the two would not nest. */
	if (event_is_of_coroutine(event) &&
	    (calls->results->run.has_calls || calls->results->run.has_zones))
		return trace_side_track(calls->tracks, calls->writer, calls->results, track,
					event->tid, "coroutines")
			.place;
	if (!lane)
		return track.place;
	sprintf(title, "%ss %" PRIu64, event_kind_key(event->kind), lane);
	return trace_process_track(calls->tracks, calls->writer, track, title).place;
}

static void write_arguments(struct trace_calls *calls, const struct event *event)
{
	const struct catalog *catalog = &calls->results->catalog;
	const struct frame *frame = innermost_frame_of(catalog, event->stack);
	struct json *json = &calls->writer->json;

	json_call_fields(json, &calls->fields, false);
	if (event->kind == EVENT_PLOT)
		return;
	if (event->kind != EVENT_CALL && frame->file) {
		json_string_member(json, "file", catalog_string(catalog, frame->file));
		json_uint_member(json, "line", frame->line);
	}
	if (event->kind != EVENT_MESSAGE && call_outcome_of(event) != CALL_RETURNED &&
	    !is_frame_mark(event))
		json_string_member(json, "outcome", call_outcome_key(call_outcome_of(event)));
	if (is_frame_mark(event) && event_has_duration(event))
		json_uint_member(json, "frame_ns", event->value);
	if (event->labels)
		json_labels_member(json, "labels", catalog, event->labels);
	if (call_has_callers(event))
		trace_stack_argument(calls->writer, catalog, event->stack);
}

/* An arrow leads from the slice that is around its start to the one that is around its end. */
static void write_arrow(struct trace_calls *calls, u64 time, const struct event *event)
{
	u64 birth = detail_amount(&calls->fields.details, DETAIL_BIRTH);
	struct json *json = &calls->writer->json;
	char id[64];

	if (!birth)
		return;
	sprintf(id, "0x%x%06x%08" PRIx64, event->source, event->pid, birth & UINT32_MAX);
	trace_begin_event(calls->writer, event->kind == EVENT_RUN ? "f" : "s",
			  place_of(calls, event, ""), time, "starts");
	json_string_member(json, "cat", "coroutine");
	json_string_member(json, "id", id);
	if (event->kind == EVENT_RUN)
		json_string_member(json, "bp", "e");
	trace_begin_arguments(calls->writer);
	trace_end_event(calls->writer);
}

void trace_calls_add_birth(struct trace_calls *calls, u64 time, const struct event *event)
{
	decode_details(event, &calls->fields.details);
	write_arrow(calls, time, event);
}

void trace_calls_add(struct trace_calls *calls, u64 time, const struct event *event)
{
	const struct catalog *catalog = &calls->results->catalog;
	const char *name = frame_name(catalog, innermost_frame_of(catalog, event->stack));
	bool is_plot = event->kind == EVENT_PLOT,
	     is_slice = event_has_duration(event) && !is_frame_mark(event);
	u64 start = is_frame_mark(event) ? time
					 : time - min_u64(time, event->time - event_start(event));
	struct json *json = &calls->writer->json;

	/* Each argument of a counter is a series of its own. */
	list_call_details(&calls->fields, event, is_plot ? 0 : calls->results->run.counters);
	if (event->kind == EVENT_MESSAGE)
		name = call_field_text(&calls->fields) ?: name;
	trace_begin_event(calls->writer,
			  is_slice  ? "X"
			  : is_plot ? "C"
				    : "i",
			  place_of(calls, event, name), start, name);
	json_string_member(json, "cat", event_kind_key(event->kind));
	if (is_slice) {
		json_string(json, "dur");
		json_double(json, (double)(time - start) / 1e3);
	} else if (!is_plot) {
		json_string_member(json, "s", is_frame_mark(event) ? "p" : "t");
	}
	trace_begin_arguments(calls->writer);
	write_arguments(calls, event);
	trace_end_event(calls->writer);
	write_arrow(calls, start, event);
}

void trace_calls_deinit(struct trace_calls *calls)
{
	call_fields_deinit(&calls->fields);
}
