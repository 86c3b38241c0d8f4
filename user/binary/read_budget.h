/*
 * How much one file may cost us to read, where anyone on the host may have written it. Once it is
 * spent, the rest of the file looks empty, and what was derived from it must be dropped.
 */
#pragma once

#include "os/clock.h"

struct read_budget {
	u64 bytes;
	u64 cpu_deadline; /* for thread_cpu_time() */
	bool is_spent;
};

#define NO_READ_LIMIT ((struct read_budget){UINT64_MAX, UINT64_MAX})

/* `budget` may be NULL, for no limit. Long loops call it now and then, with a size of 0. */
static inline bool read_budget_take(struct read_budget *budget, u64 size)
{
	if (!budget)
		return true;
	budget->is_spent |= size > budget->bytes || (budget->cpu_deadline != UINT64_MAX &&
						     thread_cpu_time() > budget->cpu_deadline);
	budget->bytes -= min_u64(size, budget->bytes);
	return !budget->is_spent;
}
