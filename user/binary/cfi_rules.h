/* Turns rows of call frame information into the compact rules that BPF follows. */
#pragma once

#include "binary/cfi.h"
#include "binary/rules.h"

/* Where a register is saved: 0 if it is not, and negative if no rule can express that. */
static inline i64 below_cfa(const struct cfi_register *saved)
{
	if (saved->place == CFI_UNCHANGED || saved->place == CFI_UNDEFINED)
		return 0;
	return saved->place == CFI_AT_OFFSET && saved->offset < 0 && saved->offset > INT32_MIN
		       ? -saved->offset
		       : -1;
}

/* Most rows give one rule; the PLT's gives two for each of its entries. */
void cfi_row_rules(const struct cfi_row *row, rule_visitor *visit, void *context);
