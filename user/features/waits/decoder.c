#include "features/waits/decoder.h"

/* One record, on its way to becoming events. */
struct conversion {
	const struct wait_record *record;
	struct event event;
	wait_visitor *visit;
	void *context;
};

void live_waits_deinit(struct live_waits *waits)
{
	map_deinit(&waits->waker_contexts);
}

void live_waits_add_stack(struct live_waits *waits, struct live_process *process,
			  struct live_thread *thread, u64 id, struct named_stack stack)
{
	if (id & UNIQUE_STACK) {
		thread->waiting.stack_id = id;
		thread->waiting.stack =
			trim_named_stack(waits->stacks->trimmer, EVENT_WAIT, stack, 1);
	} else {
		shared_stacks_add(waits->stacks, process, id, EVENT_WAIT, stack);
	}
}

void live_waits_add_waker(struct live_waits *waits, const struct sample_record *stack)
{
	enum kernel_context context = kernel_context_of(waits->namer, kernel_stack_of(stack));

	if (context)
		map_put(&waits->waker_contexts, stack->id, context);
}

static struct named_stack find_stack(struct live_waits *waits, struct live_process *process,
				     const struct live_thread *thread, u64 id, u64 ns)
{
	struct named_stack named;

	if (id == NEW_THREAD_STACK)
		return (struct named_stack){
			catalog_add_mark(waits->namer->catalog, 0, "[new thread]"), STACK_COMPLETE};
	if (shared_stacks_find(waits->stacks, process, id, sightings_of_wait(ns), &named))
		return named;
	if (id == thread->waiting.stack_id)
		return thread->waiting.stack;
	return name_lost_stack(waits->namer,
			       id == FIRST_STACK ? STACK_WOKE_EARLY : waits->stacks->why_missing);
}

/* An interrupt borrows whichever thread is on the CPU, and that thread has woken nobody. */
static u32 name_waker(const struct live_waits *waits, const struct waker *waker)
{
	enum kernel_context context = map_get(&waits->waker_contexts, waker->stack);
	struct catalog *catalog = waits->namer->catalog;
	char name[COMM_SIZE + sizeof(" (4294967295)")];

	if (context != CONTEXT_TASK)
		return catalog_add_string(catalog, kernel_context_name(context));
	/* It has no ID if it is outside our PID namespace. */
	snprintf(name, sizeof(name), waker->tid ? "%.15s (%u)" : "%.15s", waker->name,
		 (u32)waker->tid);
	return catalog_add_string(catalog, name);
}

static void visit_part(const struct conversion *conversion, enum wait_kind kind, u64 from, u64 to)
{
	const struct wait_record *record = conversion->record;
	u64 whole = record->header.time - record->since;

	while (from < to) {
		struct event event = conversion->event;

		event.value = min_u64(to - from, MAX_EVENT_SPAN);
		event.time = from += event.value;
		event.flags |= kind << WAIT_KIND_SHIFT;
		if (record->goes_on || event.time < record->header.time) {
			event.flags |= WAIT_GOES_ON;
			event.text = 0;
		}
		/* It was kept with a chance of its length in the threshold. */
		if (whole < record->threshold_ns) {
			event.flags |= WAIT_IS_SCALED;
			event.count = (record->threshold_ns + whole / 2) / whole;
			event.value = event.value * record->threshold_ns / whole;
		}
		conversion->visit(conversion->context, record, &event);
	}
}

void live_waits_take(struct live_waits *waits, struct live_process *process,
		     struct live_thread *thread, const struct wait_record *record,
		     wait_visitor *visit, void *context)
{
	struct thread_waiting *seen = &thread->waiting;
	bool is_same = record->since == seen->since && record->phase == seen->phase;
	u64 end = record->header.time, from = max_u64(record->since, seen->counted_until);

	/* A sweep can find a wait that is just being reported as over. */
	if ((is_same && !seen->goes_on) || from >= end)
		return;

	struct named_stack stack = find_stack(waits, process, thread, record->stack, end - from);
	struct conversion conversion = {
		record,
		{.kind = EVENT_WAIT, .stack = stack.stack, .flags = stack.flags},
		visit,
		context};
	u64 throttled_in_all = record->throttled_ns > 0 ? (u64)record->throttled_ns : 0;
	u64 throttled_before = is_same ? min_u64(seen->throttled_ns, throttled_in_all) : 0;
	u64 throttled = min_u64(throttled_in_all - throttled_before, end - from);

	if (record->phase == PHASE_BLOCKED) {
		conversion.event.text = name_waker(waits, &record->waker);
		visit_part(&conversion, WAIT_BLOCKED, from, end);
	} else {
		visit_part(&conversion, WAIT_THROTTLED, from, from + throttled);
		visit_part(&conversion, WAIT_RUN_QUEUE, from + throttled, end);
	}
	seen->since = record->since;
	seen->phase = record->phase;
	seen->goes_on = record->goes_on;
	seen->counted_until = end;
	seen->throttled_ns = throttled_before + throttled;
}
