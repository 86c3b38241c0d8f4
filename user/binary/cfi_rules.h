/* Turns rows of call frame information into the compact rules that BPF follows. */
#pragma once

#include "binary/cfi.h"
#include "binary/rules.h"

/* Most rows give one rule; the PLT's gives two for each of its entries. */
void cfi_row_rules(const struct cfi_row *row, rule_visitor *visit, void *context);
