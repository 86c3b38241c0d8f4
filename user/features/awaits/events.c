#include "features/awaits/events.h"

static const struct event_type types[] = {
	{EVENT_TASK_TIME, "task_time", HAS_THREAD | HAS_CALL_STACK},
	{0},
};

static const struct loss_type losses[] = {
	{LOSS_UNREAD_TASKS,
	 {"unread_tasks", "tasks that kept moving, or whose memory could not be read"}},
	{LOSS_UNKNOWN_TASKS,
	 {"unknown_tasks", "processes whose tasks profbpf cannot read"},
	 COUNTS_PROCESSES | IS_LASTING},
	{0},
};

const struct event_schema awaits_events = {types, losses, .header_flag = 1 << 11};
