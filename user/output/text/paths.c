#include "output/text/paths.h"

#include "base/text.h"

#define USUAL_NAME_LENGTH 48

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

void print_path(FILE *out, const char *const *names, size_t count, struct path_layout layout)
{
	size_t room = wrapping_width(layout.width) - layout.indent - 1, first = 0;
	step_list steps = {0};

	list_steps(names, count, room, &steps);
	while (wrap_steps(NULL, &steps, first, room, layout.indent) > layout.lines)
		first++;
	wrap_steps(out, &steps, first, room, layout.indent);
	fputc('\n', out);
	vec_for_each(step, &steps)
		free(*step);
	vec_deinit(&steps);
}
