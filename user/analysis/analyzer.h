/*
 * An analyzer sums a feature's events. struct results holds its state, which only the feature
 * reads. Live runs and replays feed it the same events, and it sees nothing else, so they agree.
 * Its memory must follow what is distinct or alive, and never the number of events.
 *
 * To add one:
 *   1. Define a state that is empty when zeroed, and in analyzer.c how events add to it.
 *   2. Let sections reach it through a function in NAME.h that calls results_state().
 *   3. If its events have call stacks, give the members for the memory cap, and list the weights
 *      that --type can choose: analysis/weight_type.h.
 */
#pragma once

#include "analysis/weight_type.h"
#include "model/catalog.h"
#include "model/run.h"

#define KIND_BIT(kind) (UINT64_C(1) << (kind))

/* Bytes for a profile's entry: in the results, `top`'s three copies or the page's, and a row. */
#define ENTRY_COST 320

struct footprint {
	u64 bytes;	/* with all that the costliest output makes of it */
	size_t entries; /* of the profiles that it holds or makes */
};

/* How much work a run did, counted in calls. */
struct call_count {
	u64 calls;
	bool is_partial;   /* its probes were detached */
	bool is_estimated; /* they were attached only at times */
};

/* Only the first three members are required. */
struct analyzer {
	size_t size; /* of the state */
	u64 kinds;   /* a KIND_BIT() for each that it takes, which may be another feature's */
	void (*take)(void *state, struct results *results, const struct event *event);
	void (*deinit)(void *state);
	bool (*is_empty)(const void *state);

	/* Starts an empty state with what is still open at the end of the previous window. */
	void (*carry_over)(void *state, const struct catalog *catalog, const void *earlier);
	/* Adds the next period's state. Without it, `top` shows the whole run's sums. */
	void (*append)(void *state, const struct catalog *catalog, const void *later);
	/* Multiplies its totals, so that they stand for the daemon's idle intervals too. */
	void (*scale)(void *state, double scale);

	const struct weight_type *const *weights; /* ended by NULL */

	/* For the memory cap: pipeline/stack_trimmer.h. The events are the feature's own. */
	void (*footprint)(const void *state, struct footprint *sum); /* adds its own */
	/* The bytes that taking the event would add to that. */
	u64 (*cost)(const void *state, struct results *results, const struct event *event);
	/* The stack whose innermost function the event is listed under; trimming keeps that. */
	u32 (*charged_stack)(const struct catalog *catalog, const struct event *event);
	/* As how many samples it counts towards keeping its stack whole. */
	u64 (*occurrences)(const struct event *event);

	/* For --check: a sink that appends a line for each fault, and then fails to finish. */
	struct sink *(*create_checker)(const struct results *results, struct buffer *faults);

	/* For diff --per: the calls that match [MODULE:]PATTERN, and the costliest one's name. */
	struct call_count (*count_calls)(const struct results *results, const char *pattern);
	const char *(*costliest_call)(const struct results *results);
	/* How that run could have had cheaper probes, or NULL. */
	const char *(*advise_on_overhead)(const struct run *run);
};

/* A state for each feature, by its index. Those that are NULL are left out of all below. */
struct feature_sums {
	void *of[MAX_FEATURES];
	u32 used; /* a bit for each that an event was meant for */
};

void *results_state(const struct results *results, const struct feature *feature);

/* With `only_appendable`, for those whose analyzer can append. */
void sums_init(struct feature_sums *sums, bool only_appendable);
void sums_deinit(struct feature_sums *sums);
void sums_carry_over(struct feature_sums *sums, const struct catalog *catalog,
		     const struct feature_sums *earlier);
void sums_append(struct feature_sums *sums, const struct catalog *catalog,
		 const struct feature_sums *later);
bool sums_are_empty(const struct feature_sums *sums);
struct footprint sums_footprint(const struct feature_sums *sums);

/* By the features' indexes; and for each kind of event, a bit for each feature that takes it. */
extern const struct analyzer *analyzers[MAX_FEATURES];
extern u32 consumers_of_kind[EVENT_KIND_LIMIT];

#define for_each_bit(index, bits)                                                        \
	for (u32 left_ = (bits), index; left_ && ((index) = __builtin_ctz(left_), true); \
	     left_ &= left_ - 1)

static inline void sums_take(struct feature_sums *sums, struct results *results,
			     const struct event *event)
{
	for_each_bit(i, consumers_of_kind[event->kind % EVENT_KIND_LIMIT]) {
		sums->used |= 1U << i;
		if (sums->of[i])
			analyzers[i]->take(sums->of[i], results, event);
	}
}
