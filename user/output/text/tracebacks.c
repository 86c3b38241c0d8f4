#include "output/text/tracebacks.h"

#include <string.h>

#include "base/text.h"
#include "model/language.h"
#include "model/own_code.h"

#define FIGURE_WIDTH 9
#define INDENT (FIGURE_WIDTH + 2)
#define NAME_WIDTH 40
#define MAX_NAME_LENGTH 72
#define LEAST_PLACE_LENGTH 40
#define KEPT_INNERMOST 4 /* of a stack without any of the program's own frames */
#define BOLD "\033[1m"
#define PLAIN "\033[0m"

struct traceback {
	FILE *out;
	const struct catalog *catalog;
	size_t width; /* of the terminal, or 0 */
	bool shows_all;
	size_t name_width;
};

typedef VEC(const struct frame *) frame_list;

static void print_frame(const struct traceback *traceback, const struct frame *frame,
			size_t repeats)
{
	const struct catalog *catalog = traceback->catalog;
	auto_buffer struct buffer name = {0}, place = {0};
	auto_free char *line = describe_line(catalog, frame);
	bool is_own = is_own_frame(catalog, frame);
	bool is_bold = is_own && traceback->width && !getenv("NO_COLOR") &&
		       strcmp(getenv("TERM") ?: "", "dumb") != 0;

	text_append_printable(&name, frame_name(catalog, frame));
	text_append_printable(&place, line ?: frame_module_name(catalog, frame) ?: "");
	if (repeats > 1)
		buffer_format(&name, " (x%zu)", repeats);
	if (!traceback->shows_all)
		text_shorten(buffer_string(&name), MAX_NAME_LENGTH);
	else
		buffer_string(&name);

	size_t length = text_length((char *)name.data),
	       used = INDENT + 4 + max_u64(length, traceback->name_width);

	buffer_string(&place);
	if (!traceback->shows_all && (traceback->width || !is_own))
		text_drop_directories(
			(char *)place.data,
			max_u64(traceback->width - min_u64(traceback->width, used + 1),
				LEAST_PLACE_LENGTH));
	fprintf(traceback->out, "%*s%s%c %s%*s%s%s\n", INDENT, "", is_bold ? BOLD : "",
		is_own ? '*' : ' ', (char *)name.data,
		place.size ? (int)(used - INDENT - 2 - length) : 0, "", (char *)place.data,
		is_bold ? PLAIN : "");
}

/* Without the kernel's frames, nor an interpreter's own where its program's are known. */
static void list_frames(const struct traceback *traceback, u32 stack, frame_list *shown)
{
	const struct catalog *catalog = traceback->catalog;
	u32 frames[MAX_STACK_DEPTH];
	size_t depth = catalog_stack_frames(catalog, stack, frames);
	bool is_interpreted = false;

	for (size_t i = 0; i < depth; i++)
		is_interpreted |= frame_language(catalog_frame(catalog, frames[i])) != NULL;
	for (size_t i = 0; i < depth; i++) {
		const struct frame *frame = catalog_frame(catalog, frames[i]);
		bool is_plumbing = frame->flags & FRAME_KERNEL ||
				   (is_interpreted && frame->module && !frame_language(frame) &&
				    !is_own_frame(catalog, frame));

		if (traceback->shows_all || !is_plumbing)
			vec_push(shown, frame);
	}
}

static bool is_same_line(const struct frame *a, const struct frame *b)
{
	return a->name == b->name && a->file == b->file && a->line == b->line;
}

static bool is_mark(const struct catalog *catalog, const struct frame *frame)
{
	return !frame->module && !frame->file && *frame_name(catalog, frame) == '[';
}

/* Of the libraries' frames, these tell the most: what the program has called, and the innermost. */
static bool is_telling(const struct catalog *catalog, const frame_list *frames, size_t index,
		       size_t innermost)
{
	return is_own_frame(catalog, frames->items[index]) ||
	       is_mark(catalog, frames->items[index]) ||
	       (index && is_own_frame(catalog, frames->items[index - 1])) ||
	       index + innermost >= frames->count;
}

static void print_frames(struct traceback *traceback, u32 stack)
{
	const struct catalog *catalog = traceback->catalog;
	size_t innermost = innermost_own(catalog, stack) ? 1 : KEPT_INNERMOST;
	auto_vec frame_list frames = {0};

	list_frames(traceback, stack, &frames);
	traceback->name_width = NAME_WIDTH;
	for (size_t i = 0; i < frames.count; i++)
		if (traceback->shows_all || is_telling(catalog, &frames, i, innermost))
			traceback->name_width =
				max_u64(traceback->name_width,
					min_u64(text_length(frame_name(catalog, frames.items[i])),
						MAX_NAME_LENGTH));
	for (size_t i = 0, run; i < frames.count; i += run) {
		for (run = 0;
		     !traceback->shows_all && !is_telling(catalog, &frames, i + run, innermost);)
			run++;
		if (run > 1) {
			fprintf(traceback->out, "%*s  ... %zu frames of libraries\n", INDENT, "",
				run);
			continue;
		}
		for (run = 1; i + run < frames.count &&
			      is_same_line(frames.items[i + run], frames.items[i]);)
			run++;
		print_frame(traceback, frames.items[i], run);
	}
}

void print_tracebacks(FILE *out, const struct summary *summary, const struct section *section,
		      const struct table *table, struct text_layout layout)
{
	struct traceback traceback = {out, &summary->results->catalog, layout.width,
				      summary->options->view};

	for (size_t row = 0; row < min_u64(layout.rows, table_rows(table)); row++) {
		const union cell *cells = table_row(table, row);
		u64 stack = table_cell(table, row, "stack").number;
		auto_buffer struct buffer lines = {0};

		section->describe_row(summary, cells, &lines);

		char *rest = buffer_string(&lines);

		fprintf(out, "%*s  %s\n", FIGURE_WIDTH,
			format_cell(table, table->sorted_by, cells[table->sorted_by]).text,
			strsep(&rest, "\n"));
		if (stack != UNKNOWN_NUMBER)
			print_frames(&traceback, stack);
		for (char *line; rest && *(line = strsep(&rest, "\n"));)
			fprintf(out, "%*s  %s\n", INDENT, "", line);
	}
}
