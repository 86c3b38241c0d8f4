#include "analysis/lower_bounds.h"
#include "base/text.h"
#include "base/units.h"
#include "features/calls/text_calls.h"
#include "features/coroutines/sections.h"
#include "features/coroutines/stall_sections.h"
#include "features/heap/sections.h"
#include "features/heap/text_heap.h"
#include "output/summary_formats.h"
#include "output/text/paths.h"
#include "output/text/run.h"

#define PATH_INDENT 18
#define PATH_LINES 4 /* for each path, unless paths are the only view */
#define TRUNK_SHARE 0.95

struct page {
	FILE *out;
	const struct summary *summary;
	size_t width;
};

static void print_paths(const struct page *page, const struct table *table, size_t rows)
{
	const struct call_tree *tree = &page->summary->tree;
	bool has_times = profile_has_times(&page->summary->results->cpu);
	struct path_layout layout = {PATH_INDENT, page->width,
				     page->summary->options->view ? SIZE_MAX : PATH_LINES};
	const char *names[MAX_STACK_DEPTH];

	for (size_t row = 0; row < min_u64(rows, table_rows(table)); row++) {
		const union cell *cells = table_row(table, row);
		u64 figure = cells[has_times ? PATH_TIME : PATH_SAMPLES].number;

		fprintf(page->out, "  %6s %7s  ",
			format_share(figure, summary_whole(page->summary)).text,
			(has_times ? table->format : format_count)(figure).text);
		print_path(page->out, names, call_tree_names(tree, cells[PATH_STACK].number, names),
			   layout);
	}
}

static void drop_rows(struct table *table, size_t column, const char *text)
{
	size_t kept = 0;

	for (size_t row = 0; row < table_rows(table); row++)
		if (strcmp(table_row(table, row)[column].text ?: "", text) != 0)
			memmove(table_row(table, kept++), table_row(table, row),
				table->width * sizeof(union cell));
	table->cells.count = kept * table->width;
}

static double share_in(const struct call_tree *tree, struct weight part)
{
	struct weight whole = tree->nodes.items[0].total;

	return whole.amount ? (double)part.amount / (double)whole.amount
			    : (double)part.count / (double)(whole.count ?: 1);
}

/* The callee that has nearly all of a profile, if it is the program's own; or 0. */
static u32 trunk_after(const struct call_tree *tree, u32 node)
{
	const struct call_node *nodes = tree->nodes.items;

	for (u32 at = nodes[node].first_callee; at; at = nodes[at].next_sibling)
		if (share_in(tree, nodes[at].total) > TRUNK_SHARE &&
		    !call_node_function(tree, at)->is_kernel)
			return at;
	return 0;
}

/* Nearly all stacks begin alike, and the last of those calls can stand for them all. */
static void drop_trunk(struct table *table, const struct call_tree *tree, size_t room)
{
	if (table_rows(table) <= room)
		return;
	for (u32 at = trunk_after(tree, 0); at && trunk_after(tree, at); at = trunk_after(tree, at))
		if (share_in(tree, call_node_function(tree, at)->self) < 1 - TRUNK_SHARE)
			drop_rows(table, FUNCTION_NAME, call_node_function(tree, at)->name);
}

static void print_functions(const struct page *page, const struct table *table,
			    struct text_layout layout, const char *mark)
{
	struct text_layout running = layout;
	struct table by_total;

	for (running.rows = 0; running.rows < min_u64(layout.rows, table_rows(table)) &&
			       table_row(table, running.rows)[FUNCTION_SELF_SAMPLES].number;)
		running.rows++;
	print_text_table(page->out, table, running);
	fprintf(page->out, "\nFunctions by total time, with what they call%s\n", mark);
	summary_functions_by_total(page->summary, &by_total);
	drop_trunk(&by_total, &page->summary->tree, layout.rows);
	print_text_table(page->out, &by_total, layout);
	table_deinit(&by_total);
}

/* The kernel's part of a wait is much the same for all too, and would fill the few rows. */
static void thin_out_waits(struct table *table, const struct results *results, size_t room)
{
	struct call_tree tree;

	drop_rows(table, FUNCTION_MODULE, "[kernel]");
	call_tree_init(&tree, &results->waits.by_kind[WAIT_BLOCKED], &results->catalog);
	drop_trunk(table, &tree, room);
	call_tree_deinit(&tree);
}

static bool lists_slowest(const struct section *section)
{
	return section->columns == slowest_columns || section->columns == stall_columns;
}

/* A program can have coroutines of its own making, which nothing gives away. */
static const char *word_for_none(const struct results *results, const struct section *section)
{
	const char *why = why_memory_is_unknown(results, section);

	if (why)
		return why;
	return section_figures(section, &results->run) == FIGURES_OF_COROUTINES &&
			       !results->coroutines.rows.count
		       ? "no task ran in a runtime that profbpf knows"
		       : "none";
}

static void print_section(const struct page *page, const struct section *section)
{
	const struct view_options *options = page->summary->options;
	struct text_layout layout = {options->top ?: section->terminal_rows, page->width};
	bool is_short = section_is_lower_bound(page->summary->results, section);
	const char *mark = is_short ? " [lower bounds]" : "";
	struct table table;

	summary_table(page->summary, section, &table);
	if (!options->view && !strcmp(section->name, "off_cpu"))
		thin_out_waits(&table, page->summary->results, layout.rows);
	if (!options->view && lists_slowest(section) && section->fill != fill_slowest_frames &&
	    !results_slower_than(page->summary->results))
		keep_slowest_of_each(&table);
	/* A single process is already named in the heading. */
	if (table_rows(&table) > (!options->view && !strcmp(section->name, "processes"))) {
		fprintf(page->out, "\n%s", section->title);
		if (section->fill == fill_stall_causes)
			fprintf(page->out, ": runs of %s or more",
				format_duration(stall_threshold(results_slower_than(
							page->summary->results)))
					.text);
		if (section->follows_type && results_type(page->summary->results) != PROFILE_CPU)
			fprintf(page->out, " [%s]", results_type_name(page->summary->results)->key);
		if ((section->columns == call_columns || section->columns == coroutine_columns) &&
		    calls_are_estimated(&page->summary->results->calls))
			fputs(" [estimated]", page->out);
		/* Self time needs no callers. */
		if (strcmp(section->name, "functions") != 0 ||
		    type_is_lower_bound(page->summary->results, PROFILE_DEFAULT))
			fputs(mark, page->out);
		if (table_rows(&table) > layout.rows && section->fill != fill_curve)
			fprintf(page->out, " (top %zu of %s)", layout.rows,
				format_count(table_rows(&table)).text);
		fputc('\n', page->out);
		if (!strcmp(section->name, "functions"))
			print_functions(page, &table, layout, mark);
		else if (!strcmp(section->name, "paths"))
			print_paths(page, &table, layout.rows);
		else if (lists_slowest(section))
			print_slowest(page->out, page->summary, &table, layout);
		else if (section->fill == fill_curve)
			print_heap_curve(page->out, page->summary->results, &table);
		else if (section->fill != fill_allocation_stacks)
			print_text_table(page->out, &table, layout);
		if (section->fill == fill_allocation_stacks || section->fill == fill_leaks)
			print_site_stacks(page->out, page->summary, &table, layout);
		if (section->columns == call_columns)
			print_histograms(page->out, &table, options->view ? layout.rows : 1);
	} else if (options->view && (is_short || !results_are_empty(page->summary->results))) {
		fprintf(page->out, "\n%s: %s\n", section->title,
			is_short ? "not known; see Lost, below"
				 : word_for_none(page->summary->results, section));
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

void print_summary_table(FILE *out, const struct summary *summary, size_t width)
{
	const struct page page = {out, summary, width};

	print_run_heading(out, summary);
	for (const struct section *section = summary_sections; section->name; section++)
		if (summary_shows(summary, section, true))
			(strcmp(section->name, "labels") != 0 ? print_section
							      : print_labels)(&page, section);
	fputc('\n', out);
	print_run_quality(out, summary);
}
