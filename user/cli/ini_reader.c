#include "cli/ini_reader.h"

#include <ctype.h>

#include "base/text.h"

#define NO_BREAK_SPACE "\xc2\xa0"

static const char *const quotes[][2] = {{"\"", "\""}, {"'", "'"}, {"“", "”"}, {"‘", "’"}};

static bool is_comment_or_end(const char *text)
{
	return strchr("#;", text[strspn(text, " \t")]);
}

static void cut_comment(char *text)
{
	for (char *at = text; *at; at++) {
		if (strchr("#;", *at) && (at == text || isblank((u8)at[-1]))) {
			*at = '\0';
			return;
		}
	}
}

/* Returns NULL unless one pair of quotes holds the whole value. */
static char *unquote(char *value, bool *is_open)
{
	for (size_t i = 0; i < ARRAY_SIZE(quotes); i++) {
		if (!starts_with(value, quotes[i][0]))
			continue;

		char *start = value + strlen(quotes[i][0]), *end = strstr(start, quotes[i][1]);

		*is_open = !end;
		if (!end || !is_comment_or_end(end + strlen(quotes[i][1])))
			return NULL;
		*end = '\0';
		return start;
	}
	return NULL;
}

static bool read_line(char *text, unsigned number, ini_visitor *visit, void *context,
		      struct error *error)
{
	for (char *at; (at = strstr(text, NO_BREAK_SPACE));)
		at[0] = at[1] = ' ';
	text = text_trim(text);
	if (is_comment_or_end(text))
		return true;
	if (*text == '[')
		return (strchr(text, ']') && is_comment_or_end(strchr(text, ']') + 1)) ||
		       error_set(error, "a heading such as [daemon] stands alone on its line");

	char *key = text + strspn(text, "-"), *end = key;

	for (; isalnum((u8)*end) || *end == '-' || *end == '_'; end++)
		*end = (char)(*end == '_' ? '-' : tolower((u8)*end));
	if (end == key || !strchr(" \t=:", *end))
		return error_set(error, "expected NAME = VALUE, not '%.60s'", text);

	char *rest = end + strspn(end, " \t");
	bool has_sign = *rest == '=' || *rest == ':', is_open = false;
	bool has_value = has_sign || !is_comment_or_end(rest);
	char *as_typed = text_trim(rest + has_sign), *quoted = unquote(as_typed, &is_open);
	auto_free char *plain = xstrdup(as_typed);

	if (is_open)
		return error_set(error, "a quote is not closed");
	*end = '\0';
	cut_comment(plain);
	return visit(context,
		     &(struct ini_line){number, key, has_value ? quoted ?: text_trim(plain) : NULL,
					quoted ?: as_typed},
		     error);
}

bool read_ini(char *text, ini_visitor *visit, void *context, struct error *error)
{
	for (unsigned number = 1, count; text; number += count) {
		char *line = text, *end;

		/* A backslash at the end of a line joins the next to it. */
		for (count = 1; (end = strchr(text, '\n')) && end > text && end[-1] == '\\';
		     count++) {
			end[-1] = end[0] = ' ';
			text = end + 1;
		}
		strsep(&text, "\n");
		if (!read_line(line, number, visit, context, error))
			return error_prefix(error, "line %u", number);
	}
	return true;
}
