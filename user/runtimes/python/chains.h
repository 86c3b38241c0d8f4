/* Names the words of abi/python/tasks.h, whether BPF or user space has read them. */
#pragma once

#include "features/awaits/hooks.h"
#include "features/coroutines/hooks.h"
#include "runtimes/python/code_objects.h"
#include "runtimes/python/objects.h"

struct python_naming {
	struct python_codes *codes;
	struct namer *namer;
	struct python_file interpreter;
	u32 minor;
	struct map *reasons; /* remembers them, by keys that have bit 61 */
};

struct python_chain {
	u32 stack, reason;
	size_t count; /* 0 if it has not run yet */
	struct await_level levels[MAX_CHAIN_DEPTH];
};

/* False if the code of some level is unknown. With `is_cut`, inner levels are missing. */
bool name_python_chain(const struct python_naming *naming, struct bytes words, bool is_cut,
		       struct python_chain *chain);
/* Of the frames that have made a task, innermost first: the one to show. 0 if none is known. */
u32 choose_python_spawner(const struct catalog *catalog, const u32 *frames, size_t count);

enum python_package { NO_PACKAGE, OF_ASYNCIO, OF_UVLOOP, OF_ANYIO, OF_TRIO };

/* Which of those a frame is in, be it native. */
enum python_package python_package_of(const struct catalog *catalog, const struct frame *frame);
/* See running_stack in struct task_reader. */
u32 python_task_stack(struct namer *namer, u32 stack);
