/* Slow events for a terminal, each with its labels, its counters and its stack. */
#include "base/text.h"
#include "base/units.h"
#include "output/text/styles.h"

#define INDENT 11
#define STACK_LINES 2

/* Takes lines of key=value, and puts as many on one as fit. */
static void print_pairs(const struct page *page, char *pairs)
{
	size_t room = wrapping_width(page->width) - INDENT, used = 0;

	for (char *pair; *(pair = strsep(&pairs, "\n"));) {
		size_t length = text_length(pair) + strlen(", ");

		if (used && used + length > room) {
			fputs(",\n", page->out);
			used = 0;
		}
		fprintf(page->out, "%*s%s", used ? 0 : INDENT, used ? ", " : "", pair);
		used += length;
	}
	fputs(used ? "\n" : "", page->out);
}

static void print_event(const struct page *page, const struct section *section,
			const union cell *cells)
{
	const struct results *results = page->summary->results;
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
	fprintf(page->out, "  %7s  ", format_duration(event->value).text);
	text_print(page->out,
		   section->describe_event(event, &name, &pairs) ?: cells[ROW_NAME].text);
	fprintf(page->out, "  (at %.3f s, thread %u%s%s)\n", (double)start / 1e9, event->tid,
		is_unusual ? ", " : "", is_unusual ? cells[ROW_OUTCOME].text : "");
	print_pairs(page, buffer_string(&pairs));
}

static void print_culprit(FILE *out, const struct table *table, size_t row)
{
	const char *function = table_cell(table, row, "function").text;
	const char *file = table_cell(table, row, "file").text;
	u64 line = table_cell(table, row, "line").number;

	if (!file || !function)
		return;

	auto_free char *place = xasprintf("%*smostly in %s, at %s:%u", INDENT, "", function, file,
					  line == UNKNOWN_NUMBER ? 0 : (u32)line);

	text_print(out, place);
	fputc('\n', out);
}

void print_events(const struct page *page, const struct section *section, const struct table *table,
		  size_t rows)
{
	for (size_t row = 0; row < min_u64(rows, table_rows(table)); row++) {
		print_event(page, section, table_row(table, row));
		if (table->width > EVENT_COLUMN_COUNT)
			print_culprit(page->out, table, row);
		if (table_row(table, row)[ROW_STACK].number == UNKNOWN_NUMBER)
			continue;
		fprintf(page->out, "%*s", INDENT, "");
		print_row_stack(page, table, row, INDENT, STACK_LINES);
	}
}
