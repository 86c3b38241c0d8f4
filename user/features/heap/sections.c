/* The summary's sections on memory. */
#include "features/heap/heap.h"

#include "analysis/lower_bounds.h"

enum {
	SITE_NAME,
	SITE_FILE,
	SITE_LINE,
	SITE_ALLOCS,
	SITE_BYTES,
	SITE_FREES,
	SITE_LIVE_ALLOCS,
	SITE_LIVE_BYTES,
	SITE_UNSWEPT_BYTES,
	SITE_PEAK_BYTES,
	SITE_TEMPORARIES,
	SITE_MEAN_AGE,
	SITE_MODULE,
	SITE_SPACE,
	SITE_POOL,
	SITE_STACK,
};
enum { CURVE_TIME, CURVE_BYTES };

static const struct column site_columns[] = {
	[SITE_NAME] = {"name", "FUNCTION", COLUMN_TEXT},
	[SITE_FILE] = {"file", NULL, COLUMN_TEXT},
	[SITE_LINE] = {"line", "LINE", COLUMN_ID},
	[SITE_ALLOCS] = {"allocs", "ALLOCS", COLUMN_COUNT},
	[SITE_BYTES] = {"bytes", "BYTES", COLUMN_SIZE},
	[SITE_FREES] = {"frees", "FREES", COLUMN_COUNT},
	[SITE_LIVE_ALLOCS] = {"live_allocs", "LIVE", COLUMN_COUNT},
	[SITE_LIVE_BYTES] = {"live_bytes", "LIVE BYTES", COLUMN_SIZE},
	[SITE_UNSWEPT_BYTES] = {"unswept_bytes", "UNSWEPT", COLUMN_SIZE},
	[SITE_PEAK_BYTES] = {"peak_bytes", NULL, COLUMN_SIZE},
	[SITE_TEMPORARIES] = {"temporaries", NULL, COLUMN_COUNT},
	[SITE_MEAN_AGE] = {"age_ns", NULL, COLUMN_DURATION},
	[SITE_MODULE] = {"module", NULL, COLUMN_TEXT},
	[SITE_SPACE] = {"space", NULL, COLUMN_TEXT},
	[SITE_POOL] = {"pool", NULL, COLUMN_TEXT},
	[SITE_STACK] = {"stack", NULL, COLUMN_FRAMES},
	{0},
};

/* The entries of one site, or of one of its stacks. */
struct row {
	struct heap_sums sums;
	u32 site;
	u32 stack; /* the one with the most of what the section is about */
	u64 stack_weight;
};

typedef KEYED_VEC(struct row) row_list;

static u64 figure_of(const struct heap_sums *sums, size_t column)
{
	return column == SITE_LIVE_BYTES    ? sums->live.amount
	       : column == SITE_PEAK_BYTES  ? sums->at_peak
	       : column == SITE_TEMPORARIES ? sums->temporaries
					    : sums->allocated.amount;
}

static void sum_stacks(const struct heap *heap, row_list *stacks)
{
	vec_for_each(entry, &heap->entries) {
		u64 key = pair_key(entry->site, entry->stack);
		struct row *row = keyed_vec_get(stacks, key, {.site = entry->site});

		heap_sums_add(&row->sums, heap_entry_sums(heap, entry));
		row->stack = entry->stack;
	}
}

static void sum_sites(const row_list *stacks, size_t column, row_list *sites)
{
	vec_for_each(stack, stacks) {
		struct row *row = keyed_vec_get(sites, stack->site, {.site = stack->site});

		heap_sums_add(&row->sums, stack->sums);
		if (!row->stack || figure_of(&stack->sums, column) > row->stack_weight) {
			row->stack = stack->stack;
			row->stack_weight = figure_of(&stack->sums, column);
		}
	}
}

static u64 mean_age(const struct results *results, const struct heap_sums *sums)
{
	double age = (double)(results->run.end_time -
			      min_u64(results->run.end_time, heap_of(results)->began_at)) -
		     sums->births / (double)sums->live.count;

	return sums->live.count && age >= 0 ? scaled_amount(1, age) : UNKNOWN_NUMBER;
}

/* From SITE_ALLOCS to SITE_LIVE_BYTES. */
static void set_figures(union cell *cells, const struct results *results,
			const struct heap_sums *sums)
{
	// NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it takes filled arrays for empty
	bool knows_frees = !sums->lacks_frees && !results_miss_frees(results);

	cells[0].number = if_known(results_count_allocs(results), sums->allocated.count);
	cells[1].number = sums->allocated.amount;
	cells[2].number = if_known(knows_frees, sums->frees);
	cells[3].number = if_known(knows_frees, sums->live.count);
	cells[4].number = if_known(knows_frees, sums->live.amount);
}

static void add_row(struct table *table, const struct results *results, const struct row *row,
		    u64 unswept)
{
	const struct catalog *catalog = &results->catalog;
	const struct heap_site *site = &heap_of(results)->sites.list.items[row->site];
	const struct frame *frame = catalog_frame(catalog, site->frame);
	union cell *cells = table_add_row(table);

	cells[SITE_NAME].text = frame_name(catalog, frame);
	set_source_cells(cells + SITE_FILE, catalog, frame);
	set_figures(cells + SITE_ALLOCS, results, &row->sums);

	bool knows_frees = cells[SITE_FREES].number != UNKNOWN_NUMBER;

	cells[SITE_UNSWEPT_BYTES].number = if_known(knows_frees && site->is_collected, unswept);
	cells[SITE_PEAK_BYTES].number = if_known(
		results_know_heap(results) && site->space == SPACE_HEAP, row->sums.at_peak);
	cells[SITE_TEMPORARIES].number = if_known(knows_frees, row->sums.temporaries);
	cells[SITE_MEAN_AGE].number = knows_frees ? mean_age(results, &row->sums) : UNKNOWN_NUMBER;
	cells[SITE_MODULE].text = frame_module_name(catalog, frame);
	cells[SITE_SPACE].text = memory_space_keys[site->space];
	cells[SITE_POOL].text = catalog_string_or_null(catalog, site->pool);
	cells[SITE_STACK].number = row->stack ?: UNKNOWN_NUMBER;
	if (site->pool)
		table->columns[SITE_POOL].heading = "POOL";
}

static void hide_unknown_columns(struct table *table)
{
	for (size_t column = 0; column < table->width; column++) {
		size_t row = 0;

		while (row < table_rows(table) &&
		       table_row(table, row)[column].number == UNKNOWN_NUMBER)
			row++;
		if (row && row == table_rows(table))
			table->columns[column].heading = NULL;
	}
}

enum site_choice { IN_HEAP = 1, BESIDE_HEAP = 2, BY_STACK = 4, IF_GROWING = 8 };

static bool is_chosen(const struct results *results, const struct row *row, size_t column,
		      u32 choice, u64 swept_until)
{
	const struct heap *heap = heap_of(results);
	bool is_in_heap = heap->sites.list.items[row->site].space <= SPACE_POOL;

	if (!row->sums.allocated.count || !(choice & (is_in_heap ? IN_HEAP : BESIDE_HEAP)))
		return false;
	if (column == SITE_BYTES)
		return true;
	if (row->sums.lacks_frees || results_miss_frees(results) || !figure_of(&row->sums, column))
		return false;
	return !(choice & IF_GROWING) || site_keeps_growing(&heap->sites, row->site, swept_until);
}

/* It is sorted by that column. */
static void fill_sites(const struct summary *summary, struct table *table, size_t column,
		       u32 choice)
{
	const struct heap *heap = heap_of(summary->results);
	auto_free u64 *swept_until = heap_sweep_times(heap);
	row_list stacks = {0}, sites = {0};

	sum_stacks(heap, &stacks);
	sum_sites(&stacks, column, &sites);
	vec_for_each(row, choice & BY_STACK ? &stacks : &sites)
		if (is_chosen(summary->results, row, column, choice, swept_until[row->site]))
			add_row(table, summary->results, row,
				choice & BY_STACK ? UNKNOWN_NUMBER
						  : site_unswept_bytes(&heap->sites, row->site,
								       swept_until[row->site]));
	hide_unknown_columns(table);
	table_sort(table, column);
	keyed_vec_deinit(&stacks);
	keyed_vec_deinit(&sites);
}

/* In a terminal, in place of the figures from `first_hidden` on. */
static void show_instead(struct table *table, size_t first_hidden, size_t column,
			 const char *heading)
{
	for (size_t hidden = first_hidden; hidden <= SITE_UNSWEPT_BYTES; hidden++)
		table->columns[hidden].heading = NULL;
	table->columns[column].heading = heading;
}

static void fill_allocations(const struct summary *summary, struct table *table)
{
	fill_sites(summary, table, SITE_BYTES, IN_HEAP);
}

static void fill_allocation_stacks(const struct summary *summary, struct table *table)
{
	fill_sites(summary, table, SITE_BYTES, IN_HEAP | BY_STACK);
}

static void fill_leaks(const struct summary *summary, struct table *table)
{
	fill_sites(summary, table, SITE_LIVE_BYTES, IN_HEAP | BESIDE_HEAP | IF_GROWING);
	table->columns[SITE_MEAN_AGE].heading = "MEAN AGE";
}

static void fill_peak(const struct summary *summary, struct table *table)
{
	if (results_know_heap(summary->results))
		fill_sites(summary, table, SITE_PEAK_BYTES, IN_HEAP);
	show_instead(table, SITE_ALLOCS, SITE_PEAK_BYTES, "HELD");
}

static void fill_temporaries(const struct summary *summary, struct table *table)
{
	fill_sites(summary, table, SITE_TEMPORARIES, IN_HEAP);
	show_instead(table, SITE_FREES, SITE_TEMPORARIES, "TEMPORARY");
}

static void fill_mappings(const struct summary *summary, struct table *table)
{
	fill_sites(summary, table, SITE_BYTES, BESIDE_HEAP);
	table->columns[SITE_SPACE].heading = "KIND";
}

enum { TYPE_NAME, TYPE_IS_ARRAY, TYPE_HAS_POINTERS, TYPE_FIGURES };

static const struct column type_columns[] = {
	[TYPE_NAME] = {"name", "TYPE", COLUMN_TEXT},
	[TYPE_IS_ARRAY] = {"is_array", "ARRAY", COLUMN_FLAG},
	[TYPE_HAS_POINTERS] = {"has_pointers", "POINTERS", COLUMN_FLAG},
	{"allocs", "ALLOCS", COLUMN_COUNT},
	{"bytes", "BYTES", COLUMN_SIZE},
	{"frees", "FREES", COLUMN_COUNT},
	{"live_allocs", "LIVE", COLUMN_COUNT},
	{"live_bytes", "LIVE BYTES", COLUMN_SIZE},
	{0},
};

struct type_key {
	u32 name, traits;
};

static void fill_types(const struct summary *summary, struct table *table)
{
	const struct results *results = summary->results;
	KEYED_VEC(struct heap_sums) types = {0};

	vec_for_each(entry, &heap_of(results)->entries) {
		u32 traits = entry->flags & (ALLOC_IS_ARRAY | ALLOC_HAS_POINTERS);
		struct type_key key = {entry->text, traits};

		if (entry->flags & ALLOC_IS_COLLECTED &&
		    method_of(entry->flags) != METHOD_OWN_PROFILE &&
		    method_of(entry->flags) != METHOD_SPANS && entry->sums.allocated.count)
			heap_sums_add(keyed_vec_get(&types, key, {0}), entry->sums);
	}
	vec_for_each(sums, &types) {
		const struct type_key *type = interner_data(&types.keys, sums - types.items);
		union cell *cells = table_add_row(table);

		cells[TYPE_NAME].text =
			catalog_string_or_null(&results->catalog, type->name) ?: "[untyped]";
		cells[TYPE_IS_ARRAY].number = !!(type->traits & ALLOC_IS_ARRAY);
		cells[TYPE_HAS_POINTERS].number = !!(type->traits & ALLOC_HAS_POINTERS);
		set_figures(cells + TYPE_FIGURES, results, sums);
	}
	table_sort(table, TYPE_FIGURES + 1);
	keyed_vec_deinit(&types);
}

static const struct column curve_columns[] = {
	[CURVE_TIME] = {"time", NULL, COLUMN_ID},
	[CURVE_BYTES] = {"live_bytes", "HELD", COLUMN_SIZE},
	{0},
};

static void fill_curve(const struct summary *summary, struct table *table)
{
	const struct heap *heap = heap_of(summary->results);

	for (size_t i = 0; i < heap->curve.count && results_know_heap(summary->results); i++) {
		union cell *cells = table_add_row(table);

		cells[CURVE_TIME].number = heap->began_at + i * curve_step(&heap->curve);
		cells[CURVE_BYTES].number = heap->curve.most[i];
	}
	table->whole = heap->peak;
}

// clang-format off
#define OCTAVE_COLUMNS(unit, type, counted, heading) { \
	{"from_" unit, "FROM", type}, {"to_" unit, "BELOW", type}, \
	{counted, heading, COLUMN_COUNT}, {"bytes", "BYTES", COLUMN_SIZE}, {0}}
// clang-format on

static const struct column size_columns[] =
	OCTAVE_COLUMNS("bytes", COLUMN_COUNT, "allocs", "ALLOCS");
static const struct column lifetime_columns[] =
	OCTAVE_COLUMNS("ns", COLUMN_DURATION, "frees", "FREES");
static const struct column gc_lifetime_columns[] =
	OCTAVE_COLUMNS("cycles", COLUMN_COUNT, "frees", "FREES");

static void fill_octaves(struct table *table, const struct weight octaves[MAX_OCTAVES + 1])
{
	for (size_t octave = 0; octave <= MAX_OCTAVES; octave++) {
		if (!octaves[octave].count)
			continue;

		union cell *cells = table_add_row(table);

		cells[0].number = octave ? 1ULL << (octave - 1) : 0;
		cells[1].number = octave < MAX_OCTAVES ? 1ULL << octave : UNKNOWN_NUMBER;
		cells[2].number = octaves[octave].count;
		cells[3].number = octaves[octave].amount;
	}
}

static void fill_sizes(const struct summary *summary, struct table *table)
{
	fill_octaves(table, heap_of(summary->results)->sizes);
}

static void fill_lifetimes(const struct summary *summary, struct table *table)
{
	if (!results_miss_frees(summary->results))
		fill_octaves(table, heap_of(summary->results)->lifetimes);
}

static void fill_gc_lifetimes(const struct summary *summary, struct table *table)
{
	if (!results_miss_frees(summary->results))
		fill_octaves(table, heap_of(summary->results)->gc_lifetimes);
}

static const struct column gc_columns[] = {
	{"name", "WHAT", COLUMN_TEXT},
	{"count", "COUNT", COLUMN_COUNT},
	{"total_ns", "TOTAL", COLUMN_DURATION},
	{"p50_ns", "MEDIAN", COLUMN_DURATION},
	{"p99_ns", "P99", COLUMN_DURATION},
	{"max_ns", "MAX", COLUMN_DURATION},
	{0},
};

static void add_gc_row(struct table *table, const char *name, const struct gc_sums *sums)
{
	if (!sums->durations.count)
		return;

	const union cell cells[] = {{name},
				    {.number = sums->durations.count},
				    {.number = sums->total_ns},
				    {.number = histogram_quantile(&sums->durations, 0.5)},
				    {.number = histogram_quantile(&sums->durations, 0.99)},
				    {.number = sums->max_ns}};

	memcpy(table_add_row(table), cells, sizeof(cells));
}

static void fill_gc(const struct summary *summary, struct table *table)
{
	add_gc_row(table, "pauses", &heap_of(summary->results)->gc_pauses);
	add_gc_row(table, "cycles", &heap_of(summary->results)->gc_cycles);
}

static const char *why_no_frees(const struct results *results)
{
	return results_know_heap(results) ? NULL : "not known, as frees were not followed";
}

static const char *why_no_leaks(const struct results *results)
{
	if (results_know_heap(results) && heap_awaits_collection(heap_of(results)))
		return "not known, as too few collections have run";
	return why_no_frees(results);
}

static const char *why_not_exact(const struct results *results)
{
	return run_alloc_modes(&results->run) & ALLOC_EXACT ? NULL
							    : "not known without --alloc=exact";
}

static bool are_allocations_estimated(const struct results *results)
{
	return heap_has_estimates(heap_of(results)) || results_miss_frees(results);
}

static bool are_leaks_estimated(const struct results *results)
{
	return heap_has_estimates(heap_of(results)) && results_know_heap(results);
}

#define OF_OCTAVES MAX_OCTAVES, .is_final = true, .is_only_for_scripts = true

static const struct section sections[] = {
	{"allocations", "Allocations", site_columns, fill_allocations, 15, .sums_stacks = true,
	 .is_main = true, .is_estimated = are_allocations_estimated},
	{"allocation_stacks", "Allocations by stack", site_columns, fill_allocation_stacks, 10,
	 AS_STACKS, .sums_stacks = true, .is_only_viewed = true, .is_final = true},
	{"leaks", "Leak suspects, whose live bytes keep growing", site_columns, fill_leaks, 5,
	 AS_TABLE_AND_STACKS, .sums_stacks = true, .is_estimated = are_leaks_estimated,
	 .why_empty = why_no_leaks},
	{"heap", "The heap over time, at its highest", curve_columns, fill_curve, CURVE_POINTS,
	 AS_CURVE, .is_final = true, .why_empty = why_no_frees},
	{"peak", "Who held the heap at its peak", site_columns, fill_peak, 5, .sums_stacks = true,
	 .is_final = true, .why_empty = why_no_frees},
	{"temporaries", "Short-lived temporaries", site_columns, fill_temporaries, 5,
	 .sums_stacks = true, .is_final = true, .why_empty = why_no_frees},
	{"types", "Allocations by type", type_columns, fill_types, 10, .is_final = true,
	 .why_empty = why_not_exact},
	{"mappings", "Memory beside the heap", site_columns, fill_mappings, 5, .sums_stacks = true,
	 .is_final = true, .why_empty = why_not_exact},
	{"sizes", "Sizes in bytes", size_columns, fill_sizes, OF_OCTAVES},
	{"lifetimes", "Lifetimes", lifetime_columns, fill_lifetimes, OF_OCTAVES,
	 .why_empty = why_no_frees},
	{"gc_lifetimes", "Lifetimes in GC cycles", gc_lifetime_columns, fill_gc_lifetimes,
	 OF_OCTAVES, .why_empty = why_no_frees},
	{"gc", "Garbage collection", gc_columns, fill_gc, 2, .is_final = true},
	{0},
};

static bool replaces_functions(const struct results *results)
{
	return results_weight(results)->feature == &heap_feature && !results->type;
}

static u64 count_broken_stacks(const struct results *results)
{
	return count_without_callers(heap_of(results)->stack_ends, true);
}

enum { TASK_ALLOCATED, TASK_LIVE };

static const struct column task_columns[] = {
	[TASK_ALLOCATED] = {"alloc_bytes", "ALLOCATED", COLUMN_SIZE},
	[TASK_LIVE] = {"live_bytes", "LIVE", COLUMN_SIZE},
	{0},
};

/* As the run's totals do, the sums leave out pools, which lie within other memory. */
static void add_to_tasks(const struct results *results, struct task_visitor *tasks)
{
	vec_for_each(entry, &heap_of(results)->entries) {
		if (!is_in_profiles(entry->flags) || !entry->sums.allocated.count)
			continue;

		struct weight *weights = task_weights(tasks, entry->thread, entry->labels);

		if (space_of(entry->flags) == SPACE_HEAP) {
			weight_add(&weights[TASK_ALLOCATED], entry->sums.allocated);
			weight_add(&weights[TASK_LIVE], entry->sums.live);
		}
	}
}

static void finish_task_columns(const struct results *results, struct table *table, size_t first)
{
	if (!run_alloc_modes(&results->run))
		table_forget_column(table, first + TASK_ALLOCATED);
	if (!results_know_heap(results))
		table_forget_column(table, first + TASK_LIVE);
}

static const struct column panel_columns[] = {{"time"}, {"live_bytes", "Heap"}, {0}};

const struct summarizer heap_summarizer = {
	.sections = sections,
	.panel = &(const struct panel){"heap", "heap", "The whole heap", panel_columns},
	.replaces_functions = replaces_functions,
	.list_facts = list_heap_facts,
	.list_remarks = list_heap_remarks,
	.stacks_without_callers = count_broken_stacks,
	.task_columns = task_columns,
	.sum_tasks = add_to_tasks,
	.finish_task_columns = finish_task_columns,
	.option = "--alloc",
};
