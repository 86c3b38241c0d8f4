#include "features/calls/calls.h"

const struct event_fields zones_fields[] = {
	{EVENT_ZONE, CALL_FIELDS(list_call_line)},
	{EVENT_FRAME, CALL_FIELDS(list_call_line)},
	{EVENT_MESSAGE, CALL_FIELDS(list_call_line)},
	{EVENT_PLOT, CALL_FIELDS(list_call_line)},
	{0},
};
