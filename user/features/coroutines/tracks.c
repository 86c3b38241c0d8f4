/* Runs are drawn as calls are, with an arrow from a coroutine's creation to its first run. */
#include "analysis/track.h"
#include "features/calls/calls.h"
#include "features/coroutines/events.h"
#include "features/zones/events.h"

/* A run ends wherever a call may be, so the two would not nest. */
static const char *side_title(const struct run *run)
{
	return run_has(run, &calls_feature) || run_has(run, &zones_feature) ? "coroutines" : NULL;
}

static void draw_arrow(struct tracks *tracks, const struct event *event, enum item_kind end)
{
	struct details details;
	char id[64];

	decode_details(event, &details);
	if (!detail_amount(&details, DETAIL_BIRTH))
		return;
	sprintf(id, "0x%x%06x%08" PRIx64, event->source, event->pid,
		detail_amount(&details, DETAIL_BIRTH) & UINT32_MAX);

	u32 track = call_track(tracks, event, side_title(&tracks->results->run));

	tracks_add(tracks, (struct track_item){end, track, track_time(tracks, event_start(event)),
					       "starts", "coroutine", .flow = id});
}

static void take(void *state, struct tracks *tracks, const struct event *event)
{
	if (event->kind == EVENT_COROUTINE && !results_slower_than(tracks->results)) {
		draw_arrow(tracks, event, ITEM_FLOW_BEGIN);
	} else if (event->kind == EVENT_RUN && results_list(tracks->results, event)) {
		draw_call(tracks, event, side_title(&tracks->results->run));
		draw_arrow(tracks, event, ITEM_FLOW_END);
	}
}

const struct track_type coroutines_tracks = {.take = take};
