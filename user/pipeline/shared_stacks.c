#include "pipeline/shared_stacks.h"

/* How long after a stack has lost its slot an event that began earlier may still refer to it. */
#define GRACE (250 * NS_PER_MS)
#define LATE_GRACE MAX_EVENT_SPAN

/* Beside a stack's own flags, in the process's map. */
#define IS_IN_USE (1U << 31) /* since the last sweep */
#define IS_USED_LATE (1U << 30)

struct parked_stack {
	u64 id;
	u32 flags, depth;
	u32 frames[]; /* outermost first */
};

static void forget_parked(struct shared_stacks *shared)
{
	for (size_t i = 0; i < PARKED_STACK_SLOTS; i++) {
		free(shared->parked[i]);
		shared->parked[i] = NULL;
	}
	map_deinit(&shared->parked_by_id);
}

void shared_stacks_deinit(struct shared_stacks *shared)
{
	forget_parked(shared);
	free(shared->sent);
}

void shared_stacks_renew(struct shared_stacks *shared, struct live_tasks *tasks,
			 const struct catalog *old)
{
	struct catalog *catalog = &shared->trimmer->results->catalog;

	forget_parked(shared);
	map_for_each_pointer(struct live_process, process, &tasks->processes)
		map_for_each(stack, &process->shared_stacks)
			stack->value =
				pair_key(stack->value >> 32,
					 catalog_copy_stack(catalog, old, (u32)stack->value));
}

struct named_stack trim_named_stack(struct stack_trimmer *trimmer, enum event_kind kind,
				    struct named_stack named, u64 occurrences)
{
	struct event event = {.kind = kind, .stack = named.stack, .flags = named.flags};

	trim_stack(trimmer, &event, occurrences);
	return (struct named_stack){event.stack, event.flags};
}

static void remember(struct live_process *process, u64 id, struct stack_use use,
		     struct named_stack named)
{
	map_put(&process->shared_stacks, id,
		pair_key(named.flags | IS_IN_USE | (use.is_late ? IS_USED_LATE : 0), named.stack));
}

static void park(struct shared_stacks *shared, u64 id, struct named_stack named)
{
	const struct catalog *catalog = &shared->trimmer->results->catalog;
	struct parked_stack **slot = &shared->parked[shared->oldest_parked++ % PARKED_STACK_SLOTS];
	u32 frames[MAX_STACK_DEPTH];
	size_t depth = catalog_stack_frames(catalog, named.stack, frames);

	if (*slot && map_get_pointer(&shared->parked_by_id, (*slot)->id) == *slot)
		map_remove(&shared->parked_by_id, (*slot)->id);
	free(*slot);
	*slot = xmalloc(sizeof(**slot) + depth * sizeof(u32));
	**slot = (struct parked_stack){id, named.flags, depth};
	memcpy((*slot)->frames, frames, depth * sizeof(u32));
	map_put_pointer(&shared->parked_by_id, id, *slot);
}

void shared_stacks_add(struct shared_stacks *shared, struct live_process *process,
		       struct own_stack *own, u64 id, struct stack_use use,
		       struct named_stack named)
{
	if (id & UNIQUE_STACK) {
		*own = (struct own_stack){id,
					  trim_named_stack(shared->trimmer, use.kind, named, 1)};
		return;
	}
	if (!shared->sent)
		shared->sent = xcalloc(SENT_STACK_SLOTS, sizeof(u64));
	shared->sent[id % SENT_STACK_SLOTS] = id;
	shared->added++;
	if (stack_trimmer_is_short(shared->trimmer))
		park(shared, id, named);
	remember(process, id, use, trim_named_stack(shared->trimmer, use.kind, named, 0));
}

bool shared_stacks_find(struct shared_stacks *shared, struct live_process *process,
			const struct own_stack *own, u64 id, struct stack_use use, u64 occurrences,
			struct named_stack *named)
{
	u64 found = map_get(&process->shared_stacks, id);
	u32 flags = found >> 32;

	if (!found) {
		*named = own->named;
		return id == own->id;
	}
	*named = (struct named_stack){(u32)found, flags & ~(IS_IN_USE | IS_USED_LATE)};

	const struct parked_stack *parked = (flags & SAMPLE_END_MASK) == STACK_TRIMMED
						    ? map_get_pointer(&shared->parked_by_id, id)
						    : NULL;

	if (parked) {
		struct catalog *catalog = &shared->trimmer->results->catalog;

		catalog_begin_pending(catalog);
		named->stack = catalog_add_frames(catalog, 0, parked->frames, parked->depth);
		named->flags = parked->flags;
		*named = trim_named_stack(shared->trimmer, use.kind, *named, occurrences);
	}
	if (parked || !(flags & IS_IN_USE))
		remember(process, id, use, *named);
	return true;
}

static void sweep_process(const struct shared_stacks *shared, struct live_process *process,
			  bool sweeps_late)
{
	auto_vec VEC(u64) stale = {0};

	map_for_each(slot, &process->shared_stacks) {
		u32 flags = slot->value >> 32;

		if (flags & IS_USED_LATE && !sweeps_late)
			continue;
		if (flags & IS_IN_USE || shared->sent[slot->key % SENT_STACK_SLOTS] == slot->key)
			slot->value = pair_key(flags & ~IS_IN_USE, (u32)slot->value);
		else
			vec_push(&stale, slot->key);
	}
	vec_for_each(id, &stale)
		map_remove(&process->shared_stacks, *id);
}

void shared_stacks_sweep(struct shared_stacks *shared, struct live_tasks *tasks, u64 now)
{
	bool sweeps_late = now >= shared->swept_late_at + LATE_GRACE;

	if (shared->added < SENT_STACK_SLOTS / 2 || now < shared->swept_at + GRACE)
		return;
	map_for_each(slot, &tasks->processes)
		sweep_process(shared, map_slot_pointer(slot), sweeps_late);
	shared->added = 0;
	shared->swept_at = now;
	if (sweeps_late)
		shared->swept_late_at = now;
}
