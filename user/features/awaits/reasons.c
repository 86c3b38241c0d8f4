#include "features/awaits/hooks.h"

u32 add_reason(struct catalog *catalog, enum awaited awaited, const char *word)
{
	static const char *const kinds[] = {
		[AWAITS_TIMER] = "timer",     [AWAITS_SOCKET] = "socket",
		[AWAITS_CHANNEL] = "channel", [AWAITS_LOCK] = "lock",
		[AWAITS_EVENT] = "event",     [AWAITS_TASK] = "task",
		[AWAITS_THREAD] = "thread",   [AWAITS_TURN] = "ready",
	};

	if (!awaited || !word)
		return catalog_add_string(catalog, kinds[awaited] ?: word);

	auto_free char *reason = xasprintf("%s (%s)", kinds[awaited], word);

	return catalog_add_string(catalog, reason);
}
