/* All that the analyses keep from a stream of events. Summaries and exports are made from it. */
#pragma once

#include "analysis/profile_type.h"
#include "base/error.h"
#include "features/calls/calls.h"
#include "features/coroutines/coroutines.h"
#include "features/heap/heap.h"
#include "features/waits/waits.h"
#include "features/zones/marks.h"
#include "model/run.h"
#include "model/tasks.h"

/* How far the figures can be trusted. */
struct quality {
	u64 stack_ends[STACK_END_LIMIT]; /* samples, by how their unwinding ended */
	u64 wait_ends[STACK_END_LIMIT];	 /* the same for waits, in ns */
	u64 largest_scaled_wait;	 /* 0 if every wait was recorded as it was */
	u64 waits_without_callers;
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
	enum profile_type type; /* set it before the first event */
	u64 slower_than_ns;	/* the same */
	u64 max_memory;		/* the cap that they are made under, or 0 */
	struct profile cpu;
	struct waits waits;
	struct profile wall; /* kept only if it is the type */
	struct calls calls;
	struct marks marks;
	struct coroutines coroutines;
	struct heap heap;
	u64 idle_ns;
	struct quality quality;
};

void results_init(struct results *results);
void results_deinit(struct results *results);
/* Empties the figures, and lets the run start where it ended. Names and tasks stay. */
void results_restart(struct results *results);
void results_take(struct results *results, const struct event *event);

u64 results_lost(const struct results *results);

/* Never PROFILE_DEFAULT. */
enum profile_type results_type(const struct results *results);
/* The profile of that type. */
const struct profile *results_profile(const struct results *results);
const struct profile *results_profile_of(const struct results *results, enum profile_type type);
/* Whether the run knows that type of memory's. */
bool results_have_memory_type(const struct results *results, enum profile_type type);
/* Fails if the run did not record what that type needs. */
bool results_check_type(const struct results *results, struct error *error);

/* Of all profiles of time. */
static inline size_t results_entry_count(const struct results *results)
{
	size_t count = results->cpu.entries.count + results->waits.woken.entries.count;

	for (enum wait_kind kind = 0; kind < WAIT_KIND_LIMIT; kind++)
		count += results->waits.by_kind[kind].entries.count;
	return count;
}

static inline bool results_are_empty(const struct results *results)
{
	return !results->cpu.total.count && !waits_total(&results->waits) &&
	       !results->calls.rows.count && !results->marks.rows.count &&
	       !results->coroutines.rows.count && !results->heap.events;
}

/* Growth is in bytes alone. */
static inline bool results_count_blocks(const struct results *results)
{
	return !(results->run.alloc_modes & ALLOC_GROWTH);
}

/* The allocator's probes were out at times, for --max-overhead or in rests. */
static inline bool results_miss_frees(const struct results *results)
{
	bool has_probed_frees =
		results->run.alloc_modes & ALLOC_EXACT || results->heap.methods & 1 << METHOD_EXACT;

	return (has_probed_frees && calls_are_estimated(&results->calls)) ||
	       (results->run.alloc_modes && results->run.rested_ns);
}

/* Whether the frees of all blocks were followed. */
static inline bool results_know_heap(const struct results *results)
{
	return results->run.alloc_modes && results_count_blocks(results) &&
	       !results_miss_frees(results) && !(results->heap.methods >> METHOD_WINDOWS);
}

/* Whether some frees may be missing all the same. */
bool results_doubt_leaks(const struct results *results);

/* Faster calls are not listed. */
static inline u64 results_slower_than(const struct results *results)
{
	return max_u64(results->slower_than_ns, results->run.slower_than_ns);
}

/* Whether it is a traced event that the user wants to see by itself. */
static inline bool results_list(const struct results *results, const struct event *event)
{
	bool is_call = event_is_span(event) && event->kind != EVENT_FRAME;

	return event_is_listed(event) &&
	       (!is_call || !event_has_duration(event) || event->value >= results->slower_than_ns);
}

static inline bool results_know_cpu_time(const struct results *results)
{
	return profile_has_times(&results->cpu) && !results->run.lacks_cpu;
}

static inline const struct profile_type_name *results_type_name(const struct results *results)
{
	return &profile_type_names[results_type(results)];
}
