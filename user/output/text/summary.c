#include "analysis/function_views.h"
#include "analysis/lower_bounds.h"
#include "base/text.h"
#include "output/format.h"
#include "output/plain_table.h"
#include "output/text/styles.h"

#define LOWER_BOUNDS " [lower bounds]"

static void print_functions(const struct page *page, const struct table *table,
			    struct text_layout layout, bool is_lower_bound)
{
	struct text_layout running = layout;
	struct table by_total;

	for (running.rows = 0; running.rows < min_u64(layout.rows, table_rows(table)) &&
			       table_row(table, running.rows)[FUNCTION_SELF_SAMPLES].number;)
		running.rows++;
	print_text_table(page->out, table, running);
	fprintf(page->out, "\n%s%s\n", functions_by_total.title,
		is_lower_bound ? LOWER_BOUNDS : "");
	summary_table(page->summary, &functions_by_total, &by_total);
	drop_common_callers(&by_total, &page->summary->tree, layout.rows);
	print_text_table(page->out, &by_total, layout);
	table_deinit(&by_total);
}

static void print_title(const struct page *page, const struct section *section, bool is_lower_bound)
{
	const struct results *results = page->summary->results;

	fprintf(page->out, "\n%s%s", section->title,
		section->title_suffix ? section->title_suffix(results).text : "");
	if (section->follows_type && !weighs_samples(results_weight(results)))
		fprintf(page->out, " [%s]", results_weight(results)->key);
	if (section->is_probed && probes_were_off(&results->probe_costs))
		fputs(" [estimated]", page->out);
	/* Self time needs no callers. */
	if (is_lower_bound && (section->style != AS_FUNCTIONS || type_is_lower_bound(results)))
		fputs(LOWER_BOUNDS, page->out);
}

static void print_rows(const struct page *page, const struct section *section,
		       const struct table *table, size_t rows, bool is_lower_bound)
{
	struct text_layout layout = {rows, page->width};

	switch (section->style) {
	case AS_TABLE:
	case AS_LABEL_GROUPS:
		print_text_table(page->out, table, layout);
		print_histograms(page->out, table, page->summary->options->view ? rows : 1);
		break;
	case AS_TABLE_AND_STACKS:
		print_text_table(page->out, table, layout);
		/* fall through */
	case AS_STACKS:
		print_stacks(page, table, rows);
		break;
	case AS_EVENTS:
		print_events(page, section, table, rows);
		break;
	case AS_CURVE:
		print_curve(page->out, table, page->summary->results->run.start_time);
		break;
	case AS_FUNCTIONS:
		print_functions(page, table, layout, is_lower_bound);
		break;
	case AS_PATHS:
		print_paths(page, table, rows);
	}
}

static void print_section(const struct page *page, const struct section *section)
{
	const struct results *results = page->summary->results;
	const struct view_options *options = page->summary->options;
	size_t rows = options->top ?: section->terminal_rows;
	bool is_lower_bound = section_is_lower_bound(results, section);
	struct table table;

	summary_table(page->summary, section, &table);
	if (!options->view && section->thin)
		section->thin(page->summary, &table, rows);
	if (table_rows(&table)) {
		print_title(page, section, is_lower_bound);
		if (table_rows(&table) > rows && section->style != AS_CURVE)
			fprintf(page->out, " (top %zu of %s)", rows,
				format_count(table_rows(&table)).text);
		fputc('\n', page->out);
		print_rows(page, section, &table, rows, is_lower_bound);
	} else if (options->view && (is_lower_bound || !results_are_empty(results))) {
		const char *why = section->why_empty ? section->why_empty(results) : NULL;

		fprintf(page->out, "\n%s: %s\n", section->title, is_lower_bound ? "not known; see Lost, below" : why ?: "none");
	}
	table_deinit(&table);
}

/* A row for each request would say nothing, so people see the shares of the other keys. */
static void print_labels(const struct page *page, const struct section *section)
{
	const struct view_options *options = page->summary->options;
	auto_buffer struct buffer few = {0}, many = {0};
	struct summary coarser = *page->summary;

	if (!options->group_by && !options->view)
		label_groups_sort_keys(&page->summary->groups, &few, &many);
	if (!few.size || !many.size) {
		print_section(page, section);
		return;
	}
	label_groups_init(&coarser.groups, coarser.results, buffer_string(&few));
	print_section(&(struct page){page->out, &coarser, page->width}, section);
	fputs("  Not split by ", page->out);
	text_print(page->out, buffer_string(&many));
	fputs(", for the number of values; --view labels shows them\n", page->out);
	label_groups_deinit(&coarser.groups);
}

static void print_summary_table(FILE *out, const struct summary *summary, size_t width)
{
	const struct page page = {out, summary, width};
	auto_buffer struct buffer above = {0}, below = {0};

	describe_whole_run(summary, &above, &below);
	fputs(buffer_string(&above), out);
	for_each_section(section)
		if (summary_shows(summary, section, true))
			(section->style == AS_LABEL_GROUPS ? print_labels : print_section)(&page,
											   section);
	fprintf(out, "\n%s", buffer_string(&below));
}

const struct output_format table_format = {"table", .print_summary = print_summary_table,
					   .print_diff = print_diff_table};
