#include "analysis/coroutine_views.h"
#include "analysis/heap_views.h"
#include "analysis/rests.h"
#include "base/text.h"
#include "base/units.h"
#include "format/summary_formats.h"
#include "format/text_calls.h"
#include "format/text_heap.h"
#include "format/text_paths.h"

#define PATH_INDENT 18
#define PATH_LINES 4 /* for each path, unless paths are the only view */
#define FEW_SAMPLES 100

struct page {
	FILE *out;
	const struct summary *summary;
	size_t width;
};

static const char *duration_or_zero(struct label *storage, u64 ns)
{
	*storage = format_duration(ns);
	return ns ? storage->text : "0 s";
}

static void print_cpu_total(const struct page *page)
{
	const struct results *results = page->summary->results;
	const struct run *run = &results->run;
	struct weight total = results->cpu.total;
	u64 duration = run_duration(run);

	if (!profile_has_times(&results->cpu)) {
		fprintf(page->out, "%s sample%s, without times; -F HZ gives a folded file's rate\n",
			format_count(total.count).text, plural(total.count));
		return;
	}
	fprintf(page->out, "%s of CPU", total.count ? format_duration(total.amount).text : "0 s");
	if (duration)
		fprintf(page->out, " in %s (%.2f cores)", format_duration(duration).text,
			(double)total.amount / (double)duration);
	fprintf(page->out, ", from %s sample%s", format_count(total.count).text,
		plural(total.count));
	if (run->frequency_hz)
		fprintf(page->out, " at %u Hz", run->frequency_hz);
	fputc('\n', page->out);
	if (run->is_whole_host && duration)
		fprintf(page->out, "Idle, and not counted below: %.2f cores\n",
			(double)results->idle_ns / (double)duration);
}

static void print_wait_totals(const struct page *page)
{
	const struct results *results = page->summary->results;
	const struct profile *waits = results->waits.by_kind;
	struct label storage;

	fprintf(page->out, "Off the CPU, over all threads: %s blocked",
		duration_or_zero(&storage, waits[WAIT_BLOCKED].total.amount));
	fprintf(page->out, ", %s in the run queue",
		duration_or_zero(&storage, waits[WAIT_RUN_QUEUE].total.amount));
	if (waits[WAIT_THROTTLED].total.count)
		fprintf(page->out, ", %s throttled",
			format_duration(waits[WAIT_THROTTLED].total.amount).text);
	if (results->run.lacks_cpu && run_duration(&results->run))
		fprintf(page->out, ", in %s", format_duration(run_duration(&results->run)).text);
	fputc('\n', page->out);
}

static void print_call_totals(const struct page *page)
{
	const struct results *results = page->summary->results;
	const struct run *run = &results->run;
	u64 calls = calls_count(&results->calls, EVENT_CALL),
	    zones = calls_count(&results->calls, EVENT_ZONE);

	fputs("Traced", page->out);
	if (run->has_calls)
		fprintf(page->out, " %s call%s%s", format_count(calls).text, plural(calls),
			run->has_zones ? " and" : "");
	if (run->has_zones)
		fprintf(page->out, " %s zone%s", format_count(zones).text, plural(zones));
	if (!run_has_profile(run) && run_duration(run))
		fprintf(page->out, " in %s", format_duration(run_duration(run)).text);
	fputc('\n', page->out);
}

static void print_coroutine_totals(const struct page *page)
{
	const struct results *results = page->summary->results;
	u64 finished = 0, exec_ns = 0;
	struct label storage;

	vec_for_each(row, &results->coroutines.rows) {
		finished = add_saturating(finished, finished_of(row));
		exec_ns = add_saturating(exec_ns, row->sums[SUM_EXEC]);
	}
	fprintf(page->out, "Coroutines ran for %s%s, and %s finished\n",
		calls_are_estimated(&results->calls) ? "about " : "",
		duration_or_zero(&storage, exec_ns), format_count(finished).text);
}

static void print_heading(const struct page *page)
{
	const struct results *results = page->summary->results;
	auto_free char *rests = describe_rests(&results->run);

	if (results->run.target) {
		text_print(page->out, catalog_string(&results->catalog, results->run.target));
		fputc('\n', page->out);
	}
	if (!results->run.lacks_cpu)
		print_cpu_total(page);
	if (results->run.has_waits)
		print_wait_totals(page);
	if (results->run.alloc_modes)
		print_heap_totals(page->out, results);
	if (results->run.has_coroutines)
		print_coroutine_totals(page);
	if (results->run.has_calls || results->run.has_zones)
		print_call_totals(page);
	if (rests)
		fprintf(page->out, "Note: %s\n", rests);
	if (results->run.skipped_ns)
		fprintf(page->out, "Not kept, by --start-at or --keep-last: %s\n",
			format_duration(results->run.skipped_ns).text);
}

static void print_reasons(FILE *out, const u64 ends[STACK_END_LIMIT], struct label (*format)(u64))
{
	for (enum stack_end end = 0; end < STACK_END_LIMIT; end++)
		if (end != STACK_COMPLETE && ends[end])
			fprintf(out, "  %9s  %s\n", format(ends[end]).text,
				stack_end_name(end)->meaning);
}

static void print_stack_ends(const struct page *page)
{
	const struct results *results = page->summary->results;
	const u64 *ends = results->quality.stack_ends, *wait_ends = results->quality.wait_ends;
	u64 samples = results->cpu.total.count, waited = waits_total(&results->waits);
	u64 blocks = results->heap.stacks;

	if (ends[STACK_END_UNKNOWN] != samples) {
		fprintf(page->out, "Stacks: %s complete (%s of %s), %s unwound in BPF\n",
			format_share(ends[STACK_COMPLETE], samples).text,
			format_count(ends[STACK_COMPLETE]).text, format_count(samples).text,
			format_share(results->quality.unwound_in_bpf, samples).text);
		print_reasons(page->out, ends, format_count);
	}
	if (waited) {
		fprintf(page->out, "Stacks off the CPU: complete for %s of that time\n",
			format_share(wait_ends[STACK_COMPLETE], waited).text);
		print_reasons(page->out, wait_ends, format_duration);
	}
	if (blocks) {
		fprintf(page->out, "Stacks of allocations: %s complete\n",
			format_share(results->heap.stack_ends[STACK_COMPLETE], blocks).text);
		print_reasons(page->out, results->heap.stack_ends, format_count);
	}
}

static void print_losses(const struct page *page)
{
	const struct results *results = page->summary->results;
	const struct run *run = &results->run;

	if (!results_lost(results) && !run->truncated && !run->damaged_batches) {
		fputs(run->lacks_timeline ? "Lost: not known, as other tools' formats do not say\n"
					  : "Lost: nothing\n",
		      page->out);
		return;
	}
	fputs("Lost, so the figures above are too low:\n", page->out);
	for (enum loss_cause cause = 0; cause < LOSS_CAUSE_LIMIT; cause++)
		if (results->quality.lost[cause])
			fprintf(page->out, "  %9s  %s\n",
				format_count(results->quality.lost[cause]).text,
				loss_cause_name(cause)->meaning);
	if (run->damaged_batches)
		fprintf(page->out,
			"  %9s  damaged batch%s skipped; names defined there show as [unknown]\n",
			format_count(run->damaged_batches).text,
			run->damaged_batches == 1 ? "" : "es");
	if (run->truncated)
		fprintf(page->out, "  %9s  that came later, as the recording was cut short\n",
			"all");
}

static void print_notes(const struct page *page)
{
	const struct results *results = page->summary->results;
	u64 samples = results->cpu.total.count, late = results->quality.late;

	if (late)
		fprintf(page->out, "Note: %s sample%s arrived out of order; all are counted\n",
			format_count(late).text, plural(late));
	if (results->quality.largest_scaled_wait)
		fprintf(page->out,
			"Note: under load, waits shorter than %s were sampled, so their "
			"times are estimates\n",
			format_duration(results->quality.largest_scaled_wait).text);
	if (results->quality.missed_by_stream)
		fprintf(page->out, "Note: " MISSED_BY_STREAM "\n",
			format_count(results->quality.missed_by_stream).text);
	if (samples && samples < FEW_SAMPLES && !results->run.lacks_timeline)
		fputs("Note: so few samples give only rough shares; run longer, or raise -F\n",
		      page->out);
	vec_for_each(note, &results->quality.notes) {
		fputs("Note: ", page->out);
		text_print(page->out, catalog_string(&results->catalog, *note));
		fputc('\n', page->out);
	}
}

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

static void print_functions(const struct page *page, const struct table *table,
			    struct text_layout layout)
{
	struct text_layout running = layout;
	struct table by_total;

	for (running.rows = 0; running.rows < min_u64(layout.rows, table_rows(table)) &&
			       table_row(table, running.rows)[FUNCTION_SELF_SAMPLES].number;)
		running.rows++;
	print_text_table(page->out, table, running);
	fputs("\nFunctions by total time, with what they call\n", page->out);
	summary_functions_by_total(page->summary, &by_total);
	print_text_table(page->out, &by_total, layout);
	table_deinit(&by_total);
}

/* The kernel's part of a wait is much the same for all, and would fill the few rows. */
static void drop_kernel_rows(struct table *table)
{
	size_t kept = 0;

	for (size_t row = 0; row < table_rows(table); row++)
		if (strcmp(table_row(table, row)[FUNCTION_MODULE].text ?: "", "[kernel]") != 0)
			memmove(table_row(table, kept++), table_row(table, row),
				table->width * sizeof(union cell));
	table->cells.count = kept * table->width;
}

static bool lists_slowest(const struct section *section)
{
	return section->columns == slowest_columns || section->columns == stall_columns;
}

static void print_section(const struct page *page, const struct section *section)
{
	const struct view_options *options = page->summary->options;
	struct text_layout layout = {options->top ?: section->terminal_rows, page->width};
	struct table table;

	summary_table(page->summary, section, &table);
	if (!options->view && !strcmp(section->name, "off_cpu"))
		drop_kernel_rows(&table);
	if (!options->view && lists_slowest(section) && section->fill != fill_slowest_frames &&
	    !results_slower_than(page->summary->results))
		keep_slowest_of_each(&table);
	/* A single process is already named in the heading. */
	if (table_rows(&table) > (!options->view && !strcmp(section->name, "processes"))) {
		fprintf(page->out, "\n%s", section->title);
		if (section->follows_type && results_type(page->summary->results) != PROFILE_CPU)
			fprintf(page->out, " [%s]", results_type_name(page->summary->results)->key);
		if ((section->columns == call_columns || section->columns == coroutine_columns) &&
		    calls_are_estimated(&page->summary->results->calls))
			fputs(" [estimated]", page->out);
		if (table_rows(&table) > layout.rows)
			fprintf(page->out, " (top %zu of %s)", layout.rows,
				format_count(table_rows(&table)).text);
		fputc('\n', page->out);
		if (!strcmp(section->name, "functions"))
			print_functions(page, &table, layout);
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
	} else if (options->view && !results_are_empty(page->summary->results)) {
		fprintf(page->out, "\n%s: none\n", section->title);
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

	print_heading(&page);
	for (const struct section *section = summary_sections; section->name; section++)
		if (summary_shows(summary, section, true))
			(strcmp(section->name, "labels") != 0 ? print_section
							      : print_labels)(&page, section);
	fputc('\n', out);
	print_stack_ends(&page);
	print_losses(&page);
	print_heap_quality(out, summary->results);
	print_probe_costs(out, summary->results);
	print_notes(&page);
}
