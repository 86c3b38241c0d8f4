/* Waits have a side track, since a sample's slice may cover more time than its thread ran. */
#include "analysis/track.h"
#include "features/waits/events.h"

/* The state maps a track to where its last slice ends, as slices must not overlap. */
static void take(void *ends, struct tracks *tracks, const struct event *wait)
{
	if (wait->kind != EVENT_WAIT)
		return;

	u32 track = thread_side_track(tracks, wait, "waits");
	u64 time = track_time(tracks, wait->time);
	u64 start = max_u64(time - min_u64(time, event_span(wait)), map_get(ends, track));
	u64 end = max_u64(time, start);

	if (end)
		map_put(ends, track, end);
	ADD_FIELDS(&tracks->arguments, string_field(&tracks->arguments, "woken_by", wait->text),
		   known_field("stands_for_ns", wait->value, wait->flags & WAIT_IS_SCALED),
		   typed_field("labels", FIELD_LABELS, wait->labels),
		   {"stack", FIELD_STACK, {wait->stack}});
	tracks_add(tracks, (struct track_item){ITEM_SLICE, track, start,
					       wait_kind_names[wait_kind_of(wait)].meaning, "wait",
					       end - start});
}

static void deinit(void *ends)
{
	map_deinit(ends);
}

const struct track_type waits_tracks = {sizeof(struct map), take, .deinit = deinit};
