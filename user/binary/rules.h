/* What the producers of unwind rules have in common. */
#pragma once

#include "abi/unwind_rule.h"
#include "base/vec.h"

/* A rule holds until the next one's address, and replaces earlier rules from its own on. */
typedef void rule_visitor(void *context, u64 address, u32 rule);

struct address_range {
	u64 start, end;
};

typedef VEC(struct address_range) range_list;

/* RULE_RICH if the figures do not fit. Both are in bytes. */
static inline u32 rule_if_it_fits(enum rule_kind kind, i64 offset, i64 saves)
{
	if (offset < 0 || offset > RULE_MAX_OFFSET || offset % 8 || saves < 0 ||
	    saves / 8 > RULE_MAX_SAVES || saves % 8)
		return RULE_RICH;
	return rule_make(kind, offset, saves / 8);
}
