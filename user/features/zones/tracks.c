/* Zones are drawn as calls are, marks as instants, and plots as counters. */
#include "analysis/track.h"
#include "features/calls/calls.h"

static void draw_mark(struct tracks *tracks, const struct event *event)
{
	struct track_item item = call_item(tracks, event, NULL);
	auto_buffer struct buffer text = {0};
	struct details details;

	if (event->kind == EVENT_PLOT) {
		item.kind = ITEM_COUNTER;
		add_call_details(&tracks->arguments, event, 0); /* each counter would be a series */
		tracks_add(tracks, item);
	} else if (event->kind == EVENT_MESSAGE) {
		decode_details(event, &details);
		item.name = detail_text(&details, DETAIL_TEXT, &text) ?: item.name;
		draw_call_item(tracks, event, item, (struct field){0});
	} else {
		item.kind = ITEM_PROCESS_INSTANT;
		item.time += item.duration;
		draw_call_item(tracks, event, item,
			       known_field("frame_ns", event->value, event_has_duration(event)));
	}
}

static void take(void *state, struct tracks *tracks, const struct event *event)
{
	const struct catalog *catalog = &tracks->results->catalog;

	if (event->kind < EVENT_ZONE || event->kind > EVENT_PLOT ||
	    !results_list(tracks->results, event))
		return;
	if (event->kind == EVENT_ZONE)
		draw_call(tracks, event, NULL);
	else if (event->kind == EVENT_FRAME && !is_frame_mark(event)) /* it would not nest */
		draw_call(tracks, event,
			  frame_name(catalog, innermost_frame_of(catalog, event->stack)));
	else
		draw_mark(tracks, event);
}

const struct track_type zones_tracks = {.take = take};
