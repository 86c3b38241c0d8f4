#include "model/pattern.h"

#include <fnmatch.h>
#include <locale.h>

#include "base/text.h"

static locale_t utf8; /* in which ? is a character, and not a byte */

__attribute__((constructor)) static void load_locale(void)
{
	utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
}

/* Where characters do not match, glibc tries bytes. As bytes, these endings never match. */
static bool matches_characters(struct buffer *pattern, const char *text)
{
	auto_buffer struct buffer valid = {0};

	text_append_valid(&valid, text, strlen(text), SIZE_MAX);
	buffer_text(&valid, " \u00e9");
	buffer_text(pattern, " [\u00e9]");

	locale_t usual = uselocale(utf8);
	bool is_match = !fnmatch(buffer_string(pattern), buffer_string(&valid), 0);

	uselocale(usual);
	return is_match;
}

/* Names hold brackets and backslashes, as operator[] does, so those stand for themselves. */
static bool matches(const char *pattern, const char *end, const char *text)
{
	auto_buffer struct buffer escaped = {0};

	for (const char *at = pattern; at < end; at++) {
		if (*at == '[' || (*at == '\\' && !(at + 1 < end && strchr("*?", at[1]))))
			buffer_text(&escaped, "\\");
		buffer_append(&escaped, at, 1);
	}
	if (utf8 && memchr(pattern, '?', end - pattern))
		return matches_characters(&escaped, text);
	return !fnmatch(buffer_string(&escaped), text, 0);
}

bool pattern_matches(const char *pattern, const char *text)
{
	return matches(pattern, pattern + strlen(pattern), text);
}

const char *pattern_function_part(const char *pattern)
{
	const char *colon = strchr(pattern, ':');

	return colon && colon[1] != ':' ? colon + 1 : pattern;
}

/* "libc" will do for libc.so.6. */
bool pattern_matches_module(const char *pattern, const char *module)
{
	const char *function = pattern_function_part(pattern);

	if (function == pattern)
		return false;

	size_t size = function - 1 - pattern;

	return matches(pattern, pattern + size, module) ||
	       (!strncmp(pattern, module, size) && starts_with(module + size, ".so"));
}

bool pattern_matches_function(const char *pattern, const char *module, const char *name)
{
	return pattern_matches(pattern, name) ||
	       (pattern_matches_module(pattern, module) &&
		pattern_matches(pattern_function_part(pattern), name));
}

bool patterns_match_function(const pattern_list *patterns, const char *module, const char *name)
{
	return vec_find(pattern, patterns, pattern_matches_function(*pattern, module, name));
}
