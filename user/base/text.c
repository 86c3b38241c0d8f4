#include "base/text.h"

#include <ctype.h>
#include <utf8proc.h>

#define INVALID UINT32_MAX
#define REPLACEMENT 0xfffd

/* Consumes one character, or one byte if no valid character starts here. */
static u32 next_character(struct bytes *in)
{
	i32 code = *in->data;
	ssize_t size = code < 0x80 ? 1 : utf8proc_iterate(in->data, (ssize_t)in->size, &code);

	bytes_take(in, size > 0 ? size : 1);
	return size > 0 ? (u32)code : INVALID;
}

void text_append_valid(struct buffer *out, const char *text, size_t size, size_t limit)
{
	struct bytes in = bytes_of(text, size);

	while (in.size) {
		const u8 *start = in.data;
		u32 code = next_character(&in);
		struct bytes piece = code && code != INVALID ? bytes_of(start, in.data - start)
							     : bytes_of("\xef\xbf\xbd", 3);

		if (piece.size > limit)
			return;
		limit -= piece.size;
		buffer_append(out, piece.data, piece.size);
	}
}

/* Controls, line and paragraph separators, and the bidirectional overrides and isolates. */
static bool is_unprintable(u32 code)
{
	return code < 0x20 || (code >= 0x7f && code < 0xa0) || (code >= 0x2028 && code <= 0x202e) ||
	       (code >= 0x2066 && code <= 0x2069);
}

void text_append_printable(struct buffer *out, const char *text)
{
	struct bytes in = bytes_of(text, strlen(text));

	while (in.size) {
		const u8 *start = in.data;
		u32 code = next_character(&in);

		if (code == INVALID || code < 0x20 || code == 0x7f)
			buffer_format(out, "\\x%02x", *start);
		else if (is_unprintable(code))
			buffer_format(out, "\\u%04x", code);
		else
			buffer_append(out, start, in.data - start);
	}
}

/* Copies printable ASCII, up to the first character that is in `special`. */
static void append_plain(struct buffer *out, struct bytes *in, const char *special)
{
	size_t size = 0, limit = strcspn((const char *)in->data, special);

	while (size < limit && in->data[size] >= ' ' && in->data[size] < 0x7f)
		size++;
	buffer_append(out, bytes_take(in, size).data, size);
}

void text_append_quoted(struct buffer *out, const char *text)
{
	struct bytes in = bytes_of(text, strlen(text));

	buffer_text(out, "\"");
	for (append_plain(out, &in, "\"\\"); in.size; append_plain(out, &in, "\"\\")) {
		const u8 *start = in.data;
		u32 code = next_character(&in);

		if (code == '"' || code == '\\' || code == '\n')
			buffer_format(out, "\\%c", code == '\n' ? 'n' : (char)code);
		else if (code == INVALID || is_unprintable(code))
			buffer_format(out, "\\u%04x", code == INVALID ? REPLACEMENT : code);
		else
			buffer_append(out, start, in.data - start);
	}
	buffer_text(out, "\"");
}

void text_append_xml(struct buffer *out, const char *text)
{
	static const char markup[] = "<>&\"";
	static const char *const entities[] = {"&lt;", "&gt;", "&amp;", "&quot;"};
	struct bytes in = bytes_of(text, strlen(text));

	for (append_plain(out, &in, markup); in.size; append_plain(out, &in, markup)) {
		const u8 *start = in.data;
		u32 code = next_character(&in);

		if (strchr(markup, *start))
			buffer_text(out, entities[strchr(markup, *start) - markup]);
		else if (code == INVALID || code == 0xfffe || code == 0xffff)
			buffer_text(out, "\xef\xbf\xbd");
		else if (code < 0x20 && !strchr("\t\n\r", *start))
			buffer_format(out, "\\x%02x", code);
		else if (is_unprintable(code))
			buffer_format(out, "&#%u;", code);
		else
			buffer_append(out, start, in.data - start);
	}
}

void text_print(FILE *out, const char *text)
{
	auto_buffer struct buffer printable = {0};

	text_append_printable(&printable, text);
	fputs(buffer_string(&printable), out);
}

static bool continues_character(char byte)
{
	return (byte & 0xc0) == 0x80;
}

void text_print_xml(FILE *out, const char *text)
{
	auto_buffer struct buffer escaped = {0};

	text_append_xml(&escaped, text);
	fputs(buffer_string(&escaped), out);
}

size_t text_length(const char *text)
{
	size_t length = 0;

	for (; *text; text++)
		length += !continues_character(*text);
	return length;
}

static char *skip_characters(char *text, size_t count)
{
	while (count--)
		for (text++; continues_character(*text); text++)
			;
	return text;
}

void text_drop_directories(char *text, size_t length)
{
	size_t path = strspn(text, ALPHANUMERICS "._-~%/"), full = text_length(text), cut = 0;

	for (size_t at = strlen("..."); at < path && full - cut + (cut ? 2 : 0) > length; at++)
		cut = text[at] == '/' ? at : cut;
	if (!cut)
		return;
	memmove(text + 2, text + cut, strlen(text + cut) + 1);
	text[0] = text[1] = '.';
}

void text_shorten(char *text, size_t length)
{
	text_drop_directories(text, length);

	size_t full = text_length(text);

	if (full <= length)
		return;

	size_t kept = length - 2;
	char *cut = skip_characters(text, kept / 2);
	const char *tail = skip_characters(cut, full - kept);

	memmove(cut + 2, tail, strlen(tail) + 1);
	cut[0] = cut[1] = '.';
}

void text_append_hex(struct buffer *out, struct bytes data)
{
	while (data.size)
		buffer_format(out, "%02x", bytes_u8(&data));
}

bool ends_with(const char *text, const char *suffix)
{
	size_t size = strlen(text), suffix_size = strlen(suffix);

	return size >= suffix_size && !strcmp(text + size - suffix_size, suffix);
}

const char *path_basename(const char *path)
{
	const char *slash = strrchr(path, '/');

	return slash ? slash + 1 : path;
}

const char *path_below(const char *path, const char *directory)
{
	size_t size = strcmp(directory, "/") ? strlen(directory) : 0;

	return !strncmp(path, directory, size) && (!path[size] || path[size] == '/') ? path + size
										     : NULL;
}

bool is_hex_id(const char *text)
{
	return strspn(text, "0123456789abcdef") == 64 && !text[64];
}

size_t text_whole_characters(struct bytes text)
{
	for (size_t back = 1; back <= min_u64(text.size, 3); back++)
		if ((size_t)utf8proc_utf8class[text.data[text.size - back]] > back)
			return text.size - back;
	return text.size;
}

bool starts_with_any(const char *text, const char *const *prefixes)
{
	while (prefixes && *prefixes && !starts_with(text, *prefixes))
		prefixes++;
	return prefixes && *prefixes;
}

bool is_listed(const char *list, const char *word)
{
	for (size_t size; *list; list += size + (list[size] == ',')) {
		size = strcspn(list, ",");
		if (!strncmp(list, word, size) && !word[size])
			return true;
	}
	return false;
}

bool is_word_of(const char *list, const char *text, const char *separators)
{
	auto_free char *word = xstrndup(text, strcspn(text, separators));

	return is_listed(list, word);
}

char *text_trim(char *text)
{
	static const char spaces[] = " \t\r\n";

	text += strspn(text, spaces);
	for (size_t size = strlen(text); size && strchr(spaces, text[size - 1]);)
		text[--size] = '\0';
	return text;
}

size_t count_edits(const char *a, const char *b)
{
	size_t a_size = strlen(a), b_size = strlen(b), allowed = 1 + a_size / 4;
	u8 rows[3][MAX_COMPARED + 1];

	if (a_size > MAX_COMPARED || b_size > MAX_COMPARED || a_size > b_size + allowed ||
	    b_size > a_size + allowed)
		return SIZE_MAX;
	for (size_t i = 0; i <= a_size; i++) {
		u8 *row = rows[i % 3], *above = rows[(i + 2) % 3], *two_above = rows[(i + 1) % 3];

		for (size_t j = 0; j <= b_size; j++) {
			if (!i || !j) {
				row[j] = i + j;
				continue;
			}
			row[j] = above[j - 1] + (tolower((u8)a[i - 1]) != tolower((u8)b[j - 1]));
			row[j] = min_u64(row[j], min_u64(above[j], row[j - 1]) + 1);
			if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
				row[j] = min_u64(row[j], two_above[j - 2] + 1);
		}
	}
	return rows[a_size % 3][b_size] <= allowed ? rows[a_size % 3][b_size] : SIZE_MAX;
}

char *shell_quote(const char *text)
{
	struct buffer quoted = {0};

	if (*text && !text[strspn(text, ALPHANUMERICS "_-+=.,/:@%")])
		return xstrdup(text);
	buffer_text(&quoted, "'");
	for (; *text; text++) {
		if (*text == '\'')
			buffer_text(&quoted, "'\\''");
		else
			buffer_append(&quoted, text, 1);
	}
	buffer_text(&quoted, "'");
	return buffer_string(&quoted);
}
