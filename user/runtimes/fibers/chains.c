#include "runtimes/fibers/chains.h"

#include "base/text.h"

/* A template's name can begin with the type of its result. */
static bool is_of_boost(const char *name)
{
	const char *boost = strstr(name, "boost::");

	return (boost && boost < name + strcspn(name, "<(")) || ends_with(name, "_fcontext");
}

static bool is_of_switch(const char *name)
{
	return is_of_boost(name) || ends_with(name, "swapcontext") || ends_with(name, "setcontext");
}

/* Boost calls a fiber's function through std::invoke(). The C library's start has no symbol. */
static bool is_of_start(const struct catalog *catalog, const struct frame *frame)
{
	const char *name = frame_name(catalog, frame), *invoke = strstr(name, "std::");

	return is_of_boost(name) || !strcmp(name, "__start_context") ||
	       starts_with(name, "libc.so.6+") ||
	       (invoke && invoke < name + strcspn(name, "<(") && strstr(name, "invoke"));
}

static u32 own_frames(struct catalog *catalog, u32 stack)
{
	u32 frames[MAX_STACK_DEPTH];
	size_t first = 0, end = catalog_stack_frames(catalog, stack, frames);

	while (end && is_of_switch(frame_name(catalog, catalog_frame(catalog, frames[end - 1]))))
		end--;
	while (first < end && is_of_start(catalog, catalog_frame(catalog, frames[first])))
		first++;
	return chain_of_frames(catalog, frames + first, end - first);
}

static void deinit_chains(void *chains)
{
	map_deinit(chains);
}

u32 fiber_frames(struct hooked_process *process, u32 stack)
{
	static const struct state_type type = {sizeof(struct map), deinit_chains};
	struct map *chains = state_of(&process->states, &type);

	if (!map_get(chains, stack))
		map_put(chains, stack, own_frames(process->namer->catalog, stack) + 1ULL);
	return map_get(chains, stack) - 1;
}

u32 fiber_chain(struct hooked_process *process, const struct probe_hit *hit, u64 id)
{
	struct catalog *catalog = process->namer->catalog;
	u32 chain = fiber_frames(process, hit->stack.stack);

	if (chain)
		return chain;

	/* Its function has not begun yet, or has made the switch by a tail call. */
	struct frame frame = *catalog_frame(catalog, known_location(process, hit, id));

	frame.line = 0;
	return catalog_add_stack(catalog, 0, catalog_add_frame(catalog, frame));
}
