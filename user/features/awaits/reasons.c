#include <string.h>

#include "base/text.h"
#include "features/awaits/awaits.h"

#define KINDS "timer,socket,channel,lock,event,task,thread,ready" /* as enum awaited has them */

u32 add_reason(struct catalog *catalog, enum awaited awaited, const char *word)
{
	const char *kind = KINDS;

	if (!awaited)
		return catalog_add_string(catalog, word);
	while (--awaited)
		kind = strchr(kind, ',') + 1;

	auto_free char *reason =
		xasprintf(word ? "%.*s (%s)" : "%.*s", (int)strcspn(kind, ","), kind, word);

	return catalog_add_string(catalog, reason);
}

u32 bare_reason(struct catalog *catalog, u32 reason)
{
	const char *text = catalog_string(catalog, reason), *word = strchr(text, '(');

	return word && is_word_of(KINDS, text, " ")
		       ? catalog_add_text(catalog, word + 1, strlen(word) - 2)
		       : reason;
}
