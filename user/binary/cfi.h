/*
 * DWARF call frame information, from .eh_frame or .debug_frame.
 *
 * libdw answers one address at a time, and replays the function's whole program for each. A table
 * needs every row, which one pass over each program gives. The tests compare the two.
 */
#pragma once

#include "abi/records.h"
#include "binary/elf_file.h"
#include "binary/rules.h"

/* Where the caller's value of a register is: DWARF's register rules. */
enum cfi_place {
	CFI_UNCHANGED,
	CFI_UNDEFINED,
	CFI_AT_OFFSET, /* from the CFA */
	CFI_IS_OFFSET,
	CFI_IN_REGISTER,
	CFI_AT_EXPRESSION,
	CFI_IS_EXPRESSION,
};

struct cfi_register {
	enum cfi_place place;
	u32 expression_size;
	union {
		i64 offset;
		u64 number;
		const u8 *expression;
	};
};

struct cfi_row {
	u64 start, end;
	bool is_signal_frame;
	u64 cfa_register;
	i64 cfa_offset;
	struct bytes cfa_expression; /* if not empty, used instead of the two above */
	struct cfi_register registers[REGISTER_COUNT];
};

struct cfi_function {
	u64 start;
	u32 size;
	u32 offset; /* of its entry in the section */
};

struct cfi {
	struct bytes section;
	u64 address; /* of the section */
	bool is_eh_frame;
	VEC(struct cfi_function) functions; /* sorted */
	struct buffer storage;
};

/* These skip what is malformed. */
void cfi_init_eh_frame(struct cfi *cfi, const struct elf_file *file);
void cfi_init_debug_frame(struct cfi *cfi, const struct elf_file *file);
void cfi_deinit(struct cfi *cfi);

typedef void cfi_row_visitor(void *context, const struct cfi_row *row);
/* Visits the rows in order. Returns their end, which is early if the function is malformed. */
u64 cfi_visit_rows(const struct cfi *cfi, const struct cfi_function *function,
		   cfi_row_visitor *visit, void *context);
bool cfi_find_row(const struct cfi *cfi, u64 address, struct cfi_row *row);

static inline struct bytes cfi_expression_of(const struct cfi_register *saved)
{
	return bytes_of(saved->expression, saved->expression_size);
}

/* Where a register is saved: 0 if it is not, and negative if no rule can express that. */
static inline i64 below_cfa(const struct cfi_register *saved)
{
	if (saved->place == CFI_UNCHANGED || saved->place == CFI_UNDEFINED)
		return 0;
	return saved->place == CFI_AT_OFFSET && saved->offset < 0 && saved->offset > INT32_MIN
		       ? -saved->offset
		       : -1;
}

/* Turns a row into the compact rules that BPF follows: one, or two for each entry of the PLT. */
void cfi_row_rules(const struct cfi_row *row, rule_visitor *visit, void *context);
