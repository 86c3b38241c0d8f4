#include "features/dump/events.h"

static const struct event_type types[] = {
	{EVENT_TASK_STATE, "task_state", HAS_THREAD | HAS_CALL_STACK},
	{EVENT_THREAD_STATE, "thread_state", HAS_THREAD | HAS_CALL_STACK},
	{0},
};

static const struct loss_type losses[] = {
	{LOSS_UNREAD_THREADS, {"unread_threads", "threads whose stacks could not be taken"}},
	{0},
};

const struct event_schema dump_events = {types, losses, .header_flag = 1 << 12};
