/* Applies a row of call frame information in full: every register, and any expression. */
#pragma once

#include "abi/stack_end.h"
#include "binary/cfi.h"

struct register_set {
	u64 values[REGISTER_COUNT];
	u64 known; /* a bit for each */
};

struct memory_reader {
	bool (*read)(void *context, u64 address, u64 *value);
	void *context;
};

static inline void register_set_put(struct register_set *set, enum machine_register number,
				    u64 value)
{
	set->values[number] = value;
	set->known |= 1ULL << number;
}

/* Turns a frame's registers into its caller's and returns STACK_END_UNKNOWN, or says why not. */
enum stack_end cfi_step(const struct cfi_row *row, struct register_set *registers,
			struct memory_reader memory);
