/* The choices of --type for memory, and what a run must have followed for each. */
#include "analysis/results.h"
#include "features/heap/heap.h"

#define EXACT_STEP 1e-6 /* so fine that any change in what was counted is no noise */

bool results_count_allocs(const struct results *results)
{
	return !(run_alloc_modes(&results->run) & ALLOC_GROWTH);
}

bool results_miss_frees(const struct results *results)
{
	u32 modes = run_alloc_modes(&results->run);
	bool has_probed_frees =
		modes & ALLOC_EXACT || heap_of(results)->methods & 1 << METHOD_EXACT;

	return (has_probed_frees && probes_were_off(&results->probe_costs)) ||
	       (modes && results->run.unsampled_ns);
}

bool results_know_heap(const struct results *results)
{
	return run_alloc_modes(&results->run) && results_count_allocs(results) &&
	       !results_miss_frees(results) && !(heap_of(results)->methods >> METHOD_WINDOWS);
}

/* An unseen allocation cannot look like a leak, so losses that only hide some do not count. */
static bool may_have_lost_frees(const struct results *results)
{
	for (enum loss_cause cause = 0; cause < LOSS_CAUSE_LIMIT; cause++)
		if (results->quality.lost[cause] && !loss_counts_processes(cause))
			return true;
	return false;
}

bool leaks_are_uncertain(const struct results *results)
{
	const struct run *run = &results->run;

	return results_count_allocs(results) && run_alloc_modes(run) &&
	       (may_have_lost_frees(results) || run->truncated || run->unrecorded_ns ||
		heap_of(results)->has_gap);
}

static const char *missing_bytes(const struct results *results)
{
	return run_alloc_modes(&results->run) ? NULL : "made with --alloc";
}

static const char *missing_objects(const struct results *results)
{
	return results_count_allocs(results) ? missing_bytes(results)
					     : "of blocks, and --alloc=growth has only alloc_space";
}

static const char *missing_frees(const struct results *results)
{
	if (results_know_heap(results))
		return NULL;
	return missing_objects(results)
		       ?: "that followed all frees, and this one probed in windows";
}

/* Of the heap and the pools, until the next event. It is empty if that type is missing. */
static const struct profile *profile_of(const struct results *results, enum heap_weight wanted)
{
	static const struct profile unknown;
	struct heap *heap = results_state(results, &heap_feature);

	if (heap_weights[wanted].missing(results))
		return &unknown;
	for (size_t i = 0; i < HEAP_WEIGHTS && heap->profiles_as_of != heap->events; i++) {
		profile_deinit(&heap->profiles[i]);
		heap->profiles[i] = unknown;
		vec_for_each(entry, &heap->entries) {
			struct weight sum =
				i < INUSE_SPACE ? entry->sums.allocated : entry->sums.live;

			sum.amount = heap_weights[i].counts_of ? sum.count : sum.amount;
			if (sum.count && is_in_profiles(entry->flags))
				profile_add(&heap->profiles[i],
					    (struct profile_entry){entry->thread, entry->labels,
								   entry->stack, sum});
		}
	}
	heap->profiles_as_of = heap->events;
	return &heap->profiles[wanted];
}

static const struct profile *allocated(const struct results *results)
{
	return profile_of(results, ALLOC_SPACE);
}

static const struct profile *allocated_objects(const struct results *results)
{
	return profile_of(results, ALLOC_OBJECTS);
}

static const struct profile *live(const struct results *results)
{
	return profile_of(results, INUSE_SPACE);
}

static const struct profile *live_objects(const struct results *results)
{
	return profile_of(results, INUSE_OBJECTS);
}

/* A free counts for the thread that made the allocation. */
static bool weigh_change(struct results *results, const struct event *event,
			 struct profile_entry *entry)
{
	if (!is_alloc_or_free(event) || !is_in_profiles(event->flags))
		return false;

	const struct heap *heap = heap_of(results);

	if (heap->latest_entry)
		*entry = (struct profile_entry){heap->entries.items[heap->latest_entry - 1].thread,
						event->labels,
						event->stack,
						{alloc_count(event), event->value}};
	return heap->latest_entry;
}

static bool weigh_allocation(struct results *results, const struct event *event,
			     struct profile_entry *entry)
{
	return event->kind == EVENT_ALLOCATION && weigh_change(results, event, entry);
}

static double step_in_bytes(const struct results *results)
{
	return (double)heap_of(results)->largest_step.amount ?: EXACT_STEP;
}

static double step_in_objects(const struct results *results)
{
	return (double)heap_of(results)->largest_step.count ?: EXACT_STEP;
}

static const char *estimate(const struct results *results)
{
	return heap_has_estimates(heap_of(results)) ? "estimated" : NULL;
}

static void visit_entries(const struct results *results, entry_visitor *visit, void *context)
{
	vec_for_each(entry, &heap_of(results)->entries) {
		struct weight all = entry->sums.allocated, alive = entry->sums.live;

		if (all.count && is_in_profiles(entry->flags))
			visit(context,
			      &(struct profile_entry){entry->thread, entry->labels, entry->stack},
			      (u64[]){all.count, all.amount, alive.count, alive.amount});
	}
}

static const char *caveat(const struct results *results)
{
	return leaks_are_uncertain(results) ? ", and those of leaks unsure" : "";
}

/* As pprof's own heap profiles have them. */
static const struct weight_family family = {
	{&heap_weights[ALLOC_OBJECTS], &heap_weights[ALLOC_SPACE], &heap_weights[INUSE_OBJECTS],
	 &heap_weights[INUSE_SPACE]},
	"space",
	"bytes",
	visit_entries,
	caveat};

const struct weight_type heap_weights[] = {
	[ALLOC_SPACE] = {"alloc_space", "Bytes allocated", "allocated", "bytes", format_size,
			 &heap_feature, .weigh = weigh_allocation, .profile = allocated,
			 .missing = missing_bytes, .pushed_as = "memory",
			 .resolution = step_in_bytes, .estimate = estimate, .family = &family},
	[ALLOC_OBJECTS] = {"alloc_objects", "Allocations", "allocations", "objects", format_count,
			   &heap_feature, .counts_of = &heap_weights[ALLOC_SPACE],
			   .profile = allocated_objects, .missing = missing_objects,
			   .resolution = step_in_objects, .estimate = estimate, .family = &family},
	[INUSE_SPACE] = {"inuse_space", "Live bytes", "live", "bytes", format_size, &heap_feature,
			 .is_gauge = true, .weigh = weigh_change, .profile = live,
			 .missing = missing_frees, .resolution = step_in_bytes,
			 .estimate = estimate, .family = &family},
	[INUSE_OBJECTS] = {"inuse_objects", "Live blocks", "live blocks", "objects", format_count,
			   &heap_feature, .is_gauge = true, .counts_of = &heap_weights[INUSE_SPACE],
			   .profile = live_objects, .missing = missing_frees,
			   .resolution = step_in_objects, .estimate = estimate, .family = &family},
};
