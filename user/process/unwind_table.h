/*
 * All that is known about unwinding one file: the table that abi/unwind_table.h describes, where
 * its functions begin, and the call frame information behind the rules that are too rich for it.
 *
 * Rules come from the toolchain's table, .eh_frame and .debug_frame. What none of them covers is
 * worked out from the instructions.
 */
#pragma once

#include "binary/cfi.h"
#include "binary/inferred_rules.h"
#include "binary/symbols.h"
#include "binary/toolchain.h"

#define MAX_CODE_SIZE (1024 * MIB)

struct unwind_table {
	struct address_range code; /* whole pages; empty if there is no table */
	u64 *words;
	size_t word_count;
	bool words_are_borrowed;
	range_list functions; /* sorted */
	struct cfi eh_frame, debug_frame;
	struct inferred_rules inferred_rules;
};

/* `functions` may be NULL. `file` must outlive the table. */
void unwind_table_init(struct unwind_table *table, const struct elf_file *file,
		       const struct toolchain *toolchain, const struct function_table *functions,
		       const struct symbols *symbols);
void unwind_table_deinit(struct unwind_table *table);

u32 unwind_table_rule(const struct unwind_table *table, u64 address);
bool unwind_table_row(const struct unwind_table *table, u64 address, struct cfi_row *row);
/* What the instructions say where there is call frame information too; else RULE_NONE. */
u32 unwind_table_inferred_rule(struct unwind_table *table, const struct elf_file *file,
			       u64 address);
/* Moves the words to memory that BPF reads too, and that outlives the table. */
void unwind_table_move(struct unwind_table *table, u64 *destination);
