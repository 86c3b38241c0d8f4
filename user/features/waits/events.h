/* The events of time off the CPU. Recordings store these numbers. */
#pragma once

#include "model/event.h"

/* The thread was off the CPU in `stack` for the `value` ns up to now. `text` names who woke it. */
#define EVENT_WAIT 7

#define LOSS_UNTRACKED_THREAD 5

enum wait_flag {
	WAIT_KIND_SHIFT = 10,	  /* two bits: an enum wait_kind */
	WAIT_GOES_ON = 1 << 12,	  /* the thread is still waiting */
	WAIT_IS_SCALED = 1 << 13, /* it stands for `count` short ones, of `value` together */
};

enum wait_kind {
	WAIT_BLOCKED = 0,
	WAIT_RUN_QUEUE = 1,
	WAIT_THROTTLED = 2, /* ready to run, but its cgroup had used up its quota */
	WAIT_KIND_LIMIT,
};

extern const struct feature waits_feature;
extern const struct code_name wait_kind_names[WAIT_KIND_LIMIT];

static inline enum wait_kind wait_kind_of(const struct event *wait)
{
	return (wait->flags >> WAIT_KIND_SHIFT & 3) % WAIT_KIND_LIMIT;
}
