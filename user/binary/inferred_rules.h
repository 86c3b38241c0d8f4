/*
 * Unwind rules inferred from a function's instructions, to check its unwind data: that of assembly
 * is written by hand, and some is wrong. It is done on demand, as to check all would take too long.
 */
#pragma once

#include "base/map.h"
#include "binary/elf_file.h"
#include "binary/rules.h"

/* Of one file. A zeroed one is empty. */
struct inferred_rules {
	struct map by_function;
	size_t size; /* of the code that they cover */
};

/* The rule that the function's instructions give for an address in it, or RULE_NONE. */
u32 inferred_rule(struct inferred_rules *cache, const struct elf_file *file,
		  struct address_range function, u64 address);
void inferred_rules_deinit(struct inferred_rules *cache);

/* Where the prologue has saved each register by then: how far below the CFA, or 0. */
void find_saved_registers(const struct elf_file *file, u64 function, u64 address,
			  i32 below_cfa[REGISTER_COUNT]);
/* Whether the instruction that ends just before this address can be a call. */
bool follows_call(const struct elf_file *file, u64 address);
