#include "features/calls/calls.h"
#include "features/zones/events.h"

const struct event_fields zones_fields[] = {
	CALL_FIELDS(EVENT_ZONE, list_call_line),
	CALL_FIELDS(EVENT_FRAME, list_call_line),
	CALL_FIELDS(EVENT_MESSAGE, list_call_line),
	CALL_FIELDS(EVENT_PLOT, list_call_line),
	{0},
};
