#include "features/heap/text_heap.h"

#include "base/text.h"
#include "base/units.h"
#include "features/heap/sections.h"
#include "output/text/paths.h"

#define CURVE_ROWS 8
#define BAR_WIDTH 40
#define PATH_INDENT 13
#define PATH_LINES 3

static void print_methods(FILE *out, const struct heap *heap)
{
	const char *before = "Estimated from ";

	for (enum heap_method method = METHOD_EXACT + 1; method < METHOD_LIMIT; method++) {
		if (heap->methods >> method & 1) {
			fprintf(out, "%s%s", before, heap_method_name(method)->meaning);
			before = "; and from ";
		}
	}
	if (heap->methods >> 1)
		fputc('\n', out);
}

void print_heap_totals(FILE *out, const struct results *results)
{
	const struct heap *heap = &results->heap;
	struct heap_sums total = heap_total(heap, SPACE_HEAP);

	if (!results_count_blocks(results))
		fprintf(out, "Resident memory grew by %s",
			format_size(total.allocated.amount).text);
	else
		fprintf(out, "Allocated %s in %s block%s", format_size(total.allocated.amount).text,
			format_count(total.allocated.count).text, plural(total.allocated.count));
	if (results_know_heap(results))
		fprintf(out, "; %s in %s still live, and %s at the peak",
			format_size(total.live.amount).text, format_count(total.live.count).text,
			format_size(heap->peak).text);
	fputc('\n', out);

	auto_free char *garbage = describe_garbage(results);

	if (garbage)
		fprintf(out, "%s\n", garbage);
	print_methods(out, heap);
}

void print_heap_quality(FILE *out, const struct results *results)
{
	const struct heap *heap = &results->heap;

	if (heap->older_frees)
		fprintf(out, "Frees of blocks from before the run: %s, which are not counted\n",
			format_count(heap->older_frees).text);
	if (results_doubt_leaks(results))
		fputs("Warning: " UNSURE_LEAKS "\n", out);
}

void print_heap_curve(FILE *out, const struct results *results, const struct table *table)
{
	size_t rows = table_rows(table), step = (rows + CURVE_ROWS - 1) / CURVE_ROWS;

	for (size_t first = 0; first < rows; first += step) {
		u64 time = table_row(table, first)[CURVE_TIME].number, most = 0;

		for (size_t row = first; row < min_u64(first + step, rows); row++)
			most = max_u64(most, table_row(table, row)[CURVE_BYTES].number);
		fprintf(out, "  %9.3f s %9s  ",
			(double)(time - min_u64(time, results->run.start_time)) / 1e9,
			format_size(most).text);
		for (u64 i = scaled_amount(BAR_WIDTH,
					   (double)most / (double)(results->heap.peak ?: 1));
		     i; i--)
			fputc('#', out);
		fputc('\n', out);
	}
}

void print_site_stacks(FILE *out, const struct summary *summary, const struct table *table,
		       struct text_layout layout)
{
	const struct catalog *catalog = &summary->results->catalog;
	struct path_layout path = {PATH_INDENT, layout.width,
				   summary->options->view ? SIZE_MAX : PATH_LINES};
	const char *names[MAX_STACK_DEPTH];

	for (size_t row = 0; row < min_u64(layout.rows, table_rows(table)); row++) {
		const union cell *cells = table_row(table, row);
		bool is_leak = table->columns[SITE_MEAN_AGE].heading;

		if (cells[SITE_STACK].number == UNKNOWN_NUMBER)
			continue;
		fprintf(out, "  %9s  ",
			format_size(cells[is_leak ? SITE_LIVE_BYTES : SITE_BYTES].number).text);
		print_path(out, names,
			   catalog_stack_names(catalog, cells[SITE_STACK].number, names), path);
	}
}
