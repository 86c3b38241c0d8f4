/* The summary for a terminal, with each of enum section_style. */
#include "analysis/function_views.h"
#include "analysis/lower_bounds.h"
#include "base/text.h"
#include "output/format.h"
#include "output/plain_table.h"
#include "output/text/tracebacks.h"

#define PLAIN_WIDTH 100 /* where there is no terminal to ask */
#define MIN_WRAPPING_WIDTH 60
#define LOWER_BOUNDS " [lower bounds]"
#define USUAL_NAME_LENGTH 48
#define PATH_INDENT 18
#define PATH_LINES 4
#define STACK_INDENT 13
#define STACK_LINES 3
#define EVENT_INDENT 11
#define EVENT_STACK_LINES 2
#define BAR_WIDTH 40
#define CURVE_ROWS 8

struct printer {
	FILE *out;
	const struct summary *summary;
	size_t width; /* of the terminal, or 0 */
};

static size_t wrapping_width(const struct printer *printer)
{
	return max_u64(printer->width ?: PLAIN_WIDTH, MIN_WRAPPING_WIDTH);
}

typedef VEC(char *) step_list;

/* A stack is shown as "main > parse > read", with recursion as one step. */
static void list_steps(const char *const *names, size_t count, size_t room, step_list *steps)
{
	for (size_t i = 0, repeats; i < count; i += repeats) {
		auto_buffer struct buffer name = {0};

		for (repeats = 1; i + repeats < count && names[i + repeats] == names[i];)
			repeats++;
		text_append_printable(&name, names[i]);
		text_drop_directories(buffer_string(&name), USUAL_NAME_LENGTH);
		text_shorten(buffer_string(&name), room - sizeof("> (x9999)"));
		vec_push(steps, repeats > 1 ? xasprintf("%s (x%zu)", (char *)name.data, repeats)
					    : xstrdup((char *)name.data));
	}
}

/* Counts the lines that the steps from `first` on take, and prints them if `out` is given. */
static size_t wrap_steps(FILE *out, const step_list *steps, size_t first, size_t room,
			 size_t indent)
{
	size_t lines = 1, used = first ? strlen("...") : 0;

	if (out && first)
		fputs("...", out);
	for (size_t i = first; i < steps->count; i++) {
		size_t length = text_length(steps->items[i]) + (i ? strlen(" > ") : 0);
		bool wraps = used && used + length > room;

		if (out && wraps)
			fprintf(out, "\n%*s", (int)indent - 1, "");
		if (out)
			fprintf(out, "%s%s", i ? " > " : "", steps->items[i]);
		lines += wraps;
		used = (wraps ? 0 : used) + length;
	}
	return lines;
}

/*
 * Ends a line that has reached `indent` with the row's "stack". Without --view it takes at most so
 * many lines, and the outermost callers, which say the least, are left out.
 */
static void print_row_stack(const struct printer *printer, const struct table *table, size_t row,
			    size_t indent, size_t lines)
{
	const char *names[MAX_STACK_DEPTH];
	size_t column = table_column(table, "stack");
	size_t count = summary_stack_names(printer->summary, table->columns[column].type,
					   table_row(table, row)[column].number, names);
	size_t room = wrapping_width(printer) - indent - 1, first = 0;
	step_list steps = {0};

	list_steps(names, count, room, &steps);
	while (!printer->summary->options->view &&
	       wrap_steps(NULL, &steps, first, room, indent) > lines)
		first++;
	wrap_steps(printer->out, &steps, first, room, indent);
	fputc('\n', printer->out);
	vec_free_all(&steps);
}

static void print_stacks(const struct printer *printer, const struct table *table, size_t rows)
{
	for (size_t row = 0; row < min_u64(rows, table_rows(table)); row++) {
		union cell figure = table_row(table, row)[table->sorted_by];

		if (table_cell(table, row, "stack").number == UNKNOWN_NUMBER)
			continue;
		fprintf(printer->out, "  %9s  ", format_cell(table, table->sorted_by, figure).text);
		print_row_stack(printer, table, row, STACK_INDENT, STACK_LINES);
	}
}

static void print_paths(const struct printer *printer, const struct table *table, size_t rows)
{
	bool has_times = table->columns[PATH_TIME].heading;

	for (size_t row = 0; row < min_u64(rows, table_rows(table)); row++) {
		u64 figure = table_row(table, row)[has_times ? PATH_TIME : PATH_SAMPLES].number;

		fprintf(printer->out, "  %6s %7s  ", format_share(figure, table->whole).text,
			(has_times ? table->format : format_count)(figure).text);
		print_row_stack(printer, table, row, PATH_INDENT, PATH_LINES);
	}
}

/* Takes lines of key=value, and puts as many on one as fit. */
static void print_pairs(const struct printer *printer, char *pairs)
{
	size_t room = wrapping_width(printer) - EVENT_INDENT, used = 0;

	for (char *pair; *(pair = strsep(&pairs, "\n"));) {
		size_t length = text_length(pair) + strlen(", ");

		if (used && used + length > room) {
			fputs(",\n", printer->out);
			used = 0;
		}
		fprintf(printer->out, "%*s%s", used ? 0 : EVENT_INDENT, used ? ", " : "", pair);
		used += length;
	}
	fputs(used ? "\n" : "", printer->out);
}

/* A slow event, with its labels and its counters. */
static void print_event(const struct printer *printer, const struct section *section,
			const union cell *cells)
{
	const struct results *results = printer->summary->results;
	const struct event *event = cells[ROW_DETAILS].event;
	auto_buffer struct buffer name = {0}, pairs = {0};
	bool is_unusual = call_outcome_of(event) != CALL_RETURNED;
	u64 start = event_start(event) - min_u64(event_start(event), results->run.start_time);
	size_t count;
	const struct label_pair *labels = catalog_labels(&results->catalog, event->labels, &count);

	for (size_t i = 0; i < count; i++) {
		text_append_printable(&pairs, catalog_string(&results->catalog, labels[i].key));
		add_remark(&pairs, "=", catalog_string(&results->catalog, labels[i].value));
	}
	fprintf(printer->out, "  %7s  ", format_duration(event->value).text);
	text_print(printer->out,
		   section->describe_event(event, &name, &pairs) ?: cells[ROW_NAME].text);
	fprintf(printer->out, "  (at %.3f s, thread %u%s%s)\n", (double)start / 1e9, event->tid,
		is_unusual ? ", " : "", is_unusual ? cells[ROW_OUTCOME].text : "");
	print_pairs(printer, buffer_string(&pairs));
}

static void print_hottest_line(FILE *out, const struct table *table, size_t row)
{
	const char *function = table_cell(table, row, "function").text;
	const char *file = table_cell(table, row, "file").text;
	u64 line = table_cell(table, row, "line").number;

	if (!file || !function)
		return;

	auto_free char *place = xasprintf("%*smostly in %s, at %s:%u", EVENT_INDENT, "", function,
					  file, line == UNKNOWN_NUMBER ? 0 : (u32)line);

	text_print(out, place);
	fputc('\n', out);
}

static void print_events(const struct printer *printer, const struct section *section,
			 const struct table *table, size_t rows)
{
	for (size_t row = 0; row < min_u64(rows, table_rows(table)); row++) {
		print_event(printer, section, table_row(table, row));
		if (table_column(table, "function") < table->width)
			print_hottest_line(printer->out, table, row);
		if (table_row(table, row)[ROW_STACK].number == UNKNOWN_NUMBER)
			continue;
		fprintf(printer->out, "%*s", EVENT_INDENT, "");
		print_row_stack(printer, table, row, EVENT_INDENT, EVENT_STACK_LINES);
	}
}

static void print_bar(FILE *out, size_t length)
{
	while (length--)
		fputc('#', out);
	fputc('\n', out);
}

static void print_histogram(FILE *out, const char *name, const struct histogram *histogram)
{
	struct octave octaves[MAX_OCTAVES];
	size_t count = histogram_octaves(histogram, octaves);
	u64 most = 1;

	fputs("\nDurations of ", out);
	text_print(out, name);
	fputc('\n', out);
	for (size_t i = 0; i < count; i++)
		most = max_u64(most, octaves[i].count);
	for (const struct octave *octave = octaves; octave < octaves + count; octave++) {
		size_t bar = (size_t)((double)octave->count / (double)most * BAR_WIDTH + 0.999);

		/* One line stands for a run of empty ones. */
		if (!octave->count) {
			fputs(octave[-1].count ? "          ...\n" : "", out);
			continue;
		}
		fprintf(out, "  %7s to %7s  %*s  ",
			octave->least ? format_duration(octave->least).text : "0",
			format_duration(octave->limit).text, (int)strlen(format_count(most).text),
			format_count(octave->count).text);
		print_bar(out, bar);
	}
}

static void print_histograms(FILE *out, const struct table *table, size_t most)
{
	size_t column = 0;

	while (column < table->width && table->columns[column].type != COLUMN_HISTOGRAM)
		column++;
	for (size_t row = 0; column < table->width && most && row < table_rows(table); row++) {
		union cell cell = table_row(table, row)[column];

		if (cell.number != UNKNOWN_NUMBER && cell.histogram->count > 1) {
			print_histogram(out, table_cell(table, row, "name").text, cell.histogram);
			most--;
		}
	}
}

static void print_curve(FILE *out, const struct table *table, u64 start_time)
{
	size_t rows = table_rows(table), step = (rows + CURVE_ROWS - 1) / CURVE_ROWS;

	for (size_t first = 0; first < rows; first += step) {
		u64 time = table_row(table, first)[0].number, most = 0;

		for (size_t row = first; row < min_u64(first + step, rows); row++)
			most = max_u64(most, table_row(table, row)[1].number);
		fprintf(out, "  %9.3f s %9s  ", (double)(time - min_u64(time, start_time)) / 1e9,
			format_size(most).text);
		print_bar(out,
			  scaled_amount(BAR_WIDTH, (double)most / (double)(table->whole ?: 1)));
	}
}

static void print_functions(const struct printer *printer, const struct table *table,
			    struct text_layout layout, bool is_lower_bound)
{
	struct text_layout running = layout;
	struct table by_total;

	for (running.rows = 0; running.rows < min_u64(layout.rows, table_rows(table)) &&
			       table_row(table, running.rows)[FUNCTION_SELF_SAMPLES].number;)
		running.rows++;
	print_text_table(printer->out, table, running);
	fprintf(printer->out, "\n%s%s\n", functions_by_total.title,
		is_lower_bound ? LOWER_BOUNDS : "");
	summary_table(printer->summary, &functions_by_total, &by_total);
	drop_common_callers(&by_total, &printer->summary->tree, layout.rows);
	print_text_table(printer->out, &by_total, layout);
	table_deinit(&by_total);
}

static void print_title(const struct printer *printer, const struct section *section,
			bool is_lower_bound)
{
	const struct results *results = printer->summary->results;

	fprintf(printer->out, "\n%s%s", section->title,
		section->title_suffix ? section->title_suffix(results).text : "");
	if (section->follows_type && !weighs_samples(results_weight(results)))
		fprintf(printer->out, " [%s]", results_weight(results)->key);
	if (section->is_probed && probes_were_off(&results->probe_costs))
		fputs(" [estimated]", printer->out);
	/* Self time needs no callers. */
	if (is_lower_bound && (section->style != AS_FUNCTIONS || type_is_lower_bound(results)))
		fputs(LOWER_BOUNDS, printer->out);
}

static void print_rows(const struct printer *printer, const struct section *section,
		       const struct table *table, size_t rows, bool is_lower_bound)
{
	struct text_layout layout = {rows, printer->width};

	switch (section->style) {
	case AS_TABLE:
	case AS_LABEL_GROUPS:
		print_text_table(printer->out, table, layout);
		print_histograms(printer->out, table, printer->summary->options->view ? rows : 1);
		break;
	case AS_TABLE_AND_STACKS:
		print_text_table(printer->out, table, layout);
		/* fall through */
	case AS_STACKS:
		print_stacks(printer, table, rows);
		break;
	case AS_EVENTS:
		print_events(printer, section, table, rows);
		break;
	case AS_TRACEBACKS:
		print_tracebacks(printer->out, printer->summary, section, table, layout);
		break;
	case AS_CURVE:
		print_curve(printer->out, table, printer->summary->results->run.start_time);
		break;
	case AS_FUNCTIONS:
		print_functions(printer, table, layout, is_lower_bound);
		break;
	case AS_PATHS:
		print_paths(printer, table, rows);
	}
}

static void print_section(const struct printer *printer, const struct section *section)
{
	const struct results *results = printer->summary->results;
	const struct view_options *options = printer->summary->options;
	size_t rows = options->top ?: section->terminal_rows;
	bool is_lower_bound = section_is_lower_bound(results, section);
	struct table table;

	summary_table(printer->summary, section, &table);
	if (!options->view && section->thin)
		section->thin(printer->summary, &table, rows);
	if (table_rows(&table)) {
		print_title(printer, section, is_lower_bound);
		if (table_rows(&table) > rows && section->style != AS_CURVE)
			fprintf(printer->out, " (top %zu of %s)", rows,
				format_count(table_rows(&table)).text);
		fputc('\n', printer->out);
		print_rows(printer, section, &table, rows, is_lower_bound);
	} else if (options->view && (is_lower_bound || !results_are_empty(results))) {
		const char *why = section->why_empty ? section->why_empty(results) : NULL;

		fprintf(printer->out, "\n%s: %s\n", section->title, is_lower_bound ? "not known; see Lost, below" : why ?: "none");
	}
	table_deinit(&table);
}

/* A row for each request would say nothing, so people see the shares of the other keys. */
static void print_labels(const struct printer *printer, const struct section *section)
{
	const struct view_options *options = printer->summary->options;
	auto_buffer struct buffer few = {0}, many = {0};
	struct summary coarser = *printer->summary;

	if (!options->group_by && !options->view)
		label_groups_sort_keys(&printer->summary->groups, &few, &many);
	if (!few.size || !many.size) {
		print_section(printer, section);
		return;
	}
	label_groups_init(&coarser.groups, coarser.results, buffer_string(&few));
	print_section(&(struct printer){printer->out, &coarser, printer->width}, section);
	fputs("  Not split by ", printer->out);
	text_print(printer->out, buffer_string(&many));
	fputs(", for the number of values; --view labels shows them\n", printer->out);
	label_groups_deinit(&coarser.groups);
}

static void print_summary_table(FILE *out, const struct summary *summary, size_t width)
{
	const struct printer printer = {out, summary, width};
	auto_buffer struct buffer above = {0}, below = {0};

	describe_whole_run(summary, &above, &below);
	fputs(buffer_string(&above), out);
	for_each_section(section)
		if (summary_shows(summary, section, true))
			(section->style == AS_LABEL_GROUPS ? print_labels : print_section)(&printer,
											   section);
	fprintf(out, "\n%s", buffer_string(&below));
}

const struct output_format table_format = {"table", .print_summary = print_summary_table,
					   .print_diff = print_diff_table};
