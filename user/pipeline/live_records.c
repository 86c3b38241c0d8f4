/* Routes records to the decoders, and each hit to the feature that planned its site. */
#include <assert.h>

#include "collect/source.h"
#include "pipeline/live_state.h"

/* Further behind than this, we read no file twice within a batch, whatever the cap says. */
#define MAX_LAG NS_PER_SECOND

/* The kernel takes our perf events away at an exec that gains privileges. BPF reports most. */
static void keep_watching(struct live *live, const struct live_process *process,
			  const struct sample_record *sample)
{
	const struct record_header *record = &sample->header;
	struct live_thread *thread = live_thread_of(&live->pipeline.tasks, record);

	if (thread->is_watched || process->is_joining || sample->state & SAMPLE_EXITING ||
	    record->pid == INTERRUPTS_PID)
		return;
	thread->is_watched = true;
	collector_adopt_thread(live->collector, record->pid, record->tid);
}

struct named_stack pipeline_stack_of(struct pipeline *pipeline, const struct sample_record *sample,
				     struct kernel_stack kernel)
{
	struct live *live = live_of(pipeline);
	const struct record_header *record = &sample->header;
	struct live_process *process = live_process_of(&pipeline->tasks, record);
	struct table_store *tables = pipeline->tasks.tables;
	bool was_handed_over = sample->state & SAMPLE_HANDED_OVER;
	const struct stack_copy *copy =
		was_handed_over ? stack_copies_take(&live->copies, record) : NULL;
	struct found_stack found;

	keep_watching(live, process, sample);
	pipeline->tasks.binaries.now = record->time;
	found.sample = sample;
	found.native.space = &process->space;
	found.kernel = kernel;
	found.native.end = find_user_stack(sample, &process->space, copy, &found.native.user);

	/* Finishing the stack has loaded the tables that BPF lacked. */
	if (was_handed_over && tables && !live->batch.is_last && !process->task.has_exited &&
	    !process->displaced.count)
		table_store_publish(tables, record->pid, &process->space, record->time,
				    &process->published);
	catalog_begin_pending(pipeline->catalog);

	struct named_stack named = name_stack(&live->naming, &process->jit_files, &found);

	if (tables && !was_handed_over && !stack_was_dropped(found.native.end))
		named.flags |= SAMPLE_UNWOUND_IN_BPF;
	return named;
}

void *decoder_process_of(struct decoder_state *state, u32 pid)
{
	const struct probe_decoder *decoder = state->decoder->probes;
	struct decoder_process *process = map_get_pointer(&state->probed, pid);

	if (!process) {
		process = xcalloc(1, decoder->process_size);
		*process = (struct decoder_process){state->pipeline, state, pid};
		map_put_pointer(&state->probed, pid, process);
		decoder->init_process(process);
	}
	return process;
}

static void take_hit(void *context, const void *record)
{
	struct live *live = context;
	struct pipeline *pipeline = &live->pipeline;
	struct probe_hit hit;

	probe_hit_init(&hit, record, pipeline->sites,
		       collector_needs(live->collector)->probes.takes_counters);

	struct decoder_state *state = live->states[hit.site->feature];

	if (!state) /* as for a trigger */
		return;
	pipeline->tasks.binaries.now = hit.at.time;
	hit.process = live_process_of(&pipeline->tasks, &hit.record->header);
	state->decoder->probes->take_hit(decoder_process_of(state, hit.record->header.pid), &hit);
}

static void end_process(struct decoder_process *process, enum end_cause cause, u64 time)
{
	const struct decoder_state *state = process->state;

	state->decoder->probes->end_process(process, cause, time);
	free(process);
}

/* Before a record about tasks is applied: passes on the end of a thread or a program. */
static void follow_task_ends(struct live *live, const struct record_header *record)
{
	/* A new process that has the PID of a known one shows that we missed that one's exit. */
	bool reuses_pid = record->kind == RECORD_FORK && record->pid == record->tid;
	bool is_exec = record->kind == RECORD_EXEC, has_ended = false;
	enum end_cause cause = reuses_pid ? END_UNSEEN : is_exec ? END_EXEC : END_EXIT;

	vec_for_each(state, &live->decoders) {
		struct decoder_process *process = map_get_pointer(&(*state)->probed, record->pid);
		const struct probe_decoder *decoder = (*state)->decoder->probes;

		if (process && record->kind == RECORD_THREAD_EXIT && decoder->end_thread) {
			decoder->end_thread(process, record->tid, record->time);
		} else if (process &&
			   (reuses_pid || is_exec || record->kind == RECORD_PROCESS_EXIT)) {
			map_remove(&(*state)->probed, record->pid);
			end_process(process, cause, record->time);
			has_ended = true;
		}
	}
	if (has_ended)
		live_flush(live, FLUSH_BOUNDARY, record->time);
}

void live_probes_end(struct live *live, enum end_cause cause, u64 time)
{
	vec_for_each(state, &live->decoders) {
		if (!(*state)->decoder->probes ||
		    ((*state)->decoder->probes->outlasts_probes && !live->is_closing))
			continue;
		map_for_each(slot, &(*state)->probed)
			end_process(map_slot_pointer(slot), cause, time);
		map_deinit(&(*state)->probed);
	}
	live_flush(live, FLUSH_BOUNDARY, time);
}

static void take_unheard(void *state, const void *record)
{
	live_probes_end(state, END_UNSEEN, ((const struct record_header *)record)->time);
}

static void take_cost(void *context, const void *whole)
{
	struct live *live = context;
	const struct cost_record *record = whole;
	u64 time = record->header.time;
	struct details details = {0};

	if (record->cut)
		live_probes_end(live, record->cut == CUT_UNHEARD ? END_UNSEEN : END_PAUSE, time);
	pipeline_emit_loss(&live->pipeline, LOSS_UNHEARD, record->unheard_hits, time);
	live_flush(live, FLUSH_BOUNDARY, time);
	vec_for_each(state, &live->decoders)
		if ((*state)->decoder->probes && (*state)->decoder->probes->end_period)
			(*state)->decoder->probes->end_period(*state, record);
	set_amount(&details, DETAIL_HITS, record->hits);
	set_amount(&details, DETAIL_TARGET_NS, record->target_ns);
	set_amount(&details, DETAIL_WEIGHT, (u64)(record->weight * WEIGHT_UNIT));
	if (record->time_weight < record->weight)
		set_amount(&details, DETAIL_TIME_WEIGHT, (u64)(record->time_weight * WEIGHT_UNIT));
	pipeline_emit(&live->pipeline,
		      &(struct event){time, .value = record->cost_ns, .count = record->span_ns,
				      .kind = EVENT_PROBE_COST,
				      .flags = (record->was_off ? PROBES_WERE_OFF : 0) |
					       (record->cost_may_be_low ? COST_MAY_BE_LOW : 0)},
		      &details);
}

static void take_stack_copy(void *state, const void *record)
{
	stack_copies_add(&((struct live *)state)->copies, record);
}

static void take_runtime_code(void *state, const void *record)
{
	struct live *live = state;

	stack_naming_take(&live->naming, record, live->reached);
}

static void take_note(void *state, const void *record)
{
	struct live *live = state;
	const struct note_record *note = record;

	if (note->header.kind == RECORD_LOSS)
		pipeline_report_unseen(&live->pipeline, note->cause, note->header.pid, note->text);
	else
		live_deliver_note(live, note->text, live->reached);
}

static void take_hold(void *state, const void *record)
{
	child_holder_answer(((struct live *)state)->pipeline.options->holder,
			    ((const struct record_header *)record)->pid);
}

static void take_trigger(void *state, const void *whole)
{
	struct live *live = state;
	const struct record_header *record = whole;
	u64 time = unix_time(live, record->time);

	if (record->kind == RECORD_STARTED) {
		live->gate.opens_at = time;
		gate_advance(&live->gate, time);
	} else if (record->kind == RECORD_STOPPED) {
		live_probes_end(live, END_EXIT, record->time);
		live->gate.closes_at = time;
	} else {
		live_flush(live, FLUSH_BOUNDARY, record->time);
		stream_flush(live->stream, gate_release(&live->gate, time));
	}
}

static void take_window_end(void *state, const void *whole)
{
	struct live *live = state;
	const struct record_header *record = whole;

	live_flush(live, FLUSH_WINDOW, record->time - 1);
	live->on_window(live->window_context, unix_time(live, record->time));
	/* Each of the daemon's windows reports these again. */
	map_for_each(slot, &live->unseen) {
		pipeline_emit_loss(&live->pipeline, (u32)slot->key, 1, record->time);
		live_deliver_note(live, map_slot_pointer(slot), record->time);
	}
}

static void take_idle_interval(void *state, const void *whole)
{
	struct live *live = state;
	const struct record_header *record = whole;

	live_deliver_idle_interval(live, record->time);
	live->idle_until = record->kind == RECORD_IDLE_END ? 0 : record->time;
	live->resumed_at = record->time;
	live->is_suspended = record->kind == RECORD_SUSPENSION;
}

const struct record_route core_routes[] = {
	{RECORD_PROBE, take_hit},
	{RECORD_UNHEARD, take_unheard},
	{RECORD_PROBE_COST, take_cost},
	{RECORD_HANDOVER, take_stack_copy},
	{RECORD_STACK_PAGE, take_stack_copy},
	{RECORD_RUNTIME_CODE, take_runtime_code},
	{RECORD_NOTE, take_note},
	{RECORD_LOSS, take_note},
	{RECORD_HOLD, take_hold},
	{RECORD_STARTED, take_trigger},
	{RECORD_STOPPED, take_trigger},
	{RECORD_DUMP, take_trigger},
	{RECORD_WINDOW_END, take_window_end},
	{RECORD_IDLE_BEGIN, take_idle_interval},
	{RECORD_SUSPENSION, take_idle_interval},
	{RECORD_IDLE_END, take_idle_interval},
	{0},
};

void live_add_routes(struct live *live, const struct record_route *routes, void *state)
{
	for (const struct record_route *route = routes; route && route->take; route++) {
		assert(!live->routes[route->kind].take);
		live->routes[route->kind].take = route->take;
		live->routes[route->kind].state = state;
	}
}

void live_take_record(void *context, const struct record_header *record)
{
	struct live *live = context;
	u8 kind = record->kind;

	if (live->routes[kind].take) {
		live->routes[kind].take(live->routes[kind].state, record);
	} else {
		follow_task_ends(live, record);
		live_tasks_apply(&live->pipeline.tasks, record);
	}
	live->reached = max_u64(live->reached, record->time);
	if (live->pipeline.tasks.binaries.loads != live->memory.loads &&
	    monotonic_now() < record->time + MAX_LAG)
		live_enforce_cap(live);
}
