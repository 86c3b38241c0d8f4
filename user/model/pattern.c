#include "model/pattern.h"

#include <string.h>

static const char *after_character(const char *text)
{
	for (text++; (*text & 0xc0) == 0x80; text++)
		;
	return text;
}

/* Only the latest star ever needs to take more, so there is no recursion to blow up. */
static bool matches(const char *pattern, const char *end, const char *text)
{
	const char *after_star = NULL, *star_reach = NULL;

	while (*text) {
		if (pattern < end && *pattern == '*') {
			after_star = ++pattern;
			star_reach = text;
		} else if (pattern < end && (*pattern == '?' || *pattern == *text)) {
			text = *pattern++ == '?' ? after_character(text) : text + 1;
		} else if (after_star) {
			pattern = after_star;
			text = star_reach = after_character(star_reach);
		} else {
			return false;
		}
	}
	while (pattern < end && *pattern == '*')
		pattern++;
	return pattern == end;
}

bool pattern_matches(const char *pattern, const char *text)
{
	return matches(pattern, pattern + strlen(pattern), text);
}

/* "libc" will do for libc.so.6. */
static bool matches_module(const char *pattern, const char *end, const char *module)
{
	size_t size = end - pattern;

	return matches(pattern, end, module) ||
	       (!strncmp(pattern, module, size) && !strncmp(module + size, ".so", 3));
}

const char *pattern_function_part(const char *pattern)
{
	const char *colon = strchr(pattern, ':');

	return colon && colon[1] != ':' ? colon + 1 : pattern;
}

bool pattern_matches_module(const char *pattern, const char *module)
{
	const char *function = pattern_function_part(pattern);

	return function != pattern && matches_module(pattern, function - 1, module);
}

bool pattern_matches_function(const char *pattern, const char *module, const char *name)
{
	return pattern_matches(pattern, name) ||
	       (pattern_matches_module(pattern, module) &&
		pattern_matches(pattern_function_part(pattern), name));
}

bool patterns_match_function(const pattern_list *patterns, const char *module, const char *name)
{
	vec_for_each(pattern, patterns)
		if (pattern_matches_function(*pattern, module, name))
			return true;
	return false;
}
