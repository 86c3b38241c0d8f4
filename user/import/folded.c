/* Reads folded stacks, `root;...;leaf COUNT`, as tools write them and as editors save them. */
#include <ctype.h>
#include <math.h>

#include "base/encoding.h"
#include "base/text.h"
#include "base/units.h"
#include "import/import.h"

#define MAX_LINE_SIZE (16 * MIB)
#define MAX_TOTAL 1e18L
#define MAX_ROUNDING_ERROR 0.005L /* of the total; past it, fractions are scaled up */
#define MAX_SCALE 1e12L
#define QUOTED_LENGTH 60
#define FEW_STRAY_LINES 20
#define EXAMPLE "'main;parse 1250'"
#define BLANKS " \t"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define NO_BREAK_SPACE "\xc2\xa0"

struct folded_reader {
	struct import *import;
	struct text_decoder decoder;
	struct buffer line;
	bool follows_return;
	u64 line_number, stack_lines, lines_with_two_counts;
	bool has_callers;    /* in any stack */
	struct buffer start; /* of the file */
	u64 strays, first_stray_number;
	struct buffer first_stray; /* shortened */
	u64 miswritten_counts;	   /* among those */
	struct error first_miswritten;
	struct map sum_of_stack; /* to the index + 1 */
	VEC(struct stack_sum {
		long double count; /* holds any u64 exactly */
		u32 stack;
	}) sums;
	long double total;
};

static bool parse_count(const char *text, long double *count)
{
	char *end;

	if (!*text || !strchr("0123456789.+", *text) || text[strspn(text, "0123456789.eE+-")])
		return false;
	*count = strtold(text, &end);
	return !*end;
}

static void trim_end(char *text)
{
	size_t size = strlen(text);

	for (;;) {
		if (size && strchr(BLANKS, text[size - 1]))
			size--;
		else if (size >= 2 && !memcmp(text + size - 2, NO_BREAK_SPACE, 2))
			size -= 2;
		else
			break;
	}
	text[size] = '\0';
}

static char *last_word(char *text)
{
	char *word = text + strlen(text);

	while (word > text && !strchr(BLANKS, word[-1]))
		word--;
	return word;
}

static u32 add_frame(struct catalog *catalog, char *name)
{
	struct frame frame = {0};

	if (ends_with(name, "_[k]"))
		frame.flags = FRAME_KERNEL;
	else if (ends_with(name, "_[i]"))
		frame.flags = FRAME_INLINED;
	if (frame.flags)
		name[strlen(name) - strlen("_[k]")] = '\0';
	if (strcmp(name, "[unknown]") != 0)
		frame.name = catalog_add_string(catalog, name);
	return catalog_add_frame(catalog, frame);
}

static bool add_stack(struct folded_reader *reader, char *frames, long double count,
		      struct error *error)
{
	struct catalog *catalog = reader->import->catalog;
	u32 stack = 0;

	for (size_t depth = 0; frames && *frames; depth++) {
		if (depth == MAX_STACK_DEPTH)
			return error_set(error, "the stack has more than %u frames; shorten it",
					 MAX_STACK_DEPTH);
		stack = catalog_add_stack(catalog, stack, add_frame(catalog, strsep(&frames, ";")));
	}
	if (!map_get(&reader->sum_of_stack, stack)) {
		vec_push(&reader->sums, {0, stack});
		map_put(&reader->sum_of_stack, stack, reader->sums.count);
	}
	reader->sums.items[map_get(&reader->sum_of_stack, stack) - 1].count += count;
	return import_has_room(catalog, error);
}

static const char *quote(struct buffer *quoted, const char *text)
{
	text_append_valid(quoted, text, strlen(text), MAX_STRING_SIZE);
	text_shorten(buffer_string(quoted), QUOTED_LENGTH);
	return (char *)quoted->data;
}

/* As in "main;parse 1,234" or "main -5". To skip it would lose a stack that was meant. */
static bool has_miswritten_count(const char *line, const char *word)
{
	bool is_stack = strchr(line, ';') || line + strcspn(line, BLANKS) + 1 == word;

	return is_stack && isdigit((u8)word[*word == '-']) && isdigit((u8)strchr(word, '\0')[-1]) &&
	       !word[1 + strspn(word + 1, "0123456789,.'_")] && strpbrk(word, "-,'_");
}

/* As "Total samples: 120" or "WARNING: dropped 3", which only happen to end in a number. */
static bool is_remark(const char *line, const char *word)
{
	while (word > line && strchr(BLANKS, word[-1]))
		word--;
	return word > line && !strchr(line, ';') &&
	       (word[-1] == ':' || line[strcspn(line, BLANKS) - 1] == ':');
}

static void skip_line(struct folded_reader *reader, const char *line, const char *word)
{
	auto_buffer struct buffer quoted = {0};

	if (!reader->strays++) {
		reader->first_stray_number = reader->line_number;
		quote(&reader->first_stray, line);
	}
	if (has_miswritten_count(line, word) && !reader->miswritten_counts++)
		error_set(&reader->first_miswritten,
			  "line %" PRIu64
			  ": '%s' is not a count; folded stacks are lines such as " EXAMPLE,
			  reader->line_number, quote(&quoted, word));
}

/*
 * Any text has some lines that end in a number. So beside stray lines there must be more stacks, or
 * else stacks with callers, which other text hardly has.
 */
static bool check_strays(struct folded_reader *reader, struct error *error)
{
	u64 strays = reader->strays - reader->miswritten_counts;
	u64 stacks = reader->stack_lines + reader->miswritten_counts;
	const char *first = (char *)reader->first_stray.data;
	bool is_markup =
		strays && reader->first_stray_number == 1 &&
		(*first == '<' || *first == '{' || starts_with(first, "[{") || !strcmp(first, "["));

	if (is_markup && strays > stacks)
		return error_set(error,
				 "this looks like %s; profbpf reads its recordings, pprof "
				 "profiles and folded stacks",
				 *first == '<' ? "HTML or SVG" : "JSON");
	if (reader->has_callers ? strays > max_u64(stacks, FEW_STRAY_LINES) : strays > stacks / 2)
		return error_set(
			error,
			"line %" PRIu64 ": '%s' is no stack with a count%s; expected a recording, "
			"a pprof profile, or folded lines such as " EXAMPLE,
			reader->first_stray_number, first, strays > 1 ? ", nor are others" : "");
	if (reader->miswritten_counts)
		return error_set(error, "%s", reader->first_miswritten.message);
	if (!strays)
		return true;
	vec_push(&reader->import->events,
		 {.kind = EVENT_LOSS, .flags = LOSS_STRAY_LINE, .value = strays});
	import_note(reader->import, "skipped %s stray line%s%s line %" PRIu64 ", '%s'",
		    format_count(strays).text, plural(strays), strays > 1 ? "; the first is" : ":",
		    reader->first_stray_number, first);
	return true;
}

static bool read_line(struct folded_reader *reader, char *line, struct error *error)
{
	long double count, second_count;

	/* On any line, as files get joined with their marks. */
	if (starts_with(line, BYTE_ORDER_MARK))
		line += strlen(BYTE_ORDER_MARK);
	line += strspn(line, BLANKS);
	trim_end(line);

	char *word = last_word(line);
	bool has_count = parse_count(word, &count);

	if (!*line || !strcmp(line, "\x1a") ||
	    (*line == '#' && (!has_count || strchr(BLANKS "#", line[1]))))
		return true;
	if (!has_count || is_remark(line, word)) {
		skip_line(reader, line, word);
		return true;
	}
	reader->total += count;
	if (reader->total > MAX_TOTAL)
		return error_set(error, "the counts add up to more than 10^18; scale them down");
	*word = '\0';
	trim_end(line);
	reader->stack_lines++;

	const char *joint = strchr(line, ';');

	reader->has_callers |= joint && !strchr(BLANKS, joint[1]);
	word = last_word(line);
	reader->lines_with_two_counts += word > line && parse_count(word, &second_count);
	return count == 0 || add_stack(reader, line, count, error);
}

static bool end_line(struct folded_reader *reader, struct error *error)
{
	char *line = buffer_string(&reader->line);
	bool has_nul = strlen(line) < reader->line.size;

	reader->line.size = 0;
	if (has_nul)
		return error_set(error, "it holds a NUL byte; save the file as UTF-8 text");
	return !*line || read_line(reader, line, error);
}

/* A line ends with LF, CR LF or CR. */
static bool take_byte(struct folded_reader *reader, u8 byte, struct error *error)
{
	bool follows_return = reader->follows_return;

	reader->follows_return = byte == '\r';
	if (byte != '\n' && byte != '\r') {
		buffer_append(&reader->line, &byte, 1);
		return reader->line.size <= MAX_LINE_SIZE ||
		       error_set(error, "it is longer than %zu MiB; are these folded stacks?",
				 MAX_LINE_SIZE / MIB);
	}
	if (byte == '\n' && follows_return)
		return true;
	if (reader->line.size && !end_line(reader, error))
		return false;
	reader->line_number++;
	return true;
}

static bool take_chunk(struct folded_reader *reader, struct bytes chunk, struct error *error)
{
	auto_buffer struct buffer text = {0};
	bool is_valid = decode_text(&reader->decoder, chunk, &text);

	for (size_t i = 0; i < text.size; i++)
		if (!take_byte(reader, text.data[i], error))
			return false;
	if (!is_valid)
		return error_set(error, "it holds half of a UTF-16 character; copy it again");
	return chunk.size || end_line(reader, error);
}

static long double rounding_error(const struct folded_reader *reader, long double scale)
{
	long double sum = 0;

	vec_for_each(entry, &reader->sums)
		sum += fabsl(entry->count - roundl(entry->count * scale) / scale);
	return sum;
}

static bool make_events(struct folded_reader *reader, struct error *error)
{
	struct import *import = reader->import;
	long double period = import->frequency_hz ? 1e9L / import->frequency_hz : 0, scale = 1;

	if (!reader->stack_lines)
		return error_set(error, "it holds no stacks, only blank lines and comments");
	if (reader->stack_lines > 1 && reader->lines_with_two_counts == reader->stack_lines)
		return error_set(error, "each line has two counts, as in a differential profile; "
					"give the two original files to 'profbpf diff'");
	if (reader->total * period > 10 * MAX_TOTAL)
		return error_set(error,
				 "its counts are too large to be samples at %u Hz; leave out -F",
				 import->frequency_hz);
	while (scale < MAX_SCALE &&
	       rounding_error(reader, scale) > reader->total * MAX_ROUNDING_ERROR)
		scale *= 1000;
	import->is_rescaled = scale > 1;
	if (import->is_rescaled)
		import_note(import, "the counts have fractions, and were multiplied by %.0Lf",
			    scale);
	else if (rounding_error(reader, 1) > 0)
		import_note(import, "the counts have fractions, and each stack's sum was rounded");
	vec_for_each(entry, &reader->sums) {
		u64 count = (u64)roundl(entry->count * scale),
		    ns = (u64)roundl(entry->count * period);

		if (count)
			vec_push(&import->events, {.kind = sample_kind(),
						   .value = max_u64(ns, period > 0),
						   .count = count,
						   .stack = entry->stack});
	}
	import->run.frequency_hz = import->is_rescaled ? 0 : import->frequency_hz;
	import->run.lacks_duration = true;
	return true;
}

static bool read_lines(struct folded_reader *reader, struct import_source *source,
		       struct error *error)
{
	for (bool is_first = true;; is_first = false) {
		struct bytes chunk;

		if (!import_source_next(source, &chunk, error))
			return false;
		if (is_first)
			buffer_append(&reader->start, chunk.data,
				      min_u64(chunk.size, SIGNATURE_REACH));
		if (!take_chunk(reader, chunk, error))
			return error_prefix(error, "line %" PRIu64, reader->line_number);
		if (!chunk.size)
			return true;
	}
}

bool read_folded(struct import *import, struct import_source *source, struct error *error)
{
	struct folded_reader reader = {.import = import, .line_number = 1};
	bool succeeded = read_lines(&reader, source, error);

	/* The name of another format says more than any fault of a line. */
	if (!succeeded || reader.strays)
		succeeded &= refuse_foreign_text(buffer_string(&reader.start), error);
	succeeded = succeeded && check_strays(&reader, error) && make_events(&reader, error);
	text_decoder_deinit(&reader.decoder);
	buffer_deinit(&reader.start);
	buffer_deinit(&reader.first_stray);
	buffer_deinit(&reader.line);
	map_deinit(&reader.sum_of_stack);
	vec_deinit(&reader.sums);
	return succeeded;
}
