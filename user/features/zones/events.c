#include "features/zones/events.h"

static const struct event_type types[] = {
	{EVENT_ZONE, "zone", NAMED_SPAN | MAY_HAVE_CALLERS},
	{EVENT_FRAME, "frame", NAMED_SPAN | MAY_HAVE_CALLERS | IS_ALWAYS_LISTED},
	{EVENT_MESSAGE, "message", HAS_THREAD | IS_NAMED | IS_TRACED},
	{EVENT_PLOT, "plot", HAS_THREAD | IS_NAMED | IS_TRACED},
	{0},
};

const struct event_schema zones_events = {types, .header_flag = 1 << 8, .probed_modes = 1};
