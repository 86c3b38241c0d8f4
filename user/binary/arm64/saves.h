#pragma once

#include "binary/rules.h"

/* Distances are down from the CFA, and 0 for a register that is not saved. */
static inline u32 rule_with_saves(enum rule_kind kind, i64 offset, i64 link, i64 bp)
{
	i64 both = bp ? SAVES_BP_TOO : 0, from_base = offset - link;

	if (link < 0 || link % 8 || (bp && (!link || bp != link + 8)))
		return RULE_RICH;
	if (link / 8 <= SAVES_SLOT)
		return rule_if_it_fits(kind, offset, (both | link / 8) * 8);
	return from_base >= 0 && from_base / 8 <= SAVES_SLOT
		       ? rule_if_it_fits(kind, offset, (both | SAVES_FROM_BASE | from_base / 8) * 8)
		       : RULE_RICH;
}
