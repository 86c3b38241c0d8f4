/* Calls are slices on their thread's own track, or on that of their lane if they have one. */
#include "analysis/track.h"
#include "features/calls/calls.h"

u32 call_track(struct tracks *tracks, const struct event *event, const char *side)
{
	struct details details;

	if (side)
		return thread_side_track(tracks, event, side);
	decode_details(event, &details);

	u64 lane = detail_amount(&details, DETAIL_LANE);
	const char *kind = event_type_of(event)->key;

	if (!lane)
		return thread_track(tracks, event);
	return process_side_track(tracks, event,
				  format_caption("%s%ss %" PRIu64,
						 is_async_call(&details) ? "async " : "", kind,
						 lane)
					  .text);
}

struct track_item call_item(struct tracks *tracks, const struct event *event, const char *side)
{
	const struct catalog *catalog = &tracks->results->catalog;
	u64 start = track_time(tracks, event_start(event));

	return (struct track_item){event_has_duration(event) ? ITEM_SLICE : ITEM_INSTANT,
				   call_track(tracks, event, side),
				   start,
				   frame_name(catalog, innermost_frame_of(catalog, event->stack)),
				   event_type_of(event)->key,
				   track_time(tracks, event->time) - start};
}

void draw_call_item(struct tracks *tracks, const struct event *event, struct track_item item,
		    struct field ending)
{
	const struct frame *frame = innermost_frame_of(&tracks->results->catalog, event->stack);
	struct fields *arguments = &tracks->arguments;

	list_call_details(arguments, event);
	if (event->kind != EVENT_CALL && frame->file)
		ADD_FIELDS(arguments, string_field(arguments, "file", frame->file),
			   number_field("line", frame->line));
	ADD_FIELDS(arguments, ending, typed_field("labels", FIELD_LABELS, event->labels),
		   field_if(call_has_callers(event),
			    (struct field){"stack", FIELD_STACK, {event->stack}}));
	tracks_add(tracks, item);
}

void draw_call(struct tracks *tracks, const struct event *event, const char *side)
{
	enum call_outcome outcome = call_outcome_of(event);

	draw_call_item(tracks, event, call_item(tracks, event, side),
		       field_if(outcome != CALL_RETURNED,
				text_field("outcome", call_outcome_key(outcome))));
}

static void take(void *state, struct tracks *tracks, const struct event *event)
{
	if (event->kind == EVENT_CALL && results_list(tracks->results, event))
		draw_call(tracks, event, NULL);
}

const struct track_type calls_tracks = {.take = take};
