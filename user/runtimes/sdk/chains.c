#include "runtimes/sdk/chains.h"

#include "base/text.h"

/* Of a process. */
struct marked_stacks {
	/* By ID: the stack at which the scheduler ran it, and that of its last pause. */
	struct map by_id;
	struct map own_parts; /* by the stacks of a run's two ends */
};

static void deinit_stacks(void *state)
{
	struct marked_stacks *stacks = state;

	map_deinit(&stacks->by_id);
	map_deinit(&stacks->own_parts);
}

static struct marked_stacks *stacks_of(struct hooked_process *process)
{
	static const struct state_type type = {sizeof(struct marked_stacks), deinit_stacks};

	return state_of(&process->states, &type);
}

static u32 without_macro(const struct catalog *catalog, u32 stack)
{
	while (stack &&
	       starts_with(frame_name(catalog, innermost_frame_of(catalog, stack)), "profbpf_"))
		stack = catalog_stack(catalog, stack).caller;
	return stack;
}

static bool is_same_call(const struct catalog *catalog, u32 a, u32 b)
{
	while (innermost_frame_of(catalog, a)->flags & FRAME_INLINED)
		a = catalog_stack(catalog, a).caller;
	while (innermost_frame_of(catalog, b)->flags & FRAME_INLINED)
		b = catalog_stack(catalog, b).caller;
	return catalog_stack(catalog, a).caller == catalog_stack(catalog, b).caller &&
	       innermost_frame_of(catalog, a)->name == innermost_frame_of(catalog, b)->name;
}

void note_marked_run(struct hooked_process *process, const struct probe_hit *hit, u64 id)
{
	struct map *by_id = &stacks_of(process)->by_id;
	u32 paused_at = (u32)map_get(by_id, id);

	/* One with a stack of its own can go on in the call in which it paused. */
	if (hit->stack.stack && known_location(process, hit, id) &&
	    !(paused_at && is_same_call(process->namer->catalog, paused_at, hit->stack.stack)))
		map_put(by_id, id, pair_key(hit->stack.stack, 0));
}

/* The frames of one function differ by their addresses, even where those are in what it inlines. */
static bool is_same_place(const struct catalog *catalog, u32 a, u32 b)
{
	const struct frame *one = catalog_frame(catalog, a), *other = catalog_frame(catalog, b);

	return a == b || (one->line && one->line == other->line && one->name == other->name);
}

static u32 own_part(struct catalog *catalog, u32 began_at, u32 paused_at)
{
	u32 outer[MAX_STACK_DEPTH], frames[MAX_STACK_DEPTH];
	size_t shared = 0, outer_count = catalog_stack_frames(catalog, began_at, outer);
	size_t count = catalog_stack_frames(catalog, without_macro(catalog, paused_at), frames);

	while (shared + 1 < count && shared < outer_count &&
	       is_same_place(catalog, outer[shared], frames[shared]))
		shared++;
	return chain_of_frames(catalog, frames + shared, count - shared);
}

u32 marked_chain(struct hooked_process *process, const struct probe_hit *hit, u64 id)
{
	struct catalog *catalog = process->namer->catalog;
	struct marked_stacks *stacks = stacks_of(process);
	struct frame name = *catalog_frame(catalog, known_location(process, hit, id));
	u32 began_at = map_get(&stacks->by_id, id) >> 32, frames[MAX_STACK_DEPTH];
	u64 ends = pair_key(began_at, hit->stack.stack);

	if (!name.name || !without_macro(catalog, hit->stack.stack))
		return 0;
	map_put(&stacks->by_id, id, ends);
	if (!map_get(&stacks->own_parts, ends))
		map_put(&stacks->own_parts, ends, own_part(catalog, began_at, hit->stack.stack));

	size_t count = catalog_stack_frames(catalog, map_get(&stacks->own_parts, ends), frames);

	/* Its location is where it was created, and no await. */
	name.file = name.line = 0;
	return catalog_add_frames(catalog,
				  catalog_add_stack(catalog, 0, catalog_add_frame(catalog, name)),
				  frames, count);
}

void forget_marked(struct hooked_process *process, u64 id)
{
	map_remove(&stacks_of(process)->by_id, id);
}

u32 frame_of_mark(struct hooked_process *process, const struct probe_hit *hit)
{
	struct catalog *catalog = process->namer->catalog;
	u64 key = (uintptr_t)hit->site | 1ULL << 63;
	u32 frame = map_get(&process->frames, key);

	if (frame)
		return frame;

	u32 stack = namer_push_user(process->namer, 0, process->space,
				    hit->site->address + load_bias(hit));

	frame = catalog_stack(catalog, without_macro(catalog, stack)).frame;
	if (frame)
		map_put(&process->frames, key, frame);
	return frame;
}
