/* Takes the hits at functions' entries and exits, and at the places that leave calls unfinished. */
#include "features/calls/events.h"
#include "features/calls/hooks.h"
#include "features/calls/plan.h"
#include "features/heap/heap.h"

#define SUMMING_TIME (250 * NS_PER_MS)

/* Those of other features come first, as they lie within calls. */
#define for_each_spans(each, process)                                                             \
	for (struct spans *end_ = (process)->spans + (process)->spans->tracer->type_count, *each; \
	     end_ > (process)->spans && (each = --end_);)

static const struct span_type call_type = {EVENT_CALL, DETAIL_STATEMENT, .are_frames = true};

/* Other features use the tracer, so it is there whenever anything is traced. */
static bool init(void *state)
{
	struct tracer *tracer = state;
	struct pipeline *pipeline = tracer->base.pipeline;

	tracer->counters = run_counters(pipeline->run);
	tracer->slower_than_ns = pipeline->run->slower_than_ns;
	tracer->heap = pipeline_state_of(pipeline, &heap_feature);
	tracer->call_type = tracer_add_span_type(tracer, &call_type);
	return pipeline->sites;
}

static void deinit(void *state)
{
	struct tracer *tracer = state;

	vec_deinit(&tracer->detached);
	map_deinit(&tracer->unpaused);
	map_deinit(&tracer->stacks_by_site);
}

static u32 function_stack(struct tracer *tracer, const struct probe_hit *hit)
{
	struct pipeline *pipeline = tracer->base.pipeline;
	u32 stack = map_get(&tracer->stacks_by_site, hit->record->site);

	if (!stack) {
		struct frame frame = frame_of_site(&pipeline->namer, hit);

		/* Of its aliases, the one that was asked for. */
		frame.name = catalog_add_string(pipeline->catalog, hit->site->target->name);
		stack = stack_of_frame(pipeline->catalog, frame);
		map_put(&tracer->stacks_by_site, hit->record->site, stack);
	}
	return stack;
}

/* Its address is 0 if it is in no file. */
static struct return_site_key return_site_at(const struct probe_hit *hit, u64 address)
{
	const struct mapping *mapping = address_space_find(&hit->process->space, address);
	u32 pid = hit->record->header.pid;

	return mapping && mapping_file_address(mapping, address, &address)
		       ? (struct return_site_key){pid, mapping->binary->source->key, address}
		       : (struct return_site_key){pid};
}

static bool has_return_site(const struct pipeline *pipeline, const struct probe_hit *hit)
{
	return site_store_return_site_time(pipeline->sites,
					   return_site_at(hit, hit->record->return_address)) <=
	       hit->at.time;
}

static void save_addresses(struct namer *namer, struct open_call *call, const struct probe_hit *hit)
{
	u32 stack = namer_push_user(namer, 0, &hit->process->space, call->entry.return_address - 1);

	extras_of(call)->callee_pc = function_address_of(hit);
	extras_of(call)->caller = innermost_frame_of(namer->catalog, stack)->name;
}

static void enter(struct spans *calls, const struct probe_hit *hit)
{
	struct tracer *tracer = calls->tracer;
	struct pipeline *pipeline = tracer->base.pipeline;
	const struct probe_target *target = hit->site->target;
	u32 stack = function_stack(tracer, hit);
	struct call_entry entry = {hit->at,
				   hit->record->return_address,
				   target,
				   innermost_frame_of(pipeline->catalog, stack)->name,
				   !target->needs_return_sites || has_return_site(pipeline, hit),
				   target->is_part,
				   target->is_reentered,
				   target->has_tail_calls,
				   target->resolver};
	struct open_call *call = open_calls_enter(&calls->open, &entry);

	if (!call)
		return;
	call->stack = stack;
	tracer_begin(tracer, call, hit);
	if (tracer->counters & COUNTER_PC)
		save_addresses(&pipeline->namer, call, hit);
	if (tracer->counters & COUNTER_STATEMENT) {
		extras_of(call)->has_text = true;
		write_call(&extras_of(call)->text, target, hit);
	}
	open_calls_trim(&calls->open, call);
}

/* Other code, and other calls, can lead to a return site too. */
static bool ends_its_call(struct spans *calls, const struct probe_hit *hit)
{
	const struct open_call *call = open_calls_at(&calls->open, &hit->at);

	if (!call)
		return false;

	struct return_site_key site = return_site_at(hit, call->entry.return_address);

	return site.return_address == hit->site->return_address &&
	       site.file_key == hit->plan->file_key;
}

static void leave(struct spans *calls, const struct probe_hit *hit)
{
	const struct planned_site *site = hit->site;
	bool is_return_site = site->probe.role == PROBE_RETURN_SITE;

	tracer_claim_stack(calls->tracer, hit);
	if (!is_return_site || ends_its_call(calls, hit))
		tracer_end(calls, hit, is_return_site || site->is_foreign ? NULL : site->target,
			   site->is_exclusive);
}

static void take_catch(struct spans *calls, const struct probe_hit *hit)
{
	const struct open_call *call = open_calls_at(&calls->open, &hit->at);
	const struct probe_target *callee = call ? call->entry.function : NULL;

	/* The function that reports it may be traced itself. */
	if (!callee || callee->address != hit->site->target->address)
		open_calls_unwind(&calls->open, &hit->at);
}

static void jump(struct traced_process *process, const struct probe_hit *hit)
{
	struct probe_moment target = hit->at;

	if (!hit->values[0].is_known)
		return;
	target.cfa = jump_target_cfa(hit->values[0].value, hit->values[1].value);
	for_each_spans(spans, process)
		open_calls_unwind(&spans->open, &target);
}

static void take_hit(void *state, struct probe_hit *hit)
{
	struct traced_process *process = state;
	struct spans *calls = &process->spans[process->spans->tracer->call_type];

	switch (hit->site->probe.role) {
	case PROBE_ENTER:
		enter(calls, hit);
		break;
	case PROBE_CATCH:
		take_catch(calls, hit);
		break;
	case PROBE_JUMP:
		jump(process, hit);
		break;
	case PROBE_SWITCH:
		for_each_spans(spans, process)
			open_calls_switch(&spans->open, &hit->at, hit->values[0].value);
		break;
	default:
		leave(calls, hit);
	}
}

static void end_thread(void *state, u32 tid, u64 time)
{
	for_each_spans(spans, (struct traced_process *)state)
		open_calls_end_thread(&spans->open, tid, time,
				      spans->tracer->base.pipeline->probe_drops);
}

static void end_process(void *state, enum end_cause cause, u64 time)
{
	for_each_spans(spans, (struct traced_process *)state)
		open_calls_end_all(&spans->open, outcome_of_end(cause), time,
				   spans->tracer->base.pipeline->probe_drops);
}

static void take_exit_stack(void *state, const void *record)
{
	struct pipeline *pipeline = pipeline_of(state);
	const struct sample_record *sample = record;
	struct named_stack named = pipeline_stack_of(pipeline, sample, kernel_stack_of(sample));

	*(struct exit_stack *)thread_state_of(state, record) = (struct exit_stack){
		sample->header.time, 0, trim_named_stack(pipeline->trimmer, EVENT_CALL, named, 1)};
}

static void emit_detached(struct tracer *tracer, u32 stack, u64 time)
{
	pipeline_emit(tracer->base.pipeline,
		      &(struct event){.time = time, .kind = EVENT_TAKEN_OFF, .stack = stack}, NULL);
}

void tracer_take_off(struct tracer *tracer, u32 stack, u64 time)
{
	vec_push(&tracer->detached, stack);
	emit_detached(tracer, stack, time);
}

static void take_detached(void *state, const void *whole)
{
	struct tracer *tracer = state;
	const struct taken_off_record *record = whole;
	struct pipeline *pipeline = tracer->base.pipeline;
	const struct stored_plan *plan = site_store_plan_of(pipeline->sites, record->entry_site);
	const struct probe_target *function = stored_site(plan, record->entry_site)->target;
	/* Until it has had a hit, its line is not known. */
	struct frame frame = {function->address,
			      catalog_add_string(pipeline->catalog, function->name),
			      namer_module(&pipeline->namer, plan->path, "")};

	tracer_take_off(tracer,
			map_get(&tracer->stacks_by_site, record->entry_site)
				?: stack_of_frame(pipeline->catalog, frame),
			record->header.time);
}

static void flush(void *state, enum flush_cause cause, u64 time)
{
	struct tracer *tracer = state;

	/* So that any range of a recording knows which functions were detached. */
	if (cause == FLUSH_WINDOW || time >= tracer->repeated_at + NS_PER_SECOND) {
		tracer->repeated_at = time;
		vec_for_each(stack, &tracer->detached)
			emit_detached(tracer, *stack, time);
	}
	if (cause != FLUSH_BATCH || time >= tracer->summed_since + SUMMING_TIME) {
		tracer->summed_since = time;
		tracer_flush_sums(tracer, time);
	}
}

const struct decoder calls_decoder = {
	.size = sizeof(struct tracer),
	.thread_size = sizeof(struct exit_stack),
	.init = init,
	.deinit = deinit,
	.records = (const struct record_route[]){{RECORD_PROBE_STACK, take_exit_stack},
						 {RECORD_TAKEN_OFF, take_detached},
						 {0}},
	.probes = &(const struct probe_decoder){sizeof(struct traced_process), traced_process_init,
						take_hit, end_thread, end_process},
	.flush = flush,
};
