/* A function's parameters and results: their types and, if certain, places at entry and return. */
#pragma once

#include "abi/probes.h"
#include "binary/value_type.h"

struct typed_value {
	char *name; /* NULL if it has none */
	struct value_type type;
	/* rsp is as at the first instruction. OPERAND_NONE if unknown, or in a vector register. */
	struct operand place;
	struct operand size_place; /* of a sized string */
};

typedef VEC(struct typed_value) value_list;

struct signature {
	value_list parameters, results;
	bool has_more; /* it is variadic, or has more than a probe can read */
};

/*
 * Without DWARF, which may be NULL, it lists the registers that arguments would be in. A clone is a
 * copy that the compiler was free to give other parameters.
 */
void signature_init(struct signature *signature, struct dwarf_info *dwarf, u64 entry,
		    const struct toolchain *toolchain, bool is_clone);
void signature_deinit(struct signature *signature);
