#include "format/text_calls.h"

#include "analysis/call_views.h"
#include "base/text.h"
#include "base/units.h"
#include "format/call_fields.h"
#include "format/text_paths.h"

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
		fprintf(out, "  %7s to %7s  %*s  ", octave->least ? format_duration(octave->least).text : "0",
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

		if (cells[CALL_HISTOGRAM].histogram->count > 1) {
			print_histogram(out, cells[CALL_NAME].text, cells[CALL_HISTOGRAM].histogram);
			rows--;
		}
	}
}

void keep_slowest_of_each(struct table *table)
{
	struct interner names = {0};
	size_t kept = 0;

	for (size_t row = 0; table_rows(table) > FEW_SLOWEST && row < table_rows(table); row++)
		if (interner_add(&names, table_row(table, row), SLOW_TIME * sizeof(union cell)) == kept)
			memmove(table_row(table, kept++), table_row(table, row), table->width * sizeof(union cell));
	table->cells.count = kept * table->width ?: table->cells.count;
	interner_deinit(&names);
}

static void print_indented(FILE *out, struct buffer *text)
{
	if (!text->size)
		return;
	fprintf(out, "%*s", SLOW_INDENT, "");
	text_print(out, buffer_string(text));
	fputc('\n', out);
}

static void print_slow_call(FILE *out, const struct results *results, const struct event *call, const char *name)
{
	auto_buffer struct buffer details = {0}, labels = {0};
	enum call_outcome outcome = call_outcome_of(call);
	u64 start = event_start(call) - min_u64(event_start(call), results->run.start_time);
	struct call_fields fields = {0};
	struct details all;

	decode_details(call, &all);
	fprintf(out, "  %7s  ", format_duration(call->value).text);
	text_print(out, detail_text(&all, DETAIL_STATEMENT, &details) ?: name);
	fprintf(out, "  (at %.3f s, thread %u%s%s)\n", (double)start / 1e9, call->tid, outcome ? ", " : "",
		outcome ? call_outcome_key(outcome) : "");
	details.size = 0;
	list_call_details(&fields, call, results->run.counters & ~COUNTER_STATEMENT);
	describe_call_fields(&details, &fields);
	call_fields_deinit(&fields);
	print_indented(out, &details);
	describe_label_set(&labels, &results->catalog, call->labels);
	print_indented(out, &labels);
}

void print_slowest(FILE *out, const struct summary *summary, const struct table *table, struct text_layout layout)
{
	struct path_layout path = {SLOW_INDENT, layout.width, summary->options->view ? SIZE_MAX : STACK_LINES};
	const char *names[MAX_STACK_DEPTH];

	for (size_t row = 0; row < min_u64(layout.rows, table_rows(table)); row++) {
		const union cell *cells = table_row(table, row);

		print_slow_call(out, summary->results, cells[SLOW_DETAILS].event, cells[SLOW_NAME].text);
		if (cells[SLOW_STACK].number == UNKNOWN_NUMBER)
			continue;
		fprintf(out, "%*s", SLOW_INDENT, "");
		print_path(out, names, catalog_stack_names(&summary->results->catalog, cells[SLOW_STACK].number, names), path);
	}
}

void print_probe_costs(FILE *out, const struct results *results)
{
	const struct probe_costs *costs = &results->calls.costs;

	if (!costs->target_ns)
		return;
	fprintf(out, "Probes: %s hit%s cost the target about %s, %s of its time\n", format_count(costs->hits).text,
		plural(costs->hits), costs->cost_ns ? format_duration(costs->cost_ns).text : "0 s",
		format_share(min_u64(costs->cost_ns, costs->target_ns), costs->target_ns).text);
	if (probe_overhead(costs) > NOTABLE_OVERHEAD)
		fputs("Warning: " OVERHEAD_WARNING "\n", out);
	if (calls_are_estimated(&results->calls))
		fprintf(out, "Note: for --max-overhead the probes were in for %s of the time, so calls and zones are estimates\n",
			format_share(costs->on_ns, add_saturating(costs->on_ns, costs->off_ns)).text);
}
