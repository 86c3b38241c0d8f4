#include "features/heap/check.h"

#include "base/alloc.h"
#include "base/ranges.h"

struct checked_block {
	struct range range;
	u32 stack;
};

/* The heap, or one pool. */
struct checked_space {
	struct ranges live;
	struct map freed; /* by address, to the stack + 1 */
};

static struct checked_space *space_for(struct heap_check *check, const struct event *event)
{
	u64 process_key = pair_key(event->source, event->pid);
	u64 key = pair_key(space_of(event->flags),
			   space_of(event->flags) == SPACE_POOL ? event->text : 0);
	struct map *spaces = map_get_or_new(&check->processes, process_key, struct map);

	return map_get_or_new(spaces, key, struct checked_space);
}

static void destroy_spaces(struct map *spaces)
{
	if (!spaces)
		return;
	map_for_each_pointer(struct checked_space, space, spaces) {
		ranges_deinit(&space->live);
		map_deinit(&space->freed);
		free(space);
	}
	map_deinit(spaces);
	free(spaces);
}

static void add_fault(struct heap_check *check, const struct event *event, u32 other_stack)
{
	bool is_free = event->kind == EVENT_FREE;

	++*(is_free ? &check->double_frees : &check->overlaps);
	vec_for_each(fault, &check->faults)
		if (fault->stack == event->stack && fault->other_stack == other_stack)
			return;
	if (check->faults.count < MAX_LISTED_FAULTS)
		vec_push(&check->faults, {is_free, event->time, event->address, event->pid,
					  event->tid, event->stack, other_stack});
}

static void check_allocation(struct heap_check *check, struct checked_space *space,
			     const struct event *event)
{
	struct range range = {event->address, add_saturating(event->address, block_size(event))};
	struct checked_block *other;

	map_remove(&space->freed, event->address);
	while ((other = ranges_find(&space->live, range.start, range.end))) {
		add_fault(check, event, other->stack);
		ranges_remove(&space->live, &other->range);
	}
	if (range.start < range.end) {
		struct checked_block *block = NEW(struct checked_block);

		*block = (struct checked_block){range, event->stack};
		ranges_add(&space->live, &block->range);
	}
}

static void check_free(struct heap_check *check, struct checked_space *space,
		       const struct event *event)
{
	struct checked_block *block =
		ranges_find(&space->live, event->address, add_saturating(event->address, 1));
	u64 freed = map_get(&space->freed, event->address);

	if (free_cause_of(event) == FREED_UNKNOWN && freed)
		add_fault(check, event, freed - 1);
	/* An unseen one is only what the next allocation made us think. */
	if (free_cause_of(event) == FREED_UNKNOWN || free_cause_of(event) == FREED_UNSEEN)
		return;
	if (block && block->range.start == event->address)
		ranges_remove(&space->live, &block->range);
	if (free_cause_of(event) == FREED)
		map_put(&space->freed, event->address, (u64)event->stack + 1);
}

void heap_check_take(struct heap_check *check, const struct event *event)
{
	u64 key = pair_key(event->source, event->pid);

	if (event->kind == EVENT_HEAP_END ||
	    (event->kind == EVENT_FREE && free_cause_of(event) == FREED_BY_EXEC)) {
		destroy_spaces(map_get_pointer(&check->processes, key));
		map_remove(&check->processes, key);
	} else if (!event_is_of_block(event) || method_of(event->flags) != METHOD_EXACT ||
		   space_of(event->flags) == SPACE_MAPPING) {
		return;
	} else if (event->kind == EVENT_ALLOCATION) {
		check_allocation(check, space_for(check, event), event);
	} else {
		check_free(check, space_for(check, event), event);
	}
}

void heap_check_deinit(struct heap_check *check)
{
	map_destroy(&check->processes, destroy_spaces);
	vec_deinit(&check->faults);
}
