/* For --check: finds memory that was freed twice, or given out while it was in use. */
#include "features/heap/heap.h"

#include "analysis/summary.h"
#include "base/ranges.h"
#include "model/sink.h"

#define MAX_LISTED_FAULTS 20

struct heap_fault {
	struct event event; /* a double free, or an allocation that overlaps */
	u32 other_stack;    /* of the earlier allocation */
};

struct heap_check {
	struct sink sink;
	const struct results *results;
	struct buffer *out;
	struct map processes;
	u64 double_frees, overlaps;
	VEC(struct heap_fault) faults; /* the first of each pair of stacks */
};

struct checked_alloc {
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
	}
	map_destroy(spaces, free);
	free(spaces);
}

static void add_fault(struct heap_check *check, const struct event *event, u32 other_stack)
{
	++*(event->kind == EVENT_FREE ? &check->double_frees : &check->overlaps);
	vec_for_each(fault, &check->faults)
		if (fault->event.stack == event->stack && fault->other_stack == other_stack)
			return;
	if (check->faults.count < MAX_LISTED_FAULTS)
		vec_push(&check->faults, {*event, other_stack});
}

static void check_allocation(struct heap_check *check, const struct event *event)
{
	struct checked_space *space = space_for(check, event);
	struct range range = {event->address, add_saturating(event->address, alloc_size(event))};
	struct checked_alloc *other;

	map_remove(&space->freed, event->address);
	while ((other = ranges_find(&space->live, range.start, range.end))) {
		add_fault(check, event, other->stack);
		ranges_remove(&space->live, &other->range);
	}
	if (range.start < range.end) {
		struct checked_alloc *alloc = NEW(struct checked_alloc);

		*alloc = (struct checked_alloc){range, event->stack};
		ranges_add(&space->live, &alloc->range);
	}
}

static void check_free(struct heap_check *check, const struct event *event)
{
	struct checked_space *space = space_for(check, event);
	struct checked_alloc *alloc =
		ranges_find(&space->live, event->address, add_saturating(event->address, 1));
	u64 freed = map_get(&space->freed, event->address);

	if (free_cause_of(event) == FREED_UNKNOWN && freed)
		add_fault(check, event, freed - 1);
	/* An unseen one is only what the next allocation made us think. */
	if (free_cause_of(event) == FREED_UNKNOWN || free_cause_of(event) == FREED_UNSEEN)
		return;
	if (alloc && alloc->range.start == event->address)
		ranges_remove(&space->live, &alloc->range);
	if (free_cause_of(event) == FREED)
		map_put(&space->freed, event->address, (u64)event->stack + 1);
}

static bool take(struct sink *sink, const struct event *event, struct error *error)
{
	struct heap_check *check = (struct heap_check *)sink;
	u64 key = pair_key(event->source, event->pid);

	if (event->kind == EVENT_HEAP_END ||
	    (event->kind == EVENT_FREE && free_cause_of(event) == FREED_BY_EXEC)) {
		destroy_spaces(map_get_pointer(&check->processes, key));
		map_remove(&check->processes, key);
	} else if (is_alloc_or_free(event) && method_of(event->flags) == METHOD_EXACT &&
		   space_of(event->flags) != SPACE_MAPPING) {
		(event->kind == EVENT_FREE ? check_free : check_allocation)(check, event);
	}
	return true;
}

static void describe_caller(const struct heap_check *check, const char *action, u32 stack)
{
	const struct catalog *catalog = &check->results->catalog;
	const struct frame *frame =
		innermost_frame_of(catalog, allocating_caller(catalog, stack, 0));
	auto_free char *line = xasprintf(frame->file ? "    %s %s at %s:%u" : "    %s %s", action,
					 frame_name(catalog, frame),
					 catalog_string(catalog, frame->file), frame->line);

	add_remark(check->out, "", line);
}

static bool finish(struct sink *sink, struct error *error)
{
	const struct heap_check *check = (struct heap_check *)sink;
	const struct results *results = check->results;
	bool is_uncertain = leaks_are_uncertain(results) || results_miss_frees(results);

	if (!check->faults.count)
		return true;
	buffer_format(check->out, "  %s double free%s, and %s overlapping block%s%s\n",
		      format_count(check->double_frees).text, plural(check->double_frees),
		      format_count(check->overlaps).text, plural(check->overlaps),
		      is_uncertain ? "; events are missing, which can look the same" : "");
	vec_for_each(fault, &check->faults) {
		const struct event *event = &fault->event;
		bool is_free = event->kind == EVENT_FREE;
		u64 time = event->time - min_u64(event->time, results->run.start_time);

		buffer_format(check->out,
			      "  %s of 0x%" PRIx64 " at %.6f s, in thread %u of process %u\n",
			      is_free ? "double free" : "overlap", event->address,
			      (double)time / 1e9, event->tid, event->pid);
		describe_caller(check, is_free ? "freed again in" : "allocated in", event->stack);
		describe_caller(check, is_free ? "allocated in" : "over a block from",
				fault->other_stack);
	}
	return is_uncertain || error_set(error, "the allocations and frees do not pair up");
}

static void destroy(struct sink *sink)
{
	struct heap_check *check = (struct heap_check *)sink;

	map_destroy(&check->processes, destroy_spaces);
	vec_deinit(&check->faults);
	free(check);
}

struct sink *create_heap_checker(const struct results *results, struct buffer *faults)
{
	struct heap_check *check = NEW(struct heap_check);

	*check = (struct heap_check){{take, .finish = finish, .destroy = destroy}, results, faults};
	return &check->sink;
}
