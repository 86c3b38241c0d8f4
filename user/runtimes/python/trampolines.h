/*
 * With -X perf, CPython calls each function through a copy of one trampoline, which may keep
 * no frame pointer. An arena of them is given an ELF file of our making, and so an unwind table.
 */
#pragma once

#include "process/unwinder.h"

#define TRAMPOLINE_ARENA_SIZE (64 * KIB)

/* NULL unless such an arena begins at the address. */
const struct mapped_file *find_trampoline_arena(struct file_registry *registry, u32 tid,
						u64 address);
