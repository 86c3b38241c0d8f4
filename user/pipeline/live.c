#include "collect/source.h"
#include "os/clock.h"
#include "os/thread.h"
#include "pipeline/live_state.h"

#define FORGETTING_INTERVAL (250 * NS_PER_MS)
#define MAX_KEPT_SIZE (256 * MIB)
#define KEPT_MEMORY_DIVISOR 4
#define MAX_JIT_NAMES_SIZE (256 * MIB)
#define JIT_MEMORY_DIVISOR 4

static void start_decoder(struct live *live, const struct feature *feature)
{
	struct decoder_state *state = live->states[feature_index(feature)];
	const struct decoder *decoder = feature->decoder;
	struct live_tasks *tasks = &live->pipeline.tasks;

	if (decoder->init && !decoder->init(state))
		return;
	state->process_offset = live_tasks_reserve(&tasks->process_layout, decoder->process_size,
						   decoder->deinit_process);
	state->thread_offset = live_tasks_reserve(&tasks->thread_layout, decoder->thread_size,
						  decoder->deinit_thread);
	live_add_routes(live, decoder->records, state);
	vec_push(&live->decoders, state);
	if (decoder->annotate)
		vec_push(&live->annotators, state);
	if (decoder->labels_of)
		live->label_reader = state;
}

static void start_decoders(struct live *live)
{
	live_add_routes(live, core_routes, live);
	for_each_feature(feature) {
		if (!feature->decoder)
			continue;

		struct decoder_state *state = xcalloc(1, feature->decoder->size);

		*state = (struct decoder_state){&live->pipeline, feature->decoder};
		live->states[feature_index(feature)] = state;
	}
	for_each_feature(feature)
		if (feature->decoder)
			start_decoder(live, feature);
}

void *pipeline_state_of(const struct pipeline *pipeline, const struct feature *feature)
{
	return live_of(pipeline)->states[feature_index(feature)];
}

u64 pipeline_reached(const struct pipeline *pipeline)
{
	return live_of(pipeline)->reached;
}

u64 pipeline_measured_since(const struct pipeline *pipeline)
{
	const struct live *live = live_of(pipeline);

	return live->idle_until ? UINT64_MAX : max_u64(live->start_monotonic, live->resumed_at);
}

struct live *live_create(struct collector *collector, struct stream *stream,
			 const struct selection *selection)
{
	const struct collector_options *options = collector_options(collector);
	struct probe_watch *probes = collector_probes(collector);
	u64 cap = options->max_memory ?: UINT64_MAX;
	struct live *live = NEW(struct live);
	struct pipeline *pipeline = &live->pipeline;
	struct live_tasks *tasks = &pipeline->tasks;

	*live = (struct live){
		.pipeline = {options, selection, &stream->results.run, &stream->results.catalog,
			     &stream->trimmer, probes ? probe_watch_store(probes) : NULL,
			     .stacks = {&stream->trimmer, STACK_RING_FULL}},
		.collector = collector,
		.stream = stream,
		.gate = {live_pass_on, live, options->keep_last_ns,
			 min_u64(MAX_KEPT_SIZE, cap / KEPT_MEMORY_DIVISOR),
			 options->probes.start_at.count ? UINT64_MAX : 0, UINT64_MAX},
		.filter = {selection, stream},
		.naming = {&pipeline->namer,
			   .jit_budget = {min_u64(MAX_JIT_NAMES_SIZE, cap / JIT_MEMORY_DIVISOR)}},
		.memory = {options->max_memory},
	};
	tasks->programs = collector_programs(collector);
	tasks->process_layout.size = sizeof(struct live_process);
	tasks->thread_layout.size = sizeof(struct live_thread);
	tasks->binaries = (struct binary_set){&options->search, collector_read_limits(options)};
	if (programs_unwind_in_bpf(tasks->programs))
		tasks->tables = table_store_create(tasks->programs, options->max_memory);
	pipeline->namer.catalog = pipeline->catalog;
	start_decoders(live);
	if (tasks->tables && collector_needs(collector)->early_tables &&
	    !options->probes.processes.count) {
		auto_vec record_list known = {0};

		collector_preview(collector, &known);
		live_tasks_prepare(tasks, &known, !options->targets.is_before_exec);
	}
	stream->has_trimmed_objects = true;
	stream->results.max_memory = options->max_memory;
	live_memory_start(live);
	return live;
}

void live_destroy(struct live *live)
{
	if (!live)
		return;
	live->is_closing = true;
	live_probes_end(live, END_UNSEEN, 0);
	vec_for_each(state, &live->decoders)
		if ((*state)->decoder->deinit)
			(*state)->decoder->deinit(*state);
	for (size_t i = 0; i < MAX_FEATURES; i++)
		free(live->states[i]);
	vec_deinit(&live->decoders);
	vec_deinit(&live->annotators);
	buffer_deinit(&live->payload);
	stack_copies_deinit(&live->copies);
	buffer_deinit(&live->gate.held);
	namer_deinit(&live->pipeline.namer);
	stack_naming_deinit(&live->naming);
	map_destroy(&live->unseen, free);
	shared_stacks_deinit(&live->pipeline.stacks);
	live_tasks_deinit(&live->pipeline.tasks);
	table_store_destroy(live->pipeline.tasks.tables);
	filter_deinit(&live->filter);
	order_deinit(&live->order);
	buffer_deinit(&live->batch.records);
	free(live);
}

static void deliver_notes(struct live *live)
{
	vec_for_each(note, &live->pipeline.namer.notes)
		live_deliver_note(live, catalog_string(live->pipeline.catalog, *note),
				  live->reached);
	live->pipeline.namer.notes.count = 0;
}

static void deliver_losses(struct live *live)
{
	for (enum loss_cause cause = 0; cause < LOSS_CAUSE_LIMIT; cause++) {
		if (live->batch.lost[cause])
			live_tasks_unverify(&live->pipeline.tasks);
		pipeline_emit_loss(&live->pipeline, cause, live->batch.lost[cause], live->reached);
	}
}

/* Returns the time up to which all events have been handed on. */
static u64 advance_gate(struct live *live, u64 now)
{
	if (live->gate.has_overflowed && !live->has_reported_overflow) {
		live->has_reported_overflow = true;
		live_deliver_note(live,
				  "--keep-last ran out of room, and held less than its time; trace "
				  "fewer calls, or add --slower-than",
				  live->reached);
	}
	if (!live->batch.is_last)
		return gate_advance(&live->gate, now);
	if (live->gate.opens_at == UINT64_MAX)
		live_deliver_note(live,
				  "the target never reached --start-at, so nothing was recorded",
				  live->reached);
	return gate_release(&live->gate, now);
}

void live_expect_outputs(struct live *live)
{
	live->memory.makes_outputs = true;
}

void live_on_window(struct live *live, window_visitor *visit, void *context)
{
	live_expect_outputs(live);
	live->on_window = visit;
	live->window_context = context;
}

void live_renew(struct live *live)
{
	struct results *results = &live->stream->results;
	struct catalog *catalog = &results->catalog, old = *catalog;
	u32 *texts[] = {&results->run.target, &results->run.sampler, &results->run.host,
			&results->run.boot_id, &results->run.kernel};

	deliver_notes(live);
	tasks_deinit(&results->tasks);
	filter_restart(&live->filter);
	live_tasks_unannounce(&live->pipeline.tasks);
	/* What probe decoders keep from one hit to the next refers to the catalog. */
	if (collector_probes(live->collector))
		return;
	catalog_init(catalog);
	for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
		*texts[i] = catalog_copy_string(catalog, &old, *texts[i]);
	vec_for_each(note, &results->quality.notes)
		*note = catalog_copy_string(catalog, &old, *note);
	shared_stacks_renew(&live->pipeline.stacks, &live->pipeline.tasks, &old);
	namer_restart(&live->pipeline.namer);
	stack_naming_restart(&live->naming);
	vec_for_each(state, &live->decoders)
		if ((*state)->decoder->renew)
			(*state)->decoder->renew(*state, &old);
	catalog_deinit(&old);
}

void live_flush(struct live *live, enum flush_cause cause, u64 time)
{
	vec_for_each(state, &live->decoders)
		if ((*state)->decoder->flush)
			(*state)->decoder->flush(*state, cause, time);
}

bool live_has_passed_cap(const struct live *live)
{
	return live->has_passed_cap;
}

/* Returns when they are next due. */
static u64 poll_decoders(struct live *live)
{
	u64 due = UINT64_MAX;

	vec_for_each(state, &live->decoders)
		if ((*state)->decoder->poll)
			due = min_u64(due, (*state)->decoder->poll(*state, monotonic_now()));
	return due;
}

/* A poll that had to wait for a target's CPU would always find that target asleep. */
static void poll_until_next_batch(struct live *live)
{
	u64 due = poll_decoders(live);

	if (due == UINT64_MAX)
		return;
	set_prompt_wakes(true);
	while (due != UINT64_MAX &&
	       !collector_await(live->collector, due - min_u64(due, monotonic_now())))
		due = poll_decoders(live);
	set_prompt_wakes(false);
}

static void finish_decoders(struct live *live)
{
	vec_for_each(state, &live->decoders)
		if ((*state)->decoder->finish)
			(*state)->decoder->finish(*state, live->reached);
	live_probes_end(live, END_EXIT, live->reached);
}

bool live_step(struct live *live)
{
	const struct run *run = live->pipeline.run;
	struct live_tasks *tasks = &live->pipeline.tasks;
	struct batch *batch = &live->batch;

	if (live->start_time && !live->idle_until)
		poll_until_next_batch(live);
	collector_next(live->collector, batch);
	if (!live->start_time) {
		live->start_time = live->gate.accounted_until = run->start_time;
		live->start_monotonic = run->start_monotonic;
	}
	/* There may be no later hit to show that one was dropped. */
	live->pipeline.probe_drops = batch->probe_drops;
	if (batch->has_dropped || batch->lost[LOSS_RING_FULL])
		live->pipeline.stacks.why_missing =
			batch->has_dropped ? STACK_FELL_BEHIND : STACK_RING_FULL;
	order_release(&live->order, buffer_bytes(&batch->records), batch->complete_until,
		      live_take_record, live);
	live->reached = max_u64(live->reached, batch->complete_until);
	if (batch->is_last)
		finish_decoders(live);
	live_flush(live, FLUSH_BATCH, live->reached);
	live_deliver_idle_interval(live, live->reached);
	deliver_notes(live);
	deliver_losses(live);
	live_tasks_look_for_copies(tasks, live->reached);
	if (live->reached >= live->forgot_at + FORGETTING_INTERVAL) {
		live->forgot_at = live->reached;
		live_tasks_forget_exited(tasks, live->reached, live_deliver_exit, live);
	}
	if (!batch->is_last) {
		shared_stacks_sweep(&live->pipeline.stacks, tasks, live->reached);
		live_memory_collect(live);
		live_enforce_cap(live);
	} else {
		live_memory_finish(live);
	}
	stream_tick(live->stream, advance_gate(live, unix_time(live, live->reached)));
	return !batch->is_last;
}
