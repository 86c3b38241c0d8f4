/* Stacks for a terminal: "main > parse > read", wrapped, with recursion as one step. */
#include "analysis/function_views.h"
#include "base/text.h"
#include "output/text/styles.h"

#define USUAL_NAME_LENGTH 48
#define PATH_INDENT 18
#define PATH_LINES 4
#define STACK_INDENT 13
#define STACK_LINES 3

typedef VEC(char *) step_list;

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

void print_row_stack(const struct page *page, const struct table *table, size_t row, size_t indent,
		     size_t lines)
{
	const char *names[MAX_STACK_DEPTH];
	size_t column = table_column(table, "stack");
	size_t count = summary_stack_names(page->summary, table->columns[column].type,
					   table_row(table, row)[column].number, names);
	size_t room = wrapping_width(page->width) - indent - 1, first = 0;
	step_list steps = {0};

	list_steps(names, count, room, &steps);
	while (!page->summary->options->view &&
	       wrap_steps(NULL, &steps, first, room, indent) > lines)
		first++;
	wrap_steps(page->out, &steps, first, room, indent);
	fputc('\n', page->out);
	vec_free_all(&steps);
}

void print_stacks(const struct page *page, const struct table *table, size_t rows)
{
	for (size_t row = 0; row < min_u64(rows, table_rows(table)); row++) {
		if (table_cell(table, row, "stack").number == UNKNOWN_NUMBER)
			continue;
		fprintf(page->out, "  %9s  ",
			format_cell(table, table->sorted_by,
				    table_row(table, row)[table->sorted_by])
				.text);
		print_row_stack(page, table, row, STACK_INDENT, STACK_LINES);
	}
}

void print_paths(const struct page *page, const struct table *table, size_t rows)
{
	bool has_times = table->columns[PATH_TIME].heading;

	for (size_t row = 0; row < min_u64(rows, table_rows(table)); row++) {
		u64 figure = table_row(table, row)[has_times ? PATH_TIME : PATH_SAMPLES].number;

		fprintf(page->out, "  %6s %7s  ", format_share(figure, table->whole).text,
			(has_times ? table->format : format_count)(figure).text);
		print_row_stack(page, table, row, PATH_INDENT, PATH_LINES);
	}
}
