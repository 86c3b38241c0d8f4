#pragma once

#include "binary/rules.h"

/* For kinds whose saves have two halves. `upper` is a register or in words; the rest are bytes. */
static inline u32 aligned_frame_rule(enum rule_kind kind, i64 offset, i64 upper, i64 bp)
{
	if (upper < 0 || upper > HALF_SAVES_MAX || bp < 0 || bp / 8 > BP_IS_LOST)
		return RULE_RICH;
	return rule_if_it_fits(kind, offset, (upper << HALF_SAVES_BITS) * 8 + bp);
}

static inline u32 slot_rule(enum rule_kind kind, i64 offset, i64 added, i64 bp)
{
	return added % 8 ? RULE_RICH : aligned_frame_rule(kind, offset, added / 8, bp);
}
