/* Reads a process's memory from the outside, without stopping it or changing anything. */
#pragma once

#include "base/common.h"

#define PAGE_IS_PRESENT (1ULL << 63) /* in an entry of the page map */

struct target_memory {
	int contents, page_map;
};

/* Through any of its threads. If that fails, so does every read. */
void target_memory_init(struct target_memory *memory, u32 tid);
void target_memory_deinit(struct target_memory *memory);

/* The process has exited, or runs another program. */
bool target_memory_is_gone(const struct target_memory *memory);

/* Fails for a page that is not in memory: touching it would bring it in, or wait for the target. */
bool target_memory_read(const struct target_memory *memory, void *to, size_t size, u64 address);
