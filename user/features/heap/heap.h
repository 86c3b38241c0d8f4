/* Allocations: what the feature's files share, and other features may use. */
#pragma once

#include "analysis/analyzer.h"
#include "base/histogram.h"
#include "features/heap/sites.h"
#include "model/option.h"

#define TEMPORARY_LIFETIME NS_PER_MS
#define CURVE_POINTS 256

struct heap_options {
	u32 mode; /* an enum alloc_mode, or 0 */
	u64 sample_bytes;
};

struct heap_sums {
	struct weight allocated, live; /* what a process had as it exited stays live */
	u64 frees, temporaries;
	u64 at_peak;   /* bytes */
	double births; /* of the live ones, in ns from the first allocation, summed */
	bool lacks_frees;
};

/* The allocations of one thread, label set, stack and type. */
struct heap_entry {
	u32 thread, labels, stack, text, flags;
	u32 site;
	u32 next_of_process; /* its index + 1 */
	u64 first_birth;
	u64 held, peak_serial; /* see heap_entry_sums() */
	struct heap_sums sums;
};

/* The most that the heap held in each interval. */
struct heap_curve {
	unsigned doublings;
	size_t count;
	u64 most[CURVE_POINTS];
};

struct gc_sums {
	struct histogram durations;
	u64 total_ns, max_ns;
};

struct process_sums {
	u32 latest_entry;	   /* its index + 1 */
	u64 gc_began, swept_until; /* when its latest collection began, and the one before */
};

enum heap_weight { ALLOC_SPACE, ALLOC_OBJECTS, INUSE_SPACE, INUSE_OBJECTS, HEAP_WEIGHTS };

/* What the events add up to. It keeps no allocation, as each free says what it frees. */
struct heap {
	KEYED_VEC(struct heap_entry) entries;
	VEC(struct process_sums) processes;
	struct map running; /* by (source, PID), to the index of that + 1 */
	struct heap_sites sites;
	u64 events, began_at;
	u32 methods; /* a bit for each enum heap_method */
	u64 stacks, stack_ends[STACK_END_LIMIT];
	u64 older_frees;
	struct weight largest_step; /* that one sample has added to an estimate */
	u32 latest_entry; /* of the last event: its index + 1, or 0 if that changed none */
	bool has_gap;	  /* since its first event */

	/* These are of SPACE_HEAP alone. */
	u64 held, peak, peak_time, peak_serial;
	struct heap_curve curve;
	struct weight sizes[MAX_OCTAVES + 1], lifetimes[MAX_OCTAVES + 1]; /* by octave_of() */
	struct weight gc_lifetimes[MAX_OCTAVES + 1];

	struct gc_sums gc_cycles, gc_pauses;
	struct profile profiles[HEAP_WEIGHTS]; /* made when asked for */
	u64 profiles_as_of;		       /* by the number of events */
};

extern const struct analyzer heap_analyzer;
extern const struct weight_type heap_weights[HEAP_WEIGHTS];

static inline const struct heap *heap_of(const struct results *results)
{
	return results_state(results, &heap_feature);
}

static inline bool heap_has_estimates(const struct heap *heap)
{
	return heap->methods & ~(1U << METHOD_EXACT);
}

/* Growth is in bytes alone. */
bool results_count_allocs(const struct results *results);
/* The allocator's probes were detached at times, for --max-overhead or in idle intervals. */
bool results_miss_frees(const struct results *results);
/* Whether the frees of all allocations were followed. */
bool results_know_heap(const struct results *results);
/* Whether some frees may be missing all the same. */
bool leaks_are_uncertain(const struct results *results);

struct heap_sums heap_entry_sums(const struct heap *heap, const struct heap_entry *entry);
void heap_sums_add(struct heap_sums *sums, struct heap_sums more);
struct heap_sums heap_total(const struct heap *heap, enum memory_space space);
/*
 * For each site, the time before which all of its garbage has been freed, in each process that has
 * allocations of it. The caller frees them.
 */
u64 *heap_sweep_times(const struct heap *heap);
/* Of the heap's live bytes, at most so many have met no collection. */
u64 heap_unswept_bytes(const struct heap *heap);
/* Whether some process has garbage-collected allocations, and has finished no sweep yet. */
bool heap_awaits_collection(const struct heap *heap);

/* For other decoders: what the process has allocated and not freed. False if that is not known. */
struct heap_decoder;
bool heap_in_use(const struct heap_decoder *decoder, u32 pid, u64 *bytes);

/* In check.c. */
struct sink *create_heap_checker(const struct results *results, struct buffer *faults);

/* In facts.c. */
struct feature_facts;
struct remarks;
void list_heap_facts(const struct results *results, struct feature_facts *facts);
void list_heap_remarks(const struct results *results, struct remarks *remarks);

/* 0 for 0, and else 1 more than the logarithm. */
static inline size_t octave_of(u64 amount)
{
	return amount ? 64 - __builtin_clzll(amount) : 0;
}

static inline u64 curve_step(const struct heap_curve *curve)
{
	return NS_PER_MS << curve->doublings;
}

static inline bool is_in_profiles(u32 flags)
{
	return space_of(flags) <= SPACE_POOL;
}
