/* Hands the hits of runtimes' hooks to those runtimes, and the engine's events on. */
#include "features/calls/hooks.h"
#include "features/coroutines/hooks.h"
#include "features/cpu/events.h"
#include "features/waits/events.h"

#define CENSUS_INTERVAL NS_PER_SECOND

/* Its state for a thread is a struct own_stack. */
struct coroutines_decoder {
	struct decoder_state base;
	struct tracer *tracer;
	struct lineages lineages;
	struct map run_states;
	struct map joined_labels; /* by (labels, location) */
	u64 counted_at;
	bool is_for_calls; /* alone, so the engine's events are dropped */
};

static bool init(void *state)
{
	struct coroutines_decoder *decoder = state;
	struct pipeline *pipeline = decoder->base.pipeline;

	decoder->tracer = pipeline_state_of(pipeline, &calls_feature);
	decoder->lineages.catalog = pipeline->catalog;
	decoder->is_for_calls = !run_has(pipeline->run, &coroutines_feature);
	return !decoder->is_for_calls || run_has(pipeline->run, &calls_feature);
}

static void deinit(void *state)
{
	struct coroutines_decoder *decoder = state;

	map_deinit(&decoder->lineages.known);
	map_deinit(&decoder->lineages.sites);
	states_deinit(&decoder->run_states);
	map_deinit(&decoder->joined_labels);
}

static void emit(void *context, struct event *event, struct details *details)
{
	const struct hooked_process *process = context;
	const struct coroutines_decoder *decoder = process->base.state;
	u64 slower_than_ns = process->engine.slower_than_ns;
	bool is_brief = event->kind != EVENT_STALL && slower_than_ns &&
			(event->kind != EVENT_RUN || event->value < slower_than_ns);

	if (decoder->is_for_calls)
		return;
	event->pid = process->base.pid;
	event->tid = event->tid ?: process->base.pid;
	if (event->kind == EVENT_CENSUS)
		pipeline_emit_status(decoder->base.pipeline, event, details);
	else if (event->kind == EVENT_AWAIT || is_brief)
		tracer_add_to_sum(decoder->tracer, event, details);
	else if (event->kind == EVENT_RUN)
		tracer_emit(decoder->tracer, event, details);
	else
		pipeline_emit(decoder->base.pipeline, event, details);
}

static void init_process(void *state)
{
	struct hooked_process *process = state;
	struct coroutines_decoder *decoder = process->base.state;

	process->engine = (struct coroutine_engine){&decoder->lineages,
						    decoder->tracer->slower_than_ns, emit, process};
	process->namer = &process->base.pipeline->namer;
	process->run_states = &decoder->run_states;
}

static const struct stack_use awaiting = {EVENT_AWAIT};

static void take_stack(void *state, const void *record)
{
	struct pipeline *pipeline = pipeline_of(state);
	const struct sample_record *sample = record;
	struct named_stack named = pipeline_stack_of(pipeline, sample, kernel_stack_of(sample));

	shared_stacks_add(&pipeline->stacks, live_process_of(&pipeline->tasks, record),
			  thread_state_of(state, record), sample->id, awaiting, named);
}

static struct named_stack stack_of(const struct decoder_state *state, const struct probe_hit *hit)
{
	struct pipeline *pipeline = state->pipeline;
	u64 id = hit->record->stack;
	struct named_stack named;

	if (id && shared_stacks_find(&pipeline->stacks, hit->process,
				     thread_state_of(state, &hit->record->header), id, awaiting, 1,
				     &named))
		return named;
	return name_lost_stack(&pipeline->namer, id ? pipeline->stacks.why_missing : STACK_HELD_UP);
}

static void take_hit(void *state, struct probe_hit *hit)
{
	struct hooked_process *process = state;
	struct pipeline *pipeline = process->base.pipeline;
	const struct coroutines_decoder *decoder = process->base.state;
	const struct probe_record *record = hit->record;
	bool had_unseen = process->unseen;

	process->space = &hit->process->space;
	if (hit->site->probe.flags & SITE_TAKES_STACK)
		hit->stack = stack_of(process->base.state, hit);
	if (record->labels)
		hit->labels = pipeline_labels_of(pipeline, &record->header, record->labels, 0);
	((const struct coroutine_hooks *)hit->site->owner)->decode(process, hit);
	if (process->unseen && !had_unseen && !decoder->is_for_calls)
		pipeline_report_unseen(pipeline, LOSS_UNSEEN_COROUTINES, process->base.pid,
				       process->unseen);
}

static u32 with_coroutine(struct coroutines_decoder *decoder, u32 labels, u32 location)
{
	struct catalog *catalog = decoder->base.pipeline->catalog;
	u32 joined = map_get(&decoder->joined_labels, pair_key(labels, location));
	struct label_pair pairs[MAX_LABELS];
	size_t count;

	if (joined)
		return joined;

	const struct label_pair *own = catalog_labels(catalog, labels, &count);

	count = min_u64(count, MAX_LABELS - 1);
	memcpy(pairs, own, count * sizeof(*own));
	pairs[count].key = catalog_add_string(catalog, coroutines_feature.label_key);
	pairs[count].value = catalog_frame(catalog, location)->name;
	joined = catalog_add_labels(catalog, pairs, count + 1);
	map_put(&decoder->joined_labels, pair_key(labels, location), joined);
	return joined;
}

/* Counts a sample or a wait for the run that it falls in, and adds that coroutine's label. */
static void annotate(void *state, struct event *event)
{
	struct coroutines_decoder *decoder = state;
	struct hooked_process *process = map_get_pointer(&decoder->base.probed, event->pid);

	if (!process || decoder->is_for_calls)
		return;
	/* To wait for a CPU is no doing of the code that was interrupted. */
	if (event->kind == EVENT_WAIT)
		coroutines_observe(&process->engine, event, wait_kind_of(event) != WAIT_BLOCKED);
	else if (event->kind == EVENT_CPU_SAMPLE)
		coroutines_observe(&process->engine, event, false);

	u32 location = coroutines_location_on(&process->engine, event->tid);

	if (location)
		event->labels = with_coroutine(decoder, event->labels, location);
}

static void report_limits(struct hooked_process *process, u64 time)
{
	struct pipeline *pipeline = process->base.pipeline;
	struct coroutine_engine *engine = &process->engine;

	if (!run_has(pipeline->run, &coroutines_feature))
		return;
	if (engine->refused)
		pipeline_emit(pipeline,
			      &(struct event){.time = time,
					      .value = engine->refused,
					      .kind = EVENT_LOSS,
					      .flags = LOSS_UNTRACKED_COROUTINE,
					      .pid = process->base.pid,
					      .tid = process->base.pid},
			      NULL);
	engine->refused = 0;
	if (engine->lineages->is_cut_short)
		namer_note(&pipeline->namer,
			   xstrdup("coroutines descend from each other in too many ways, so the "
				   "time of some counts only for their parents, and not for "
				   "earlier ancestors"));
}

static void destroy_thread(struct hooked_thread *thread)
{
	if (!thread)
		return;
	vec_deinit(&thread->spans);
	states_deinit(&thread->states);
	free(thread);
}

static void end_thread(void *state, u32 tid, u64 time)
{
	struct hooked_process *process = state;

	coroutines_end_thread(&process->engine, tid, time, process->base.pipeline->probe_drops);
	destroy_thread(map_get_pointer(&process->threads, tid));
	map_remove(&process->threads, tid);
}

static void end_process(void *state, enum end_cause cause, u64 time)
{
	struct hooked_process *process = state;

	async_calls_end(process, cause, time);
	coroutines_end_all(&process->engine, time, process->base.pipeline->probe_drops);
	map_destroy(&process->threads, destroy_thread);
	map_deinit(&process->frames);
	states_deinit(&process->states);
	report_limits(process, time);
}

static void take_census(void *state, enum flush_cause cause, u64 time)
{
	struct coroutines_decoder *decoder = state;

	if (time < decoder->counted_at + CENSUS_INTERVAL)
		return;
	decoder->counted_at = time;
	map_for_each_pointer(struct hooked_process, process, &decoder->base.probed) {
		coroutines_count(&process->engine, time);
		report_limits(process, time);
	}
}

const struct decoder coroutines_decoder = {
	.size = sizeof(struct coroutines_decoder),
	.thread_size = sizeof(struct own_stack),
	.init = init,
	.deinit = deinit,
	.records = (const struct record_route[]){{RECORD_SHARED_CHAIN, take_stack}, {0}},
	.probes = &(const struct probe_decoder){sizeof(struct hooked_process), init_process,
						take_hit, end_thread, end_process},
	.annotate = annotate,
	.flush = take_census,
};
