/*
 * The events of coroutines. In each, the innermost frame of `stack` is a coroutine's location, and
 * `text` its runtime. Recordings store these numbers.
 */
#pragma once

#include "model/details.h"

#define EVENT_RUN 16	   /* a span; the other frames are the locations of its ancestors */
#define EVENT_STALL 17	   /* one of the longest runs again, under the stack that took most of it */
#define EVENT_COROUTINE 18 /* an enum life_event in `flags`; after a finish, `value` is its age */
#define EVENT_AWAIT 19	   /* `count` waits took `value` for `text`; above are site and chain */
#define EVENT_CENSUS 20	   /* `value` are alive in the process */

#define AWAIT_GOES_ON (1 << 10)	   /* so it counts as none yet */
#define CENSUS_HAS_OLDER (1 << 10) /* the tasks from before the attach were looked for */

#define LOSS_UNTRACKED_COROUTINE 6
#define LOSS_UNSEEN_COROUTINES 12

/* Of a run. In a sum, the first is such that the longest run makes it the largest total. */
#define DETAIL_EARLIER_EXEC_NS 29
#define DETAIL_WAKE_DELAY_NS 30
#define DETAIL_BIRTH 31 /* the same number on a child's creation and on its first run */

#define LIFE_EVENT_SHIFT 10 /* three bits */

enum life_event {
	LIFE_CREATED = 0,
	LIFE_ADOPTED = 1,
	LIFE_STILLBORN = 2,
	LIFE_COMPLETED = 3,
	LIFE_FAILED = 4,
	LIFE_CANCELLED = 5,
	LIFE_EVENT_LIMIT,
};

extern const struct feature coroutines_feature;

/* NULL for one that a later version added. */
const char *life_event_key(enum life_event what);

static inline bool event_is_of_coroutine(const struct event *event)
{
	return event->kind >= EVENT_RUN && event->kind <= EVENT_CENSUS;
}

static inline enum life_event life_event_of(const struct event *event)
{
	return event->flags >> LIFE_EVENT_SHIFT & 7;
}

static inline bool is_stall_of(const struct event *stall, const struct event *run)
{
	return stall->kind == EVENT_STALL && run->kind == EVENT_RUN && stall->time == run->time &&
	       stall->tid == run->tid && stall->value == run->value;
}
