/* What the coroutine engine's events add up to, by location. A zeroed one is empty. */
#pragma once

#include "analysis/analyzer.h"
#include "features/coroutines/stalls.h"

/* Those that add up, and that windows can estimate. */
enum coroutine_sum {
	SUM_EXEC,
	SUM_CHILDREN_EXEC,
	SUM_WALL,
	SUM_WAKE_DELAY,
	SUM_RUNS, /* those before it are times */
	SUM_LIFE, /* and one for each enum life_event */
	COROUTINE_SUMS = SUM_LIFE + LIFE_EVENT_LIMIT,
};

struct coroutine_row {
	u32 frame;
	u32 runtime; /* string */
	u64 sums[COROUTINE_SUMS];
	u64 exec_max_ns, run_max_ns;
	u64 live;
	bool is_counted; /* or `live` is not known */
	/* As for calls. */
	u64 window[COROUTINE_SUMS], last_window[COROUTINE_SUMS];
};

struct await_row {
	u32 location, site; /* frames */
	u32 reason;
	u64 count, wait_ns;
};

struct coroutines {
	VEC(struct coroutine_row) rows;
	struct map by_frame; /* to the index + 1 */
	struct interner keys;
	struct map census; /* by the hash of process and row: its latest count + 1 */
	VEC(struct await_row) awaits;
	struct interner await_keys;
	struct stalls stalls;
};

extern const struct analyzer coroutines_analyzer;

/* A run, a stall, a life event, a wait, a census or a cost. `slower_than_ns` may be 0. */
void coroutines_add(struct coroutines *coroutines, const struct catalog *catalog,
		    const struct event *event, u64 slower_than_ns);

static inline const struct coroutines *coroutines_of(const struct results *results)
{
	return results_state(results, &coroutines_feature);
}

static inline u64 finished_of(const struct coroutine_row *row)
{
	const u64 *life = row->sums + SUM_LIFE;

	return add_saturating(life[LIFE_COMPLETED],
			      add_saturating(life[LIFE_FAILED], life[LIFE_CANCELLED]));
}
