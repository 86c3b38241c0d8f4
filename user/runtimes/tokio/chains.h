/* Makes a task's await chain, and its reason, from what a walk of its future has found. */
#pragma once

#include "binary/future_layouts.h"
#include "features/awaits/hooks.h"
#include "features/coroutines/hooks.h"

#define MAX_FOUND 1024 /* in one task */

/* Zeroed, but for what tokio's types need. */
void tokio_layouts_init(struct future_layouts *layouts);
/* The first step in a task, for the `poll` of its vtable; or 0. */
u32 layout_of_task(struct future_layouts *layouts, struct binary *binary, u64 poll);

/* Gives the frame of the await at a step, or 0. */
typedef u32 await_namer(void *context, u32 step);

/* What saves making the same again. Its IDs are the catalog's. A zeroed one is empty. */
struct chain_cache {
	struct map own_files; /* by string: whether it is the program's own, + 1 */
	struct map reasons;   /* by the kind of leaf */
};

void chain_cache_deinit(struct chain_cache *cache);

struct chain_making {
	struct catalog *catalog;
	struct chain_cache *cache;
	await_namer *name;
	void *context;
	const struct found_future *found;
	size_t count;
	bool is_cut;
	struct await_level *levels; /* NULL, or room for `count` */

	/* The results. The chain is 0 if no async function is suspended. */
	u32 chain, reason;
	size_t level_count;
	bool awaits_tasks;
	size_t last; /* of the first branch: the index of its last async function + 1 */
};

void make_chain(struct chain_making *making);
/* After that, if it awaits tasks: the next of those from `*index` on, or 0. */
u64 next_awaited_task(const struct chain_making *making, size_t *index);
/* For a task whose awaits are not known. It has no line, which would be taken for one's. */
u32 chain_of_location(struct catalog *catalog, u32 location);

/* By where Cargo and rustup keep what they have installed. */
bool is_library_source(const char *file);
