#include "features/calls/hooks.h"

#include <assert.h>

#include "base/histogram.h"
#include "features/calls/events.h"
#include "features/coroutines/events.h"
#include "features/heap/heap.h"

#define UNKNOWN UINT64_MAX
#define SET_CHANGE(detail, counter) set_change(details, detail, before->counter, after->counter)

size_t tracer_add_span_type(struct tracer *tracer, const struct span_type *type)
{
	assert(tracer->type_count < MAX_SPAN_TYPES);
	tracer->types[tracer->type_count] = type;
	return tracer->type_count++;
}

struct spans *tracer_spans_of(struct tracer *tracer, u32 pid, size_t type)
{
	return &((struct traced_process *)decoder_process_of(&tracer->base, pid))->spans[type];
}

u64 function_address_of(const struct probe_hit *hit)
{
	u64 offset = hit->site->target->offset;

	vec_for_each(mapping, &hit->process->space.mappings)
		if (mapping->binary && mapping->binary->source->key == hit->plan->file_key &&
		    offset - mapping->offset < mapping->end - mapping->start)
			return mapping->start + offset - mapping->offset;
	return 0;
}

struct frame frame_of_site(struct namer *namer, const struct probe_hit *hit)
{
	u64 address = function_address_of(hit);
	u32 stack = address ? namer_push_user(namer, 0, &hit->process->space, address) : 0;
	u32 frames[MAX_STACK_DEPTH];

	if (stack && catalog_stack_frames(namer->catalog, stack, frames))
		return *catalog_frame(namer->catalog, frames[0]);
	return (struct frame){hit->site->target->address,
			      .module = namer_module(namer, hit->plan->path, "")};
}

struct call_extras *extras_of(struct open_call *call)
{
	if (!call->extras)
		call->extras = NEW(struct call_extras);
	return call->extras;
}

void tracer_begin(struct tracer *tracer, struct open_call *call, const struct probe_hit *hit)
{
	call->labels = pipeline_labels_of_hit(tracer->base.pipeline, hit);
	if (hit->counters) {
		extras_of(call)->counters = *hit->counters;
		extras_of(call)->has_counters = true;
	}
}

void tracer_claim_stack(struct tracer *tracer, const struct probe_hit *hit)
{
	struct exit_stack *taken = thread_state_of(&tracer->base, &hit->record->header);

	if (taken->time == hit->at.time)
		taken->cfa = hit->at.cfa;
}

void tracer_end(struct spans *spans, const struct probe_hit *hit, const void *function,
		bool is_exclusive)
{
	spans->tracer->exit = hit;
	open_calls_exit(&spans->open, &(struct call_exit){hit->at, hit->record->entered_at,
							  function, is_exclusive});
	spans->tracer->exit = NULL;
}

void tracer_emit(struct tracer *tracer, struct event *event, struct details *details)
{
	if (tracer->counters & COUNTER_EVENT)
		set_detail(details, DETAIL_SEQUENCE, (i64)++tracer->sequence);
	pipeline_emit(tracer->base.pipeline, event, details);
}

void tracer_add_to_sum(struct tracer *tracer, const struct event *call,
		       const struct details *details)
{
	bool is_async = is_async_call(details);
	const u64 key[] = {pair_key(call->kind, call->flags), pair_key(call->pid, call->tid),
			   pair_key(call->stack, call->labels), pair_key(call->text, is_async),
			   event_is_of_coroutine(call) ? 0 : bucket_floor(call->value)};
	struct call_sum *sum = keyed_vec_get(&tracer->sums, key, {*call});

	sum->event.count++;
	sum->is_async = is_async;
	sum->running_ns += detail_amount(details, DETAIL_RUNNING_NS);
	sum->excess_ns += detail_amount(details, DETAIL_EXCESS_NS);
	sum->total_ns += call->value;
	sum->children_ns += min_u64(call->value, detail_amount(details, DETAIL_CHILDREN_NS));
	sum->recursive_ns += min_u64(call->value, detail_amount(details, DETAIL_RECURSIVE_NS));

	u64 length = call->kind == EVENT_RUN ? self_time_of(call, details) : call->value;

	sum->longest_ns = max_u64(sum->longest_ns, length);
	sum->most_exec_ns =
		max_u64(sum->most_exec_ns, detail_amount(details, DETAIL_EARLIER_EXEC_NS) + length);
	sum->wake_delay_ns += detail_amount(details, DETAIL_WAKE_DELAY_NS);
}

void tracer_flush_sums(struct tracer *tracer, u64 time)
{
	vec_for_each(sum, &tracer->sums) {
		struct details details = {0};

		set_amount(&details, DETAIL_CHILDREN_NS, sum->children_ns);
		set_amount(&details, DETAIL_RECURSIVE_NS, sum->recursive_ns);
		set_amount(&details, DETAIL_LONGEST_NS, sum->longest_ns);
		set_amount(&details, DETAIL_EARLIER_EXEC_NS, sum->most_exec_ns - sum->longest_ns);
		set_amount(&details, DETAIL_WAKE_DELAY_NS, sum->wake_delay_ns);
		set_amount(&details, DETAIL_EXCESS_NS, sum->excess_ns);
		if (sum->is_async)
			set_detail(&details, DETAIL_RUNNING_NS, (i64)sum->running_ns);
		sum->event.time = time;
		sum->event.value = sum->total_ns;
		sum->event.flags |= CALL_IS_SUM;
		pipeline_emit(tracer->base.pipeline, &sum->event, &details);
	}
	keyed_vec_deinit(&tracer->sums);
}

static void set_change(struct details *details, enum detail detail, u64 before, u64 after)
{
	if (before != UNKNOWN && after != UNKNOWN)
		set_detail(details, detail, (i64)(after - before));
}

/* The sum is exact. The kernel splits user from system time only at a tick, and so do we. */
static void add_own_cpu(struct details *details, const struct probe_counters *before,
			const struct probe_counters *after, u64 duration_ns)
{
	u64 cpu = duration_ns - min_u64(duration_ns, after->waited_ns - before->waited_ns);
	u64 user = after->user_ns - before->user_ns, system = after->system_ns - before->system_ns;

	if (before->waited_ns == UNKNOWN || after->waited_ns == UNKNOWN)
		return;
	if (!user && !system) {
		user = after->user_ns;
		system = after->system_ns;
	}
	system = system ? (u64)((double)cpu * (double)system / (double)(user + system)) : 0;
	set_detail(details, DETAIL_USER_NS, (i64)(cpu - min_u64(cpu, system)));
	set_detail(details, DETAIL_SYSTEM_NS, (i64)system);
}

static void add_memory(struct details *details, const struct probe_counters *before,
		       const struct probe_counters *after)
{
	i64 resident = (i64)after->resident_pages;
	u64 peak = max_u64(after->peak_pages, max_u64(resident, before->resident_pages));

	set_detail(details, DETAIL_RESIDENT, resident * getpagesize());
	set_detail(details, DETAIL_RESIDENT_CHANGE,
		   (resident - (i64)before->resident_pages) * getpagesize());
	set_detail(details, DETAIL_RESIDENT_PEAK, (i64)peak * getpagesize());
	set_detail(details, DETAIL_SWAP, (i64)after->swapped_pages * getpagesize());
}

/* What a call cost by the kernel's counters, from their values at its two ends. */
static void add_counters(struct details *details, u32 counters, const struct open_call *call,
			 const struct probe_hit *exit, u64 duration_ns)
{
	const struct probe_counters *before = &call->extras->counters, *after = exit->counters;
	/* Or the thread's own counters mean nothing. */
	bool is_on_one_thread = exit->at.tid == call->entry.at.tid;

	if (counters & COUNTER_CPU) {
		if (is_on_one_thread)
			add_own_cpu(details, before, after, duration_ns);
		SET_CHANGE(DETAIL_CHILDREN_USER_NS, children_user_ns);
		SET_CHANGE(DETAIL_CHILDREN_SYSTEM_NS, children_system_ns);
	}
	if (counters & COUNTER_MEMORY)
		add_memory(details, before, after);
	if (counters & COUNTER_IO && is_on_one_thread) {
		SET_CHANGE(DETAIL_MINOR_FAULTS, minor_faults);
		SET_CHANGE(DETAIL_MAJOR_FAULTS, major_faults);
		SET_CHANGE(DETAIL_BYTES_READ, bytes_read);
		SET_CHANGE(DETAIL_BYTES_WRITTEN, bytes_written);
		SET_CHANGE(DETAIL_VOLUNTARY_SWITCHES, voluntary_switches);
		SET_CHANGE(DETAIL_INVOLUNTARY_SWITCHES, involuntary_switches);
	}
}

static void add_callers(const struct spans *spans, const struct open_call *call,
			struct event *event)
{
	const struct tracer *tracer = spans->tracer;
	struct catalog *catalog = tracer->base.pipeline->catalog;
	const struct exit_stack *taken =
		thread_state_of(&tracer->base, &tracer->exit->record->header);
	const char *end_function = spans->type->end_function;

	if (taken->time < call->entry.at.time || taken->cfa != call->entry.at.cfa)
		return;

	u32 callers = taken->named.stack;

	if (end_function &&
	    !strcmp(frame_name(catalog, innermost_frame_of(catalog, callers)), end_function))
		callers = catalog_stack(catalog, callers).caller;
	event->stack =
		catalog_add_stack(catalog, callers, catalog_stack(catalog, call->stack).frame);
	event->flags |= taken->named.flags;
}

static void add_extras(const struct spans *spans, const struct open_call *call,
		       const struct event *event, struct details *details)
{
	const struct tracer *tracer = spans->tracer;
	const struct probe_hit *exit =
		call_outcome_of(event) == CALL_RETURNED ? tracer->exit : NULL;
	struct call_extras *extras = call->extras;
	u64 heap_bytes;

	if (exit && tracer->counters & COUNTER_MEMORY &&
	    heap_in_use(tracer->heap, event->pid, &heap_bytes))
		set_detail(details, DETAIL_HEAP, (i64)heap_bytes);
	if (exit && exit->counters && extras->has_counters)
		add_counters(details, tracer->counters, call, exit, event->value);
	if (exit && extras->has_text && event->kind == EVENT_CALL)
		write_results(&extras->text, call->entry.function, exit);
	if (extras->has_text)
		set_text_detail(details, spans->type->text_detail, buffer_bytes(&extras->text));
	if (extras->has_value)
		set_detail(details, DETAIL_VALUE, extras->value);
	set_amount(details, DETAIL_CALLEE_PC, extras->callee_pc);
	if (extras->caller) {
		const char *caller = catalog_string(tracer->base.pipeline->catalog, extras->caller);

		set_amount(details, DETAIL_CALLER_PC, call->entry.return_address);
		set_text_detail(details, DETAIL_CALLER, bytes_of(caller, strlen(caller)));
	}
}

static void emit_ended(void *context, const struct open_call *call, enum call_outcome outcome,
		       u64 time)
{
	const struct spans *spans = context;
	struct tracer *tracer = spans->tracer;
	bool is_slow = time - call->entry.at.time >= tracer->slower_than_ns;
	auto_free struct call_extras *extras = call->extras;
	struct event event = {.time = time,
			      .value = time - call->entry.at.time,
			      .kind = spans->type->kind,
			      .flags = outcome << CALL_OUTCOME_SHIFT,
			      .pid = spans->pid,
			      .tid = call->entry.at.tid,
			      .stack = call->stack,
			      .labels = call->labels};
	struct details details;

	details.present = 0;
	set_amount(&details, DETAIL_CHILDREN_NS, call->children_ns);
	set_amount(&details, DETAIL_RECURSIVE_NS, call->recursive_ns);
	set_amount(&details, DETAIL_LANE, call->lane);
	if (outcome == CALL_RETURNED && is_slow)
		add_callers(spans, call, &event);
	if (extras)
		add_extras(spans, call, &event, &details);
	if (is_slow || outcome == CALL_UNTIMED)
		tracer_emit(tracer, &event, &details);
	else
		tracer_add_to_sum(tracer, &event, &details);
	if (extras)
		buffer_deinit(&extras->text);
}

void traced_process_init(void *state)
{
	struct traced_process *process = state;
	struct tracer *tracer = process->base.state;

	for (size_t i = 0; i < tracer->type_count; i++)
		process->spans[i] = (struct spans){
			{emit_ended, &process->spans[i], tracer->types[i]->are_frames},
			tracer->types[i],
			tracer,
			process->base.pid};
}
