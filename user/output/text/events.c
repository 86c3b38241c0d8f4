/* Slow events for a terminal, each with its labels, its counters and its stack. */
#include "base/text.h"
#include "base/units.h"
#include "output/text/styles.h"

#define INDENT 11
#define STACK_LINES 2

/* Pairs of key=value that follow each other, on as many lines as they need. */
struct pair_lines {
	FILE *out;
	size_t room, used;
};

static void print_pair(struct pair_lines *lines, const char *key, const char *value)
{
	auto_buffer struct buffer pair = {0};

	text_append_printable(&pair, key);
	buffer_text(&pair, "=");
	text_append_printable(&pair, value);

	size_t length = text_length(buffer_string(&pair)) + strlen(", ");

	if (lines->used && lines->used + length > lines->room) {
		fputs(",\n", lines->out);
		lines->used = 0;
	}
	fprintf(lines->out, "%*s%s", lines->used ? 0 : INDENT, lines->used ? ", " : "",
		(char *)pair.data);
	lines->used += length;
}

/* Counters that did not move are left out. */
static void print_counter(struct pair_lines *lines, const struct details *details,
			  const struct detail_column *column)
{
	auto_buffer struct buffer text = {0};

	if (!has_detail(details, column->detail) || column->detail == DETAIL_STATEMENT)
		return;
	if (column->form == FORM_ADDRESS || column->form == FORM_TEXT) {
		print_pair(lines, column->key, detail_text(details, column->detail, &text));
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
		print_pair(lines, column->key, buffer_string(&text));
}

static void print_pairs(struct pair_lines lines, const struct catalog *catalog,
			const struct event *event, const struct details *details)
{
	auto_buffer struct buffer text = {0};
	size_t count;
	const struct label_pair *labels = catalog_labels(catalog, event->labels, &count);

	for (size_t i = 0; i < count; i++)
		print_pair(&lines, catalog_string(catalog, labels[i].key),
			   catalog_string(catalog, labels[i].value));
	if (has_detail(details, DETAIL_VALUE)) {
		buffer_format(&text, "%" PRId64, details->numbers[DETAIL_VALUE]);
		print_pair(&lines, "value", buffer_string(&text));
	}
	if (has_detail(details, DETAIL_TEXT))
		print_pair(&lines, "text", detail_text(details, DETAIL_TEXT, &text));
	for (const struct detail_column *column = detail_columns; column->key; column++)
		print_counter(&lines, details, column);
	fputs(lines.used ? "\n" : "", lines.out);
}

static void print_event(const struct page *page, const union cell *cells)
{
	const struct results *results = page->summary->results;
	const struct event *event = cells[ROW_DETAILS].event;
	auto_buffer struct buffer statement = {0};
	bool is_unusual = call_outcome_of(event) != CALL_RETURNED;
	u64 start =
		cells[ROW_START].number - min_u64(cells[ROW_START].number, results->run.start_time);
	struct details details;

	decode_details(event, &details);
	fprintf(page->out, "  %7s  ", format_duration(cells[ROW_DURATION].number).text);
	text_print(page->out,
		   detail_text(&details, DETAIL_STATEMENT, &statement) ?: cells[ROW_NAME].text);
	fprintf(page->out, "  (at %.3f s, thread %u%s%s)\n", (double)start / 1e9, event->tid,
		is_unusual ? ", " : "", is_unusual ? cells[ROW_OUTCOME].text : "");
	print_pairs((struct pair_lines){page->out, wrapping_width(page->width) - INDENT},
		    &results->catalog, event, &details);
}

static void print_culprit(FILE *out, const struct table *table, size_t row)
{
	const char *function = table_cell(table, row, "function").text;
	const char *file = table_cell(table, row, "file").text;
	u64 line = table_cell(table, row, "line").number;

	if (!file || !function)
		return;

	auto_free char *place = xasprintf("mostly in %s, at %s:%u", function, file,
					  line == UNKNOWN_NUMBER ? 0 : (u32)line);

	fprintf(out, "%*s", INDENT, "");
	text_print(out, place);
	fputc('\n', out);
}

void print_events(const struct page *page, const struct table *table, size_t rows)
{
	for (size_t row = 0; row < min_u64(rows, table_rows(table)); row++) {
		print_event(page, table_row(table, row));
		if (table->width > EVENT_COLUMN_COUNT)
			print_culprit(page->out, table, row);
		if (table_row(table, row)[ROW_STACK].number == UNKNOWN_NUMBER)
			continue;
		fprintf(page->out, "%*s", INDENT, "");
		print_row_stack(page, table, row, INDENT, STACK_LINES);
	}
}
