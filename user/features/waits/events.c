#include "features/waits/events.h"

static u64 reach(const struct event *wait)
{
	return wait->flags & WAIT_IS_SCALED ? 0 : wait->value;
}

static void cut_short(struct event *wait)
{
	wait->flags |= WAIT_GOES_ON;
	wait->text = 0;
}

static const struct event_type types[] = {
	{EVENT_WAIT, "wait", HAS_THREAD | HAS_CALL_STACK | IS_THREAD_TIME, .reach = reach,
	 .cut_short = cut_short},
	{0},
};

static const struct loss_type losses[] = {
	{LOSS_UNTRACKED_THREAD,
	 {"untracked_thread", "waits, as there was no room to follow their threads"}},
	{0},
};

const struct event_schema waits_events = {types, losses, .header_flag = 1 << 5};

const struct code_name wait_kind_names[WAIT_KIND_LIMIT] = {
	[WAIT_BLOCKED] = {"blocked", "[blocked]"},
	[WAIT_RUN_QUEUE] = {"runqueue", "[run queue]"},
	[WAIT_THROTTLED] = {"throttled", "[throttled]"},
};
