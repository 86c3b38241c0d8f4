/* All that the analyses keep from a stream of events. Summaries and exports are made from it. */
#pragma once

#include "analysis/analyzer.h"
#include "analysis/probe_costs.h"
#include "base/error.h"
#include "model/run.h"
#include "model/tasks.h"

/* How far the figures can be trusted. */
struct quality {
	u64 stack_ends[STACK_END_LIMIT]; /* samples, by how their unwinding ended */
	u64 unwound_in_bpf;
	u64 late, saturated;
	u64 lost[LOSS_CAUSE_LIMIT];
	bool has_trimmed_stacks;
	bool is_streamed;
	u64 missed_by_stream; /* events that its reader did not get; the results have them */
	VEC(u32) notes;	      /* strings, each once */
};

struct results {
	struct catalog catalog;
	struct run run;
	struct tasks tasks;
	const struct weight_type *type; /* that of --type, or NULL; set it before the first event */
	u64 slower_than_ns;		/* the same */
	u64 max_memory;			/* the cap that they are made under, or 0 */
	struct profile samples;		/* of the events with IS_SAMPLE */
	struct profile weighed; /* by the chosen type, if that keeps no profile of its own */
	struct probe_costs probe_costs;
	struct feature_sums sums;
	struct quality quality;
};

void results_init(struct results *results);
void results_deinit(struct results *results);
/* Empties the figures, and lets the run start where it ended. Names and tasks stay. */
void results_restart(struct results *results);
void results_take(struct results *results, const struct event *event);

/*
 * A daemon with --interval is idle between its windows. This scales totals up to cover that time
 * too. Call it once, after the last event. Counts of samples, and so all shares, stay as they are.
 */
void scale_for_idle_intervals(struct results *results);
/* A sentence that says by how much, or NULL if it was never idle. The caller frees it. */
char *describe_idle_intervals(const struct run *run);

u64 results_lost(const struct results *results);

/* The chosen type; else that of the samples, or the first that the run has recorded. */
const struct weight_type *results_weight(const struct results *results);
/* The profile of that type. */
const struct profile *results_profile(const struct results *results);
/* Fails if the run did not record what the chosen type needs. */
bool results_check_type(const struct results *results, struct error *error);

/* For a weight's weigh(): the event's count and value, under its own thread. Returns true. */
static inline bool results_entry_of(struct results *results, const struct event *event,
				    struct profile_entry *entry)
{
	*entry = profile_entry_of(event, tasks_thread_of(&results->tasks, event));
	return true;
}

/* What the event adds to `weighed`; false if nothing. */
static inline bool results_weigh(struct results *results, const struct event *event,
				 struct profile_entry *entry)
{
	return results->type && !results->type->profile &&
	       results->type->weigh(results, event, entry);
}

/* Of all profiles. */
static inline size_t results_entry_count(const struct results *results)
{
	return results->samples.entries.count + sums_footprint(&results->sums).entries;
}

static inline bool results_are_empty(const struct results *results)
{
	return !results->samples.total.count && sums_are_empty(&results->sums);
}

/* Faster spans are not listed. */
static inline u64 results_slower_than(const struct results *results)
{
	return max_u64(results->slower_than_ns, results->run.slower_than_ns);
}

/* Whether it is a traced event that the user wants to see by itself. */
static inline bool results_list(const struct results *results, const struct event *event)
{
	return event_is_listed(event) &&
	       (event_is(event, IS_ALWAYS_LISTED) || !event_has_duration(event) ||
		event->value >= results->slower_than_ns);
}
