#include <string.h>
#include <xxhash.h>

#include "features/awaits/awaits.h"
#include "model/own_code.h"

static bool is_branch_mark(const struct catalog *catalog, u32 frame)
{
	return !strcmp(frame_name(catalog, catalog_frame(catalog, frame)), BRANCH_MARK);
}

/* The stack in which the last branch called the function at which the next one forks. */
static u32 above_fork(const struct catalog *catalog, u32 root, u32 last, u32 fork)
{
	for (; last != root; last = catalog_stack(catalog, last).caller)
		if (innermost_frame_of(catalog, last)->name == catalog_frame(catalog, fork)->name)
			return catalog_stack(catalog, last).caller;
	return root;
}

void list_branches(struct catalog *catalog, u32 caller, u32 chain, struct id_list *branches)
{
	u32 frames[MAX_STACK_DEPTH], stack = caller;
	size_t depth = catalog_stack_frames(catalog, chain, frames);

	for (size_t i = 0; i < depth; i++) {
		if (i + 1 < depth && is_branch_mark(catalog, frames[i])) {
			vec_push(branches, stack);
			stack = above_fork(catalog, caller, stack, frames[i + 1]);
		} else {
			stack = catalog_add_stack(catalog, stack, frames[i]);
		}
	}
	vec_push(branches, stack);
}

u32 first_branch(const struct catalog *catalog, u32 chain)
{
	for (u32 at = chain; at; at = catalog_stack(catalog, at).caller)
		if (is_branch_mark(catalog, catalog_stack(catalog, at).frame))
			chain = catalog_stack(catalog, at).caller;
	return chain;
}

u32 wait_site_in(const struct catalog *catalog, u32 chain)
{
	chain = first_branch(catalog, chain);
	return catalog_stack(catalog, innermost_own(catalog, chain) ?: chain).frame;
}

u64 hash_own_frames(const struct catalog *catalog, u32 stack)
{
	u64 hash = 0;

	for (; (stack = innermost_own(catalog, stack));
	     stack = catalog_stack(catalog, stack).caller) {
		const struct frame *frame = innermost_frame_of(catalog, stack);
		const u32 place[] = {frame->name, frame->file, frame->line};

		hash = XXH3_64bits_withSeed(place, sizeof(place), hash);
	}
	return hash;
}

u32 without_addresses(struct catalog *catalog, u32 stack)
{
	u32 frames[MAX_STACK_DEPTH];
	size_t depth = catalog_stack_frames(catalog, stack, frames);

	for (size_t i = 0; i < depth; i++) {
		struct frame frame = *catalog_frame(catalog, frames[i]);

		frame.address = 0;
		frame.flags &= ~FRAME_INLINED;
		frames[i] = catalog_add_frame(catalog, frame);
	}
	return catalog_add_frames(catalog, 0, frames, depth);
}
