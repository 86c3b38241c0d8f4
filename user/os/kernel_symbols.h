/* The names of kernel functions, from /proc/kallsyms. */
#pragma once

#include "base/buffer.h"

struct kernel_symbol {
	u64 address;
	u32 name;   /* offsets in `text` */
	u32 module; /* an empty name marks where some code ends */
};

struct kernel_symbols {
	VEC(struct kernel_symbol) sorted;
	struct buffer text;
};

struct kernel_function {
	const char *name;
	const char *module; /* "[kernel]", "[ext4]", "[bpf]" */
};

/* Leaves it empty if the addresses are hidden from us. */
void kernel_symbols_init(struct kernel_symbols *symbols);
/* The same, from the text of /proc/kallsyms and of /proc/modules (or NULL). */
void kernel_symbols_parse(struct kernel_symbols *symbols, FILE *kallsyms, FILE *modules);
void kernel_symbols_deinit(struct kernel_symbols *symbols);
bool kernel_symbols_find(const struct kernel_symbols *symbols, u64 address,
			 struct kernel_function *function);
