/* A section or a diff as RFC 4180 CSV, which a spreadsheet takes as text and numbers only. */
#include "analysis/lower_bounds.h"
#include "base/text.h"
#include "model/event_fields.h"
#include "output/format.h"
#include "output/json/fields.h"
#include "output/plain_table.h"

#define LINE_END "\r\n"

/* A spreadsheet would run a cell that starts like a formula, quoted or not. */
static void print_csv_text(FILE *out, const char *text, bool always_quotes)
{
	auto_buffer struct buffer storage = {0};

	text_append_printable(&storage, text);
	text = buffer_string(&storage);

	char first = text[strspn(text, " ")];
	/* Where the list separator is a semicolon, one that is not quoted starts a new cell. */
	bool needs_quotes = always_quotes || strpbrk(text, ",;\"");

	if (needs_quotes)
		fputc('"', out);
	if (first && strchr("=+-@", first))
		fputc('\'', out);
	for (; *text; text++) {
		if (*text == '"')
			fputc('"', out);
		fputc(*text, out);
	}
	if (needs_quotes)
		fputc('"', out);
}

static void describe_stack(struct buffer *text, const struct summary *summary,
			   enum column_type type, u32 stack)
{
	const char *names[MAX_STACK_DEPTH];
	size_t depth = summary_stack_names(summary, type, stack, names);

	for (size_t i = 0; i < depth; i++)
		buffer_format(text, "%s%s", i ? " > " : "", names[i]);
}

static void describe_lines(struct buffer *text, const struct catalog *catalog, u32 stack)
{
	u32 frames[MAX_STACK_DEPTH];
	size_t depth = catalog_stack_frames(catalog, stack, frames);

	for (size_t i = 0; i < depth; i++) {
		auto_free char *line = describe_line(catalog, catalog_frame(catalog, frames[i]));

		buffer_format(text, "%s%s", i ? " > " : "", line ?: "?");
	}
}

static void describe_details(struct buffer *text, const struct results *results,
			     const struct event *event)
{
	struct fields fields = {&results->catalog, &results->run};

	event_fields_of(event->kind)->details(&fields, event);
	for_each_field_of(field, &fields) {
		if (field->type)
			buffer_format(text, "%s%s=", text->size ? " " : "", field->key);
		if (field->type == FIELD_TEXT)
			buffer_text(text, field->text);
		else if (field->type == FIELD_REAL)
			buffer_format(text, "%.15g", field->real);
		else if (field->type)
			buffer_format(text, "%" PRId64, field->integer);
	}
	fields_deinit(&fields);
}

/* What cannot be known stays empty. */
static void print_cell(FILE *out, const struct summary *summary, enum column_type type,
		       union cell cell)
{
	auto_buffer struct buffer text = {0};

	if (type == COLUMN_TEXT || type == COLUMN_IDS)
		buffer_text(&text, cell.text ?: "");
	else if (type == COLUMN_REAL ? name_of_nonfinite(cell.real) != NULL
				     : cell.number == UNKNOWN_NUMBER)
		return;
	else if (type == COLUMN_STACK || type == COLUMN_FRAMES)
		describe_stack(&text, summary, type, cell.number);
	else if (type == COLUMN_LINES)
		describe_lines(&text, &summary->results->catalog, cell.number);
	else if (type == COLUMN_LABEL_SET)
		describe_label_set(&text, &summary->results->catalog, cell.number);
	else if (type == COLUMN_DETAILS)
		describe_details(&text, summary->results, cell.event);
	else if (type == COLUMN_REAL)
		fprintf(out, "%.15g", cell.real);
	else
		fprintf(out, "%" PRIu64, cell.number);
	print_csv_text(out, buffer_string(&text), false);
}

/* The keys if `cells` is NULL. Histograms are left out, and labels, which a group's key holds. */
static void print_row(FILE *out, const struct summary *summary, const struct table *table,
		      const union cell *cells)
{
	for (size_t i = 0; i < table->width; i++) {
		if (table->columns[i].type == COLUMN_LABELS ||
		    table->columns[i].type == COLUMN_HISTOGRAM)
			continue;
		fputs(i ? "," : "", out);
		if (!cells)
			fputs(table->columns[i].key, out);
		else if (table->columns[i].type != COLUMN_SHARE)
			print_cell(out, summary, table->columns[i].type, cells[i]);
		else if (table->whole)
			fprintf(out, "%.9f", (double)cells[i].number / (double)table->whole);
	}
	fputs(LINE_END, out);
}

static void print_run(FILE *out, const struct summary *summary)
{
	static const char *const keys[] = {"start_time",  "duration_ns",     "frequency_hz",
					   "samples",	  "complete_stacks", "cpu_ns",
					   "lost_events", "damaged_batches", "truncated"};
	auto_free char *lower_bounds = join_lower_bounds(summary->results);
	struct facts facts;

	facts_init(&facts, summary->results);
	for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
		fprintf(out, "%s,", keys[i]);
	fputs("lower_bounds" LINE_END, out);
	for (size_t i = 0; i < ARRAY_SIZE(keys); i++) {
		struct field fact = find_fact(&facts, keys[i]);

		if (fact.type == FIELD_NUMBER)
			fprintf(out, "%" PRIu64, fact.number);
		else if (fact.type == FIELD_TEXT)
			fputs(fact.text, out);
		else if (fact.type)
			fputs(fact.number ? "true" : "false", out);
		fputc(',', out);
	}
	fprintf(out, "%s" LINE_END, lower_bounds);
	facts_deinit(&facts);
}

static void print_summary_csv(FILE *out, const struct summary *summary, size_t width)
{
	const struct view_options *options = summary->options;
	const struct section *section = summary_main_section(summary);
	struct table table;

	if (!section) {
		print_run(out, summary);
		return;
	}
	summary_table(summary, section, &table);
	print_row(out, summary, &table, NULL);
	for (size_t row = 0; row < min_u64(table_rows(&table), options->top ?: SIZE_MAX); row++)
		print_row(out, summary, &table, table_row(&table, row));
	table_deinit(&table);
}

void print_plain_table_csv(FILE *out, const struct table *table)
{
	static const struct results no_results;
	const struct summary none = {&no_results};

	print_row(out, &none, table, NULL);
	for (size_t row = 0; row < table_rows(table); row++)
		print_row(out, &none, table, table_row(table, row));
}

static void write_change(FILE *out, const struct diff *diff, const struct change *change)
{
	if (has_fractions(diff))
		fprintf(out, "%.9g,%.9g,", change->before, change->after);
	else
		fprintf(out, "%" PRIu64 ",%" PRIu64 ",", round_figure(change->before),
			round_figure(change->after));
	fprintf(out, "%s,", verdict_names[change->verdict]);
}

static void print_diff_csv(FILE *out, const struct diff *diff, struct diff_layout layout)
{
	fputs("name,module,self_before,self_after,self_verdict,total_before,total_after,"
	      "total_verdict,unit" LINE_END,
	      out);
	for (size_t i = 0; i < min_u64(diff->functions.count, layout.top ?: SIZE_MAX); i++) {
		const struct function_change *function = &diff->functions.items[i];

		print_csv_text(out, function->name, true);
		fputc(',', out);
		print_csv_text(out, function->module, true);
		fputc(',', out);
		write_change(out, diff, &function->self);
		write_change(out, diff, &function->total);
		fprintf(out, "%s" LINE_END, diff_unit(diff));
	}
}

const struct output_format csv_format = {"csv",
					 {".csv"},
					 .omits_notes = true,
					 .print_diff = print_diff_csv,
					 .print_summary = print_summary_csv};
