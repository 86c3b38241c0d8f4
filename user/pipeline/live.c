#include "collect/source.h"
#include "pipeline/live_state.h"

#define FORGETTING_INTERVAL (250 * NS_PER_MS)
#define MAX_KEPT_SIZE (256 * MIB)
#define KEPT_MEMORY_DIVISOR 4
#define MAX_JIT_NAMES_SIZE (256 * MIB)
#define JIT_MEMORY_DIVISOR 4

struct live *live_create(struct collector *collector, struct stream *stream,
			 const struct selection *selection)
{
	const struct collector_options *options = collector_options(collector);
	struct programs *programs = collector_programs(collector);
	struct probe_watch *probes = collector_probes(collector);
	struct live *live = NEW(struct live);

	*live = (struct live){
		.collector = collector,
		.stream = stream,
		.gate = {live_pass_on, live, options->keep_last_ns,
			 min_u64(MAX_KEPT_SIZE,
				 (options->max_memory ?: UINT64_MAX) / KEPT_MEMORY_DIVISOR),
			 options->probes.start_at.count ? UINT64_MAX : 0, UINT64_MAX},
		.filter = {selection, stream},
		.tasks = {.programs = programs,
			  .binaries = {&options->search, collector_read_limits(options)}},
		.naming = {&live->namer, .jit_room = {min_u64(MAX_JIT_NAMES_SIZE,
							      (options->max_memory ?: UINT64_MAX) /
								      JIT_MEMORY_DIVISOR)}},
		.shared_stacks = {&stream->trimmer, STACK_RING_FULL},
		.waits = {&live->namer, &live->shared_stacks},
		.labels = {selection, {&stream->results.catalog}},
		.probes = {&options->probes,
			   probes ? probe_watch_store(probes) : NULL,
			   &live->tasks,
			   &live->labels,
			   live_deliver_timed,
			   live,
			   {&live->namer},
			   {MAX_BLOCKS, &live->shared_stacks}},
		.memory = {options->max_memory, &live->tasks, &live->namer, collector,
			   &stream->trimmer, &live->probes.heap},
	};
	if (programs_unwind_in_bpf(programs))
		live->tasks.tables = table_store_create(programs, options->max_memory);
	if (live->tasks.tables && source_needs(options).early_tables &&
	    !options->probes.processes.count) {
		record_list known = {0};

		collector_preview(collector, &known);
		live_tasks_prepare(&live->tasks, &known, !options->targets.is_before_exec);
		vec_deinit(&known);
	}
	namer_init(&live->namer, &stream->results.catalog);
	/* The first waits come at once, and BPF gets no tables while we read this. */
	if (options->follows_waits)
		namer_read_kernel(&live->namer);
	stream->has_trimmed_blocks = true;
	stream->results.max_memory = options->max_memory;
	live_memory_start(&live->memory);
	return live;
}

bool live_check_cap(const struct live *live, struct error *error)
{
	return live_memory_check_start(&live->memory, error);
}

void live_destroy(struct live *live)
{
	if (!live)
		return;
	stack_copies_deinit(&live->copies);
	vec_deinit(&live->cpus);
	live_probes_deinit(&live->probes);
	gate_deinit(&live->gate);
	namer_deinit(&live->namer);
	python_stacks_deinit(&live->naming.python);
	live_labels_deinit(&live->labels);
	live_losses_deinit(&live->losses);
	live_waits_deinit(&live->waits);
	shared_stacks_deinit(&live->shared_stacks);
	live_tasks_deinit(&live->tasks);
	table_store_destroy(live->tasks.tables);
	filter_deinit(&live->filter);
	order_deinit(&live->order);
	buffer_deinit(&live->batch.records);
	free(live);
}

static void tell_of_exit(void *context, u32 pid, const struct live_process *process)
{
	struct live *live = context;
	struct record_header record = {.time = live->reached, .pid = pid, .tid = pid};
	struct event event = event_for(live, &record, EVENT_EXIT);

	live_losses_forget(&live->losses, pid);
	if (process->task.was_announced)
		live_deliver(live, &event);
}

static void deliver_notes(struct live *live)
{
	vec_for_each(note, &live->namer.notes)
		live_deliver_note(live, *note);
	vec_for_each(note, &live->labels.limits.notes)
		live_deliver_note(live, *note);
	live->namer.notes.count = live->labels.limits.notes.count = 0;
}

static void deliver_losses(struct live *live, u64 now)
{
	for (enum loss_cause cause = 0; cause < LOSS_CAUSE_LIMIT; cause++) {
		if (!live->batch.lost[cause])
			continue;
		live_tasks_doubt(&live->tasks);
		live_deliver(live, &(struct event){.time = now,
						   .kind = EVENT_LOSS,
						   .flags = cause,
						   .value = live->batch.lost[cause]});
	}
}

/* Returns the time up to which all events have been handed on. */
static u64 advance_gate(struct live *live, u64 now)
{
	if (live->gate.has_overflowed && !live->has_told_of_overflow) {
		live->has_told_of_overflow = true;
		live_deliver_own_note(
			live, "--keep-last ran out of room, and held less than its time; trace "
			      "fewer calls, or add --slower-than");
	}
	if (!live->batch.is_last)
		return gate_advance(&live->gate, now);
	if (live->gate.opens_at == UINT64_MAX)
		live_deliver_own_note(
			live, "the target never reached --start-at, so nothing was recorded");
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
	live_tasks_unannounce(&live->tasks);
	/* Their open calls, coroutines and blocks all refer to it. */
	if (collector_probes(live->collector))
		return;
	catalog_init(catalog);
	for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
		*texts[i] = catalog_copy_string(catalog, &old, *texts[i]);
	vec_for_each(note, &results->quality.notes)
		*note = catalog_copy_string(catalog, &old, *note);
	live_tasks_move(&live->tasks, catalog, &old);
	shared_stacks_restart(&live->shared_stacks);
	namer_restart(&live->namer);
	python_codes_restart(&live->naming.python.codes);
	live_labels_deinit(&live->labels);
	live->labels = (struct live_labels){live->filter.selection, {catalog}};
	catalog_deinit(&old);
}

void live_enforce_cap(struct live *live)
{
	if (live_memory_enforce(&live->memory, live->reached) || live->has_passed_cap)
		return;
	live->has_passed_cap = true;
	/* The daemon's results begin afresh with each window. */
	if (live->on_window) {
		live_deliver_own_note(live, CANNOT_HOLD_CAP "; raise it, or shorten --window");
		return;
	}
	live_deliver_own_note(live, STOPPED_FOR_CAP);
	collector_stop(live->collector);
}

bool live_has_passed_cap(const struct live *live)
{
	return live->has_passed_cap;
}

bool live_step(struct live *live)
{
	struct batch *batch = &live->batch;

	collector_next(live->collector, batch);
	if (!live->start_time) {
		live->start_time = live->gate.accounted_until =
			live->stream->results.run.start_time;
		live->start_monotonic = live->stream->results.run.start_monotonic;
	}
	/* No later hit may come, to tell that the end of a call was dropped. */
	live->probes.drops = batch->probe_drops;
	if (batch->has_dropped || batch->lost[LOSS_RING_FULL])
		live->shared_stacks.why_missing =
			batch->has_dropped ? STACK_FELL_BEHIND : STACK_RING_FULL;
	order_release(&live->order, buffer_bytes(&batch->records), batch->complete_until,
		      live_take_record, live);
	live->reached = max_u64(live->reached, batch->complete_until);

	u64 now = unix_time(live, live->reached);

	if (batch->is_last)
		live_probes_end(&live->probes, CALL_UNFINISHED, live->reached);
	live_probes_flush(&live->probes, live->reached, false);
	live_deliver_rest(live, live->reached);
	deliver_notes(live);
	deliver_losses(live, now);
	live_tasks_look_for_copies(&live->tasks, live->reached);
	if (live->reached >= live->forgot_at + FORGETTING_INTERVAL) {
		live->forgot_at = live->reached;
		live_tasks_forget_exited(&live->tasks, live->reached, tell_of_exit, live);
	}
	if (!batch->is_last) {
		shared_stacks_sweep(&live->shared_stacks, &live->tasks, live->reached);
		live_memory_collect(&live->memory, live->reached);
		live_enforce_cap(live);
	} else {
		live_memory_finish(&live->memory);
	}
	stream_tick(live->stream, advance_gate(live, now));
	return !batch->is_last;
}
