/* Coroutines: what the feature's files share. */
#pragma once

#include "analysis/summary.h"
#include "base/text.h"
#include "features/coroutines/events.h"

/* The sentences that tell the user which runtimes are followed. */
#define CORO_HELP "Time coroutines, goroutines, tasks and fibers, and find the runs that stall"
#define NEEDS_SYMBOLS "C++20 and Nim need their symbols, so do not strip them"
#define FOLLOWED_ON_ANY_MACHINE "Go and asyncio"
#define READ_RUNTIMES "Go, asyncio and tokio"
#define FOLLOWED "Go, tokio, Python, C++20, Nim, fibers and the marks of profbpf.h"

/* A run this long is a stall, unless --slower-than says otherwise. */
#define USUAL_STALL_NS NS_PER_MS
/* The whole stack of one that would have been shorter, had its thread had a CPU all along. */
#define STALL_FOR_CPU "[waiting for a CPU]"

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
	bool has_older;	 /* it counts those from before the attach too */
	/* As for calls. */
	u64 window[COROUTINE_SUMS], last_window[COROUTINE_SUMS];
};

struct await_row {
	u32 location, site; /* frames */
	u32 reason, chain;
	u64 count, wait_ns;
};

struct stall_sum {
	u32 location; /* the coroutine's frame */
	u32 stack;    /* 0 if it is not known */
	u64 count, total_ns, max_ns;
};

/*
 * The runs that held a thread for long, summed by the stack that took most of each. A run counts
 * with no stack until its EVENT_STALL, which comes straight after it if the recording has one.
 */
struct stalls {
	KEYED_VEC(struct stall_sum) sums;
	struct event last_run;
	struct stall_sum without_last_run;
};

/* What the engine's events add up to, by location. A zeroed one is empty. */
struct coroutines {
	KEYED_VEC(struct coroutine_row) rows;
	struct map by_frame; /* to the index + 1 */
	struct map census;   /* by the hash of process and row: its latest count + 1 */
	KEYED_VEC(struct await_row) awaits;
	struct stalls stalls;
};

extern const struct analyzer coroutines_analyzer;

/* Rust's is a closure within the function that names it. */
static inline bool is_body_of(const char *function, const char *coroutine)
{
	return starts_with(function, coroutine) &&
	       (!function[strlen(coroutine)] || starts_with(function + strlen(coroutine), "::{"));
}

/* In stall_sections.c. */
void fill_stalls(const struct summary *summary, struct table *table);
extern const struct column stall_cause_columns[];
/* Sets three cells: the function, its file and its line. */
void set_place(union cell *cells, const struct catalog *catalog, const struct frame *frame);
void fill_stall_causes(const struct summary *summary, struct table *table);

static inline const struct coroutines *coroutines_of(const struct results *results)
{
	return results_state(results, &coroutines_feature);
}

static inline u64 stall_threshold(const struct results *results)
{
	return results_slower_than(results) ?: USUAL_STALL_NS;
}

static inline u64 finished_of(const struct coroutine_row *row)
{
	const u64 *life = row->sums + SUM_LIFE;

	return add_saturating(life[LIFE_COMPLETED],
			      add_saturating(life[LIFE_FAILED], life[LIFE_CANCELLED]));
}
