/* Hands each hit to the feature that planned its site, and reports ends and costs to all of them.
 */
#include "collect/source.h"
#include "pipeline/live_state.h"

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

void live_probes_follow(struct live *live, const struct record_header *record)
{
	/* A new process that has the PID of a known one shows that we missed that one's exit. */
	bool reuses_pid = record->kind == RECORD_FORK && record->pid == record->tid;
	bool is_exec = record->kind == RECORD_EXEC, has_ended = false;

	vec_for_each(state, &live->decoders) {
		struct decoder_process *process = map_get_pointer(&(*state)->probed, record->pid);
		const struct probe_decoder *decoder = (*state)->decoder->probes;

		if (process && record->kind == RECORD_THREAD_EXIT && decoder->end_thread) {
			decoder->end_thread(process, record->tid, record->time);
		} else if (process &&
			   (reuses_pid || is_exec || record->kind == RECORD_PROCESS_EXIT)) {
			map_remove(&(*state)->probed, record->pid);
			end_process(process,
				    reuses_pid ? END_UNSEEN
				    : is_exec  ? END_EXEC
					       : END_EXIT,
				    record->time);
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
		      &(struct event){.time = time,
				      .value = record->cost_ns,
				      .count = record->span_ns,
				      .kind = EVENT_PROBE_COST,
				      .flags = (record->was_off ? PROBES_WERE_OFF : 0) |
					       (record->cost_may_be_low ? COST_MAY_BE_LOW : 0)},
		      &details);
}

const struct record_route probe_routes[] = {
	{RECORD_PROBE, take_hit},
	{RECORD_UNHEARD, take_unheard},
	{RECORD_PROBE_COST, take_cost},
	{0},
};
