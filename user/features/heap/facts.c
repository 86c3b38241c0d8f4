/* What the summary says of the run's memory as a whole. */
#include "analysis/summary.h"
#include "features/heap/heap.h"

#define UNCERTAIN_LEAKS "Warning: events are missing, so the live and leak figures are unsure\n"

void list_heap_facts(const struct results *results, struct feature_facts *facts)
{
	const struct heap *heap = heap_of(results);
	struct heap_sums total = heap_total(heap, SPACE_HEAP);
	fact_list *list = &facts->details;
	bool knows_heap = results_know_heap(results);

	if (!run_alloc_modes(&results->run))
		return;
	ADD_FACTS(list, {"heap", FIELD_OBJECT}, {"methods", FIELD_LIST});
	for (enum heap_method method = 0; method < METHOD_LIMIT; method++)
		if (heap->methods >> method & 1)
			ADD_FACTS(list, text_field(NULL, heap_method_names[method].key));
	ADD_FACTS(list, {NULL, FIELD_LIST_END},
		  known_field("allocs", total.allocated.count, results_count_allocs(results)),
		  number_field("bytes", total.allocated.amount),
		  known_field("frees", total.frees, knows_heap),
		  known_field("live_allocs", total.live.count, knows_heap),
		  known_field("live_bytes", total.live.amount, knows_heap),
		  known_field("unswept_bytes", heap_unswept_bytes(heap), knows_heap),
		  known_field("peak_bytes", heap->peak, knows_heap),
		  known_field("peak_time", heap->peak_time, knows_heap && heap->peak),
		  known_field("older_frees", heap->older_frees, knows_heap),
		  flag_field("leaks_unsure",
			     leaks_are_uncertain(results) || heap_awaits_collection(heap)),
		  number_field("stacks", heap->stacks),
		  number_field("complete_stacks", heap->stack_ends[STACK_COMPLETE]));
	add_stack_ends_fact(list, "incomplete_stacks", heap->stack_ends);
	ADD_FACTS(list, {NULL, FIELD_OBJECT_END});
}

static void describe_methods(struct buffer *out, const struct heap *heap)
{
	const char *before = "Estimated from ";

	for (enum heap_method method = METHOD_EXACT + 1; method < METHOD_LIMIT; method++) {
		if (heap->methods >> method & 1) {
			buffer_format(out, "%s%s", before, heap_method_names[method].meaning);
			before = "; and from ";
		}
	}
	if (heap_has_estimates(heap))
		buffer_text(out, "\n");
}

static void describe_totals(struct buffer *out, const struct results *results)
{
	const struct heap *heap = heap_of(results);
	struct heap_sums total = heap_total(heap, SPACE_HEAP);
	struct caption bytes = format_size(total.allocated.amount);

	if (!results_count_allocs(results))
		buffer_format(out, "Resident memory grew by %s", bytes.text);
	else
		buffer_format(out, "Allocated %s in %s block%s", bytes.text,
			      format_count(total.allocated.count).text,
			      plural(total.allocated.count));
	if (results_know_heap(results))
		buffer_format(out, "; %s in %s still live, and %s at the peak",
			      format_size(total.live.amount).text,
			      format_count(total.live.count).text, format_size(heap->peak).text);
	buffer_text(out, "\n");
}

/* How much of what is live may be garbage, or NULL. */
static char *describe_garbage(const struct results *results)
{
	u64 bytes = results_know_heap(results) ? heap_unswept_bytes(heap_of(results)) : 0;

	if (!bytes)
		return NULL;
	return xasprintf("%s of the live bytes may be garbage that no collection has swept yet%s",
			 format_size(bytes).text,
			 heap_awaits_collection(heap_of(results))
				 ? "; to tell leaks, run until there have been several"
				 : "");
}

void list_heap_remarks(const struct results *results, struct remarks *remarks)
{
	const struct heap *heap = heap_of(results);
	struct buffer *brief = &remarks->brief_coverage;
	u64 allocated = heap_total(heap, SPACE_HEAP).allocated.amount;
	auto_free char *garbage = describe_garbage(results);

	buffer_format(&remarks->other_counts, ", %s allocation%s", format_count(heap->stacks).text,
		      plural(heap->stacks));
	if (!remarks->progress.size)
		buffer_format(&remarks->progress, "%s steps of growth",
			      format_count(heap->events).text);
	buffer_text(&remarks->window_caveat, " and leaks cannot be found");
	remarks->expects_windows = run_alloc_modes(&results->run) == ALLOC_SAMPLED;
	describe_totals(&remarks->totals, results);
	add_remark(&remarks->totals, "", garbage);
	describe_methods(&remarks->totals, heap);
	if (heap->stacks) {
		buffer_format(&remarks->stacks, "Stacks of allocations: %s complete\n",
			      format_share(heap->stack_ends[STACK_COMPLETE], heap->stacks).text);
		add_stack_ends_remarks(&remarks->stacks, heap->stack_ends, format_count);
	}
	if (heap->older_frees)
		buffer_format(&remarks->coverage,
			      "Frees of blocks from before the run: %s, which are not counted\n",
			      format_count(heap->older_frees).text);
	if (allocated)
		add_remark(&remarks->page_figures, "allocated\t", format_size(allocated).text);
	if (heap_has_estimates(heap)) {
		buffer_text(brief, "Note: the figures of memory are estimates\n");
		buffer_text(&remarks->page_notes,
			    "The figures of memory are estimates from samples.\n");
	}
	if (leaks_are_uncertain(results) || heap_awaits_collection(heap))
		buffer_text(&remarks->page_total_warnings,
			    "The figures of live memory are unsure.\n");
	add_remark(brief, "Note: ", garbage);
	if (leaks_are_uncertain(results)) {
		buffer_text(&remarks->coverage, UNCERTAIN_LEAKS);
		buffer_text(brief, UNCERTAIN_LEAKS);
	}
}
