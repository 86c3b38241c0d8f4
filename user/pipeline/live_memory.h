/*
 * Keeps a live run's memory in bounds. It frees the binaries that no process maps any more, and
 * past the cap unloads those that were used longest ago. They are read again when next needed.
 */
#pragma once

#include "pipeline/live_tasks.h"
#include "process/namer.h"

struct live_memory {
	u64 cap; /* 0 for none */
	struct live_tasks *tasks;
	struct namer *namer;
	struct file_registry *files;
	u64 checked_at, collected_at;
	u64 loads, trimmed_loads; /* the binary set's, at those two times */
};

/* Call it after each batch. `reached` is the time up to which all records have been taken. */
void live_memory_collect(struct live_memory *memory, u64 reached);
/* Call it between stacks. Returns false if the cap is passed although all has been unloaded. */
bool live_memory_enforce(struct live_memory *memory, u64 reached);
