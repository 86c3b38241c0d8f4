#include "features/waits/waits.h"

#include "analysis/results.h"
#include "features/cpu/cpu.h"
#include "model/language.h"

#define WAIT_RESOLUTION 10000 /* ns: about what recording a wait adds to it */

static void prolong_block(struct waits *waits, u32 index, u32 stack, u64 ns)
{
	struct blocked_thread *open = map_get_or_new(&waits->threads, index, struct blocked_thread);

	open->stack = stack;
	add_to(&open->ns, ns);
}

/* All of a block goes to its waker, who is known only at its end. */
static void end_block(struct waits *waits, u32 index, u32 waker)
{
	struct blocked_thread *open = map_get_or_new(&waits->threads, index, struct blocked_thread);

	if (open->ns)
		profile_add(&waits->woken,
			    (struct profile_entry){index, waker, open->stack, {0, open->ns}});
	open->ns = 0;
	open->first_waker = open->first_waker ?: waker + 1;
}

static void take(void *state, struct results *results, const struct event *wait)
{
	struct waits *waits = state;
	u32 thread = tasks_thread_of(&results->tasks, wait);
	struct profile_entry entry = profile_entry_of(wait, thread);
	enum stack_end end = sample_stack_end(wait);

	add_to(&waits->stack_ends[end], wait->value);
	waits->without_callers += stack_lacks_callers(end);
	if (wait->flags & WAIT_IS_SCALED)
		waits->largest_scaled = max_u64(waits->largest_scaled, wait->value);
	profile_add(&waits->by_kind[wait_kind_of(wait)], entry);
	if (wait_kind_of(wait) != WAIT_BLOCKED)
		return;
	if (wait->flags & WAIT_GOES_ON) {
		prolong_block(waits, thread, wait->stack, wait->value);
		return;
	}
	end_block(waits, thread, wait->text);
	entry.labels = wait->text;
	profile_add(&waits->woken, entry);
}

static void append(void *state, const struct catalog *catalog, const void *later_state)
{
	struct waits *waits = state;
	const struct waits *later = later_state;

	for (enum wait_kind kind = 0; kind < WAIT_KIND_LIMIT; kind++)
		profile_add_all(&waits->by_kind[kind], &later->by_kind[kind]);
	profile_add_all(&waits->woken, &later->woken);
	map_for_each(slot, &later->threads) {
		const struct blocked_thread *open = map_slot_pointer(slot);

		if (open->first_waker)
			end_block(waits, slot->key, open->first_waker - 1);
		if (open->ns)
			prolong_block(waits, slot->key, open->stack, open->ns);
	}
}

static void deinit(void *state)
{
	struct waits *waits = state;

	for (enum wait_kind kind = 0; kind < WAIT_KIND_LIMIT; kind++)
		profile_deinit(&waits->by_kind[kind]);
	profile_deinit(&waits->woken);
	map_destroy(&waits->threads, free);
}

static bool is_empty(const void *waits)
{
	return !waits_total(waits);
}

static void scale(void *state, double factor)
{
	struct waits *waits = state;

	profile_scale(&waits->woken, factor);
	for (enum wait_kind kind = 0; kind < WAIT_KIND_LIMIT; kind++)
		profile_scale(&waits->by_kind[kind], factor);
	for (enum stack_end end = 0; end < STACK_END_LIMIT; end++)
		scale_up(&waits->stack_ends[end], factor);
}

static void footprint(const void *state, struct footprint *sum)
{
	const struct waits *waits = state;
	size_t count = waits->woken.entries.count;

	for (enum wait_kind kind = 0; kind < WAIT_KIND_LIMIT; kind++)
		count += waits->by_kind[kind].entries.count;
	sum->bytes += count * ENTRY_COST;
	sum->entries += count;
}

static u64 cost(const void *state, struct results *results, const struct event *wait)
{
	const struct waits *waits = state;
	struct profile_entry entry = profile_entry_of(wait, tasks_thread_of(&results->tasks, wait));
	u64 bytes = profile_has(&waits->by_kind[wait_kind_of(wait)], entry) ? 0 : ENTRY_COST;
	bool is_woken = wait_kind_of(wait) == WAIT_BLOCKED && !(wait->flags & WAIT_GOES_ON);

	entry.labels = wait->text;
	return bytes + (is_woken && !profile_has(&waits->woken, entry) ? ENTRY_COST : 0);
}

/* The stack of the function that a wait is listed under, or else of the outermost. */
static u32 charged_stack(const struct catalog *catalog, const struct event *wait)
{
	u32 stack = wait->stack;

	for (; catalog_stack(catalog, stack).caller; stack = catalog_stack(catalog, stack).caller) {
		const struct frame *frame = innermost_frame_of(catalog, stack);

		if (!(frame->flags & FRAME_KERNEL) && !is_in_c_library(catalog, frame))
			break;
	}
	return interpreted_caller(catalog, stack);
}

static u64 occurrences(const struct event *wait)
{
	return occurrences_of_wait(wait->value);
}

static bool weigh_blocked(struct results *results, const struct event *event,
			  struct profile_entry *entry)
{
	return event->kind == EVENT_WAIT && wait_kind_of(event) == WAIT_BLOCKED &&
	       results_entry_of(results, event, entry);
}

static const struct profile *blocked_profile(const struct results *results)
{
	return &waits_of(results)->by_kind[WAIT_BLOCKED];
}

static const char *missing_waits(const struct results *results)
{
	return run_has(&results->run, &waits_feature) ? NULL : "made with --off-cpu";
}

/* Waits are measured, so only those that were scaled carry noise. */
static double wait_resolution(const struct results *results)
{
	return (double)max_u64(waits_of(results)->largest_scaled, WAIT_RESOLUTION);
}

static const char *estimate(const struct results *results)
{
	return waits_of(results)->largest_scaled ? "short waits are estimates" : NULL;
}

/* A wait's stack ends in a frame that names its kind. */
static bool weigh_wall(struct results *results, const struct event *event,
		       struct profile_entry *entry)
{
	if (event->kind != EVENT_WAIT)
		return cpu_weight.weigh(results, event, entry);
	results_entry_of(results, event, entry);
	entry->stack = catalog_add_mark(&results->catalog, event->stack,
					wait_kind_names[wait_kind_of(event)].meaning);
	return true;
}

static const char *missing_wall(const struct results *results)
{
	return missing_waits(results) ?: cpu_weight.missing(results);
}

static double wall_resolution(const struct results *results)
{
	u32 frequency = results->run.frequency_hz;

	return (double)max_u64(waits_of(results)->largest_scaled,
			       frequency ? NS_PER_SECOND / frequency : WAIT_RESOLUTION);
}

const struct weight_type waits_weights[] = {
	[WEIGHT_OFF_CPU] = {"off_cpu", "Time blocked", "blocked", "ns", format_duration,
			    &waits_feature, .is_time = true, .weigh = weigh_blocked,
			    .profile = blocked_profile, .missing = missing_waits,
			    .resolution = wait_resolution, .estimate = estimate,
			    .pushed_as = "off_cpu"},
	[WEIGHT_WALL] = {"wall", "Wall time", "of wall time", "ns", format_duration, &waits_feature,
			 &cpu_feature, .is_time = true, .weigh = weigh_wall,
			 .missing = missing_wall, .resolution = wall_resolution,
			 .estimate = estimate},
};

const struct analyzer waits_analyzer = {
	sizeof(struct waits),
	KIND_BIT(EVENT_WAIT),
	take,
	.deinit = deinit,
	.is_empty = is_empty,
	.append = append,
	.scale = scale,
	.weights = (const struct weight_type *const[]){&waits_weights[WEIGHT_OFF_CPU],
						       &waits_weights[WEIGHT_WALL], NULL},
	.footprint = footprint,
	.cost = cost,
	.charged_stack = charged_stack,
	.occurrences = occurrences,
};
