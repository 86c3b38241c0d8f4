/* Turns records of waits into events: finds their stacks and wakers, and counts no moment twice. */
#include "pipeline/decoder.h"

#include "abi/waits.h"
#include "base/text.h"
#include "features/waits/waits.h"
#include "pipeline/kernel_context.h"

#define MAX_TRACING_FRAMES 8

struct waits_decoder {
	struct decoder_state base;
	struct map waker_contexts; /* an enum kernel_context, by the ID of the stack */
};

/* A long wait is reported many times, each time from its start. */
struct waiting_thread {
	u64 since, counted_until, throttled_ns;
	u16 phase;
	bool goes_on;
	struct own_stack stack;
};

static const struct stack_use waiting = {EVENT_WAIT, .is_late = true};

static bool init(void *state)
{
	struct pipeline *pipeline = pipeline_of(state);

	/* The first waits come at once, and BPF gets no tables while we read this. */
	if (run_has(pipeline->run, &waits_feature))
		namer_read_kernel(&pipeline->namer);
	return true;
}

static void deinit(void *state)
{
	map_deinit(&((struct waits_decoder *)state)->waker_contexts);
}

static void renew(void *state, const struct catalog *old)
{
	const struct decoder_state *base = state;

	map_for_each(slot, &base->pipeline->tasks.threads) {
		struct waiting_thread *thread = thread_state_in(base, map_slot_pointer(slot));
		u32 *stack = &thread->stack.named.stack;

		*stack = catalog_copy_stack(base->pipeline->catalog, old, *stack);
	}
}

/* Leaves out the frames of our own program and of its tracepoint, in a thread that is leaving. */
static struct kernel_stack from_scheduler_on(struct namer *namer, struct kernel_stack stack)
{
	size_t first = 0;

	for (size_t i = 0; i < min_u64(stack.count, MAX_TRACING_FRAMES); i++) {
		const char *function = namer_kernel_function(namer, kernel_stack_address(stack, i));

		/* At a function's entry, frame pointers leave out its caller. */
		if (starts_with(function, "finish_task_switch") ||
		    starts_with(function, "bpf_prog_"))
			first = i + 1;
		if (!strcmp(function, "__schedule")) {
			first = i;
			break;
		}
	}
	return (struct kernel_stack){stack.frames + first, stack.count - first, stack.is_cut};
}

static void take_stack(void *state, const void *record)
{
	struct pipeline *pipeline = pipeline_of(state);
	const struct sample_record *sample = record;
	struct waiting_thread *thread = thread_state_of(state, record);
	struct named_stack named = pipeline_stack_of(
		pipeline, sample, from_scheduler_on(&pipeline->namer, kernel_stack_of(sample)));

	shared_stacks_add(&pipeline->stacks, live_process_of(&pipeline->tasks, record),
			  &thread->stack, sample->id, waiting, named);
}

static void take_waker_stack(void *state, const void *record)
{
	struct waits_decoder *waits = state;
	const struct sample_record *sample = record;
	enum kernel_context context =
		kernel_context_of(&waits->base.pipeline->namer, kernel_stack_of(sample));

	if (context)
		map_put(&waits->waker_contexts, sample->id, context);
}

static struct named_stack find_stack(struct pipeline *pipeline, const struct waiting_thread *thread,
				     const struct wait_record *record, u64 ns)
{
	struct named_stack named;

	if (record->stack == NEW_THREAD_STACK)
		return (struct named_stack){catalog_add_mark(pipeline->catalog, 0, "[new thread]"),
					    STACK_COMPLETE};
	if (shared_stacks_find(&pipeline->stacks,
			       live_process_of(&pipeline->tasks, &record->header), &thread->stack,
			       record->stack, waiting, occurrences_of_wait(ns), &named))
		return named;
	return name_lost_stack(&pipeline->namer, record->stack == FIRST_STACK
							 ? STACK_WOKE_EARLY
							 : pipeline->stacks.why_missing);
}

/* An interrupt borrows whichever thread is on the CPU, and that thread has woken nobody. */
static u32 name_waker(const struct waits_decoder *waits, const struct waker *waker)
{
	enum kernel_context context = map_get(&waits->waker_contexts, waker->stack);
	struct catalog *catalog = waits->base.pipeline->catalog;
	char name[COMM_SIZE + sizeof(" (4294967295)")];

	if (context != CONTEXT_TASK)
		return catalog_add_string(catalog, kernel_context_name(context));
	/* It has no ID if it is outside our PID namespace. */
	snprintf(name, sizeof(name), waker->tid ? "%.15s (%u)" : "%.15s", waker->name,
		 (u32)waker->tid);
	return catalog_add_string(catalog, name);
}

static void emit_part(struct pipeline *pipeline, const struct wait_record *record,
		      const struct event *wait, enum wait_kind kind, u64 from, u64 to)
{
	u64 whole = record->header.time - record->since;

	while (from < to) {
		struct event event = *wait;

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
		event.labels = pipeline_labels_of(pipeline, &record->header, record->labels, 0);
		pipeline_annotate(pipeline, &record->header, &event);
		/* Else BPF has sent it only for a feature that annotates it. */
		if (run_has(pipeline->run, &waits_feature))
			pipeline_emit(pipeline, &event, NULL);
	}
}

static void take_wait(void *state, const void *whole)
{
	struct pipeline *pipeline = pipeline_of(state);
	const struct wait_record *record = whole;
	struct waiting_thread *seen = thread_state_of(state, whole);
	bool is_same = record->since == seen->since && record->phase == seen->phase;
	u64 end = record->header.time, from = max_u64(record->since, seen->counted_until);

	/* A sweep can find a wait that is just being reported as over. */
	if ((is_same && !seen->goes_on) || from >= end)
		return;

	struct named_stack stack = find_stack(pipeline, seen, record, end - from);
	struct event wait = {.kind = EVENT_WAIT, .stack = stack.stack, .flags = stack.flags};
	u64 throttled_in_all = record->throttled_ns > 0 ? (u64)record->throttled_ns : 0;
	u64 throttled_before = is_same ? min_u64(seen->throttled_ns, throttled_in_all) : 0;
	u64 throttled = min_u64(throttled_in_all - throttled_before, end - from);

	if (record->phase == PHASE_BLOCKED) {
		wait.text = name_waker(state, &record->waker);
		emit_part(pipeline, record, &wait, WAIT_BLOCKED, from, end);
	} else {
		emit_part(pipeline, record, &wait, WAIT_THROTTLED, from, from + throttled);
		emit_part(pipeline, record, &wait, WAIT_RUN_QUEUE, from + throttled, end);
	}
	seen->since = record->since;
	seen->phase = record->phase;
	seen->goes_on = record->goes_on;
	seen->counted_until = end;
	seen->throttled_ns = throttled_before + throttled;
}

const struct decoder waits_decoder = {
	.size = sizeof(struct waits_decoder),
	.thread_size = sizeof(struct waiting_thread),
	.init = init,
	.deinit = deinit,
	.records = (const struct record_route[]){{RECORD_WAIT, take_wait},
						 {RECORD_WAIT_STACK, take_stack},
						 {RECORD_WAKER_STACK, take_waker_stack},
						 {0}},
	.renew = renew,
};
