#include "features/coroutines/events.h"

static const struct event_type types[] = {
	{EVENT_RUN, "coroutine_run", NAMED_SPAN},
	{EVENT_STALL, "stall", NAMED_SPAN | MAY_HAVE_CALLERS | IS_REPEAT},
	{EVENT_COROUTINE, "coroutine", HAS_THREAD | IS_NAMED},
	{EVENT_AWAIT, "await", HAS_THREAD | IS_NAMED},
	{EVENT_CENSUS, "census", HAS_THREAD | IS_NAMED},
	{0},
};

static const struct loss_type losses[] = {
	{LOSS_UNTRACKED_COROUTINE,
	 {"untracked_coroutine",
	  "transitions of coroutines beyond the ten million that a process can have"}},
	{LOSS_UNSEEN_COROUTINES,
	 {"unseen_coroutines", "processes with coroutines that profbpf cannot see"},
	 COUNTS_PROCESSES | IS_LASTING},
	{0},
};

const struct event_schema coroutines_events = {types, losses, .header_flag = 1 << 10,
					       .probed_modes = 1};

const char *life_event_key(enum life_event what)
{
	static const char *const keys[LIFE_EVENT_LIMIT] = {"created",	"adopted", "stillborn",
							   "completed", "failed",  "cancelled"};

	return what < LIFE_EVENT_LIMIT ? keys[what] : NULL;
}
