#include "features/calls/text_calls.h"

#include "base/text.h"
#include "base/units.h"
#include "features/coroutines/stall_sections.h"
#include "output/text/paths.h"

#define BAR_WIDTH 40
#define SLOW_INDENT 11
#define STACK_LINES 2 /* unless the slowest are the only view */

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
		while (bar--)
			fputc('#', out);
		fputc('\n', out);
	}
}

void print_histograms(FILE *out, const struct table *table, size_t rows)
{
	for (size_t row = 0; rows && row < table_rows(table); row++) {
		const union cell *cells = table_row(table, row);

		if (!cells[CALL_TAKEN_OFF].number && cells[CALL_HISTOGRAM].histogram->count > 1) {
			print_histogram(out, cells[CALL_NAME].text,
					cells[CALL_HISTOGRAM].histogram);
			rows--;
		}
	}
}

void keep_slowest_of_each(struct table *table)
{
	struct interner names = {0};
	size_t kept = 0;

	for (size_t row = 0; table_rows(table) > FEW_SLOWEST && row < table_rows(table); row++)
		if (interner_add(&names, table_row(table, row), SLOW_TIME * sizeof(union cell)) ==
		    kept)
			memmove(table_row(table, kept++), table_row(table, row),
				table->width * sizeof(union cell));
	table->cells.count = kept * table->width ?: table->cells.count;
	interner_deinit(&names);
}

/* Facts that follow each other, on as many lines as they need. */
struct fact_lines {
	FILE *out;
	size_t room, used;
};

static void print_fact(struct fact_lines *lines, const char *key, const char *value)
{
	auto_buffer struct buffer fact = {0};

	text_append_printable(&fact, key);
	buffer_text(&fact, "=");
	text_append_printable(&fact, value);

	size_t length = text_length(buffer_string(&fact)) + strlen(", ");

	if (lines->used && lines->used + length > lines->room) {
		fputs(",\n", lines->out);
		lines->used = 0;
	}
	fprintf(lines->out, "%*s%s", lines->used ? 0 : SLOW_INDENT, lines->used ? ", " : "",
		(char *)fact.data);
	lines->used += length;
}

/* Counters that did not move are left out. */
static void print_counter(struct fact_lines *lines, const struct details *details,
			  const struct detail_column *column)
{
	auto_buffer struct buffer text = {0};

	if (!has_detail(details, column->detail) || column->detail == DETAIL_STATEMENT)
		return;
	if (column->form == FORM_ADDRESS || column->form == FORM_TEXT) {
		print_fact(lines, column->key, detail_text(details, column->detail, &text));
		return;
	}

	i64 number = details->numbers[column->detail];
	u64 amount = number < 0 ? -(u64)number : (u64)number;

	buffer_format(&text, "%s%s", number < 0 ? "-" : "",
		      (column->form == FORM_DURATION ? format_duration
		       : column->form == FORM_SIZE   ? format_size
						     : format_count)(amount)
			      .text);
	if (number)
		print_fact(lines, column->key, buffer_string(&text));
}

static void print_facts(struct fact_lines lines, const struct catalog *catalog,
			const struct event *call, const struct details *details)
{
	auto_buffer struct buffer text = {0};
	size_t count;
	const struct label_pair *labels = catalog_labels(catalog, call->labels, &count);

	for (size_t i = 0; i < count; i++)
		print_fact(&lines, catalog_string(catalog, labels[i].key),
			   catalog_string(catalog, labels[i].value));
	if (has_detail(details, DETAIL_VALUE)) {
		buffer_format(&text, "%" PRId64, details->numbers[DETAIL_VALUE]);
		print_fact(&lines, "value", buffer_string(&text));
	}
	if (has_detail(details, DETAIL_TEXT))
		print_fact(&lines, "text", detail_text(details, DETAIL_TEXT, &text));
	for (const struct detail_column *column = detail_columns; column->key; column++)
		print_counter(&lines, details, column);
	fputs(lines.used ? "\n" : "", lines.out);
}

static void print_slow_call(FILE *out, const struct results *results, const struct event *call,
			    const char *name, size_t width)
{
	auto_buffer struct buffer statement = {0};
	enum call_outcome outcome = call_outcome_of(call);
	u64 start = event_start(call) - min_u64(event_start(call), results->run.start_time);
	struct details details;

	decode_details(call, &details);
	fprintf(out, "  %7s  ", format_duration(call->value).text);
	text_print(out, detail_text(&details, DETAIL_STATEMENT, &statement) ?: name);
	fprintf(out, "  (at %.3f s, thread %u%s%s)\n", (double)start / 1e9, call->tid,
		outcome ? ", " : "", outcome ? call_outcome_key(outcome) : "");
	print_facts((struct fact_lines){out, wrapping_width(width) - SLOW_INDENT},
		    &results->catalog, call, &details);
}

static void print_culprit(FILE *out, const union cell *stall)
{
	if (!stall[STALL_FILE].text || !stall[STALL_FUNCTION].text)
		return;

	auto_free char *place = xasprintf(
		"mostly in %s, at %s:%u", stall[STALL_FUNCTION].text, stall[STALL_FILE].text,
		stall[STALL_LINE].number == UNKNOWN_NUMBER ? 0 : (u32)stall[STALL_LINE].number);

	fprintf(out, "%*s", SLOW_INDENT, "");
	text_print(out, place);
	fputc('\n', out);
}

void print_slowest(FILE *out, const struct summary *summary, const struct table *table,
		   struct text_layout layout)
{
	struct path_layout path = {SLOW_INDENT, layout.width,
				   summary->options->view ? SIZE_MAX : STACK_LINES};
	const char *names[MAX_STACK_DEPTH];

	for (size_t row = 0; row < min_u64(layout.rows, table_rows(table)); row++) {
		const union cell *cells = table_row(table, row);

		print_slow_call(out, summary->results, cells[SLOW_DETAILS].event,
				cells[SLOW_NAME].text, layout.width);
		if (table->width > STALL_LINE)
			print_culprit(out, cells);
		if (cells[SLOW_STACK].number == UNKNOWN_NUMBER)
			continue;
		fprintf(out, "%*s", SLOW_INDENT, "");
		print_path(out, names,
			   catalog_stack_names(&summary->results->catalog, cells[SLOW_STACK].number,
					       names),
			   path);
	}
}

void print_probe_costs(FILE *out, const struct results *results)
{
	const struct probe_costs *costs = &results->calls.costs;

	if (!costs->on_ns && !costs->off_ns)
		return;

	auto_free char *slowdown = describe_slowdown(costs);
	auto_free char *warning = overhead_warning(&results->calls, costs, &results->run);

	if (costs->cost_ns)
		fprintf(out,
			"Probes: %s hit%s made the target %s: they took %s, %s of its time on a "
			"CPU\n",
			format_count(costs->hits).text, plural(costs->hits), slowdown,
			format_duration(costs->cost_ns).text,
			format_share(min_u64(costs->cost_ns, costs->target_ns), costs->target_ns)
				.text);
	else
		fputs("Probes: the target reached none, so they took none of its time\n", out);
	if (overhead_is_notable(costs))
		fprintf(out, "Warning: %s\n", warning);
	if (calls_are_estimated(&results->calls))
		fprintf(out,
			"Note: the probes were in for %s of the time, so their "
			"figures are estimates\n",
			format_share(costs->on_ns, add_saturating(costs->on_ns, costs->off_ns))
				.text);
}
