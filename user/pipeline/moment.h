/* A point in time, as --from and --to take it. */
#pragma once

#include "base/common.h"

/* A zeroed one was not given. */
struct moment {
	enum { MOMENT_NONE, MOMENT_FROM_START, MOMENT_UNIX } kind;
	u64 ns;
};

/*
 * "5s" from the start, "-15m" before `now`, "03:10" or "03:10:30" (the latest such, in local time),
 * or ISO 8601, which is local time unless it gives its offset from UTC.
 */
bool parse_moment(const char *text, u64 now, struct moment *moment);

/* As a Unix time, or `otherwise` if it was not given. */
static inline u64 moment_time(struct moment moment, u64 start_time, u64 otherwise)
{
	if (moment.kind == MOMENT_NONE)
		return otherwise;
	return add_saturating(moment.kind == MOMENT_FROM_START ? start_time : 0, moment.ns);
}
