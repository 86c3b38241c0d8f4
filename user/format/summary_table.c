#include "base/text.h"
#include "base/units.h"
#include "format/summary_formats.h"
#include "format/text_table.h"

#define PLAIN_WIDTH 100 /* where there is no terminal to ask */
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

static void print_heading(const struct page *page)
{
	const struct results *results = page->summary->results;

	if (results->run.target) {
		text_print(page->out, catalog_string(&results->catalog, results->run.target));
		fputc('\n', page->out);
	}
	if (!results->run.lacks_cpu)
		print_cpu_total(page);
	if (results->run.has_waits)
		print_wait_totals(page);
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
	fputs("Lost, so the times above are too low:\n", page->out);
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
	if (samples && samples < FEW_SAMPLES && !results->run.lacks_timeline)
		fputs("Note: so few samples give only rough shares; run longer, or raise -F\n",
		      page->out);
	vec_for_each(note, &results->quality.notes) {
		fputs("Note: ", page->out);
		text_print(page->out, catalog_string(&results->catalog, *note));
		fputc('\n', page->out);
	}
}

typedef VEC(char *) step_list;

/* A path's functions as they are printed, with each run of one function as a single step. */
static void list_steps(const struct page *page, u32 node, size_t room, step_list *steps)
{
	const struct call_tree *tree = &page->summary->tree;
	u32 path[MAX_STACK_DEPTH];
	size_t depth = call_tree_path(tree, node, path);

	for (size_t i = 0, repeats; i < depth; i += repeats) {
		const struct function *function = call_node_function(tree, path[i]);
		auto_buffer struct buffer name = {0};

		for (repeats = 1; i + repeats < depth &&
				  call_node_function(tree, path[i + repeats]) == function;)
			repeats++;
		text_append_printable(&name, function->name);
		text_shorten(buffer_string(&name), room - sizeof("> (x9999)"));
		vec_push(steps, repeats > 1 ? xasprintf("%s (x%zu)", (char *)name.data, repeats)
					    : xstrdup((char *)name.data));
	}
}

/* Counts the lines that the steps from `first` on take, and prints them if `out` is given. */
static size_t wrap_steps(FILE *out, const step_list *steps, size_t first, size_t room)
{
	size_t lines = 1, used = first ? strlen("...") : 0;

	if (out && first)
		fputs("...", out);
	for (size_t i = first; i < steps->count; i++) {
		size_t length = text_length(steps->items[i]) + (i ? strlen(" > ") : 0);
		bool wraps = used && used + length > room;

		if (out && wraps)
			fprintf(out, "\n%*s", PATH_INDENT - 1, "");
		if (out)
			fprintf(out, "%s%s", i ? " > " : "", steps->items[i]);
		lines += wraps;
		used = (wraps ? 0 : used) + length;
	}
	return lines;
}

static void print_paths(const struct page *page, const struct table *table, size_t rows)
{
	bool has_times = profile_has_times(&page->summary->results->cpu);
	size_t room = max_u64(page->width ?: PLAIN_WIDTH, 60) - PATH_INDENT - 1;

	for (size_t row = 0; row < min_u64(rows, table_rows(table)); row++) {
		const union cell *cells = table_row(table, row);
		u64 figure = cells[has_times ? PATH_TIME : PATH_SAMPLES].number;
		step_list steps = {0};
		size_t first = 0;

		list_steps(page, cells[PATH_STACK].number, room, &steps);
		/* The outermost callers say the least. */
		while (!page->summary->options->view &&
		       wrap_steps(NULL, &steps, first, room) > PATH_LINES)
			first++;
		fprintf(page->out, "  %6s %7s  ",
			format_share(figure, summary_whole(page->summary)).text,
			(has_times ? format_duration : format_count)(figure).text);
		wrap_steps(page->out, &steps, first, room);
		fputc('\n', page->out);
		vec_for_each(step, &steps)
			free(*step);
		vec_deinit(&steps);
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

static void print_section(const struct page *page, const struct section *section)
{
	const struct view_options *options = page->summary->options;
	struct text_layout layout = {options->top ?: section->terminal_rows, page->width};
	struct table table;

	summary_table(page->summary, section, &table);
	if (!options->view && !strcmp(section->name, "off_cpu"))
		drop_kernel_rows(&table);
	/* A single process is already named in the heading. */
	if (table_rows(&table) > (!options->view && !strcmp(section->name, "processes"))) {
		fprintf(page->out, "\n%s", section->title);
		if (section->follows_type && results_type(page->summary->results) != PROFILE_CPU)
			fprintf(page->out, " [%s]", results_type_name(page->summary->results)->key);
		if (table_rows(&table) > layout.rows)
			fprintf(page->out, " (top %zu of %s)", layout.rows,
				format_count(table_rows(&table)).text);
		fputc('\n', page->out);
		if (!strcmp(section->name, "functions"))
			print_functions(page, &table, layout);
		else if (!strcmp(section->name, "paths"))
			print_paths(page, &table, layout.rows);
		else
			print_text_table(page->out, &table, layout);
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
	print_notes(&page);
}
