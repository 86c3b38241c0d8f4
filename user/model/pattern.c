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

bool patterns_match_function(const pattern_list *patterns, const char *module, const char *name)
{
	vec_for_each(pattern, patterns) {
		const char *colon = strchr(*pattern, ':');

		if (pattern_matches(*pattern, name) ||
		    (colon && colon[1] != ':' && matches(*pattern, colon, module) &&
		     pattern_matches(colon + 1, name)))
			return true;
	}
	return false;
}
