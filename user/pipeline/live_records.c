#include "features/heap/events.h"
#include "pipeline/live_state.h"

/* Further behind than this, we read no file twice within a batch, whatever the cap says. */
#define MAX_LAG NS_PER_SECOND
#define INTERVAL_STEPS 8 /* in a period */

/* The kernel takes our perf events away at an exec that gains privileges. BPF tells of most. */
static void keep_watching(struct live *live, const struct live_process *process,
			  const struct sample_record *sample)
{
	const struct record_header *record = &sample->header;
	struct live_thread *thread = live_thread_of(&live->tasks, record);

	if (thread->is_watched || process->is_joining || sample->state & SAMPLE_EXITING ||
	    record->pid == INTERRUPTS_PID)
		return;
	thread->is_watched = true;
	collector_adopt_thread(live->collector, record->pid, record->tid);
}

/* The stack is left in the catalog's draft, for the caller to trim. */
static struct named_stack take_stack(struct live *live, const struct sample_record *sample,
				     struct kernel_stack kernel)
{
	const struct record_header *record = &sample->header;
	struct live_process *process = live_process_of(&live->tasks, record);
	struct table_store *tables = live->tasks.tables;
	bool was_handed_over = sample->state & SAMPLE_HANDED_OVER;
	const struct stack_copy *copy =
		was_handed_over ? stack_copies_take(&live->copies, record) : NULL;
	struct found_stack found;

	keep_watching(live, process, sample);
	live->tasks.binaries.now = record->time;
	found.sample = sample;
	found.space = &process->space;
	found.kernel = kernel;
	found.end = find_user_stack(sample, &process->space, copy, &found.user);

	/* Finishing the stack has loaded the tables that BPF lacked. */
	if (was_handed_over && tables && !live->batch.is_last && !process->task.has_exited &&
	    !process->displaced.count)
		table_store_publish(tables, record->pid, &process->space, record->time,
				    &process->published);

	catalog_open_draft(live->namer.catalog);

	struct named_stack named = name_stack(&live->naming, &process->naming, &found);

	if (tables && !was_handed_over && !stack_was_dropped(found.end))
		named.flags |= SAMPLE_UNWOUND_IN_BPF;
	return named;
}

/* It only places a sample on a timeline, and takes less room in a recording if it is round. */
static u64 rounded_interval(const struct sample_record *sample)
{
	u64 step = sample->weight_ns / INTERVAL_STEPS + 1;

	return sample->interval_ns ? (sample->interval_ns + step / 2) / step * step ?: 1 : 0;
}

static void take_sample(struct live *live, const struct sample_record *sample)
{
	struct kernel_stack kernel = kernel_stack_of(sample);

	/* The kernel itself counts the time that a CPU is idle. */
	if (sample->header.pid == INTERRUPTS_PID &&
	    !kernel_context_name(kernel_context_of(&live->namer, kernel)))
		return;

	struct named_stack named = take_stack(live, sample, kernel);
	struct live_thread *thread = live_thread_of(&live->tasks, &sample->header);
	u32 labels = live_labels_of_sample(&live->labels, thread, sample, named.stack);
	struct event event = {.time = sample->header.time,
			      .kind = EVENT_CPU_SAMPLE,
			      .value = sample->weight_ns,
			      .stack = named.stack,
			      .labels = labels,
			      .flags = named.flags};

	if (sample->header.kind == RECORD_GROWTH) {
		event.kind = EVENT_ALLOCATION;
		event.flags |= METHOD_GROWTH << BLOCK_METHOD_SHIFT;
	} else {
		event.age = rounded_interval(sample);
		if (judge_saturation(&thread->utilization, &live->cpus, sample))
			event.flags |= SAMPLE_IS_SATURATED;
	}
	trim_stack(&live->stream->trimmer, &event, 1);
	live_deliver_for(live, &sample->header, &event);
}

static void take_wait_stack(struct live *live, const struct sample_record *sample)
{
	struct named_stack named =
		take_stack(live, sample, from_scheduler_on(&live->namer, kernel_stack_of(sample)));

	live_waits_add_stack(&live->waits, live_process_of(&live->tasks, &sample->header),
			     live_thread_of(&live->tasks, &sample->header), sample->id, named);
}

static void deliver_wait(void *context, const struct wait_record *record, struct event *wait)
{
	struct live *live = context;
	const struct record_header *header = &record->header;

	wait->labels = live_labels_by_id(&live->labels, live_process_of(&live->tasks, header),
					 &live_thread_of(&live->tasks, header)->labels.of_waits,
					 record->labels);
	live_deliver_for(live, header, wait);
}

static void take_idle(struct live *live, const struct idle_record *record)
{
	u64 parts = record->span_ns / MAX_EVENT_SPAN + 1;

	for (u64 later = parts; later--;)
		live_deliver(live, &(struct event){
					   .time = unix_time(
						   live, record->header.time -
								 later * (record->span_ns / parts)),
					   .kind = EVENT_IDLE,
					   .value = record->idle_ns / parts,
					   .count = record->span_ns / parts});
}

static void take_probe_stack(struct live *live, const struct sample_record *sample)
{
	struct named_stack named = take_stack(live, sample, kernel_stack_of(sample));

	live_thread_of(&live->tasks, &sample->header)->probe_stack = (struct probe_stack){
		sample->header.time, 0,
		trim_named_stack(&live->stream->trimmer, EVENT_CALL, named, 1)};
}

static void take_heap_stack(struct live *live, const struct sample_record *sample)
{
	struct named_stack named = take_stack(live, sample, kernel_stack_of(sample));

	named = without_allocator(live->namer.catalog, named);
	if (sample->id & UNIQUE_STACK)
		live_thread_of(&live->tasks, &sample->header)->heap_stack = (struct probe_stack){
			sample->id, 0,
			trim_named_stack(&live->stream->trimmer, EVENT_ALLOCATION, named, 1)};
	else
		shared_stacks_add(&live->shared_stacks,
				  live_process_of(&live->tasks, &sample->header), sample->id,
				  EVENT_ALLOCATION, named);
}

static void take_cost(struct live *live, const struct cost_record *record)
{
	auto_buffer struct buffer storage = {0};
	struct details details = {0};

	if (record->cut)
		live_probes_end(&live->probes, record->cut == CUT_UNHEARD ? CALL_UNTIMED : CALL_CUT,
				record->header.time);
	if (record->unheard_hits)
		live_deliver(live, &(struct event){.time = unix_time(live, record->header.time),
						   .value = record->unheard_hits,
						   .kind = EVENT_LOSS,
						   .flags = LOSS_UNHEARD});
	live_probes_flush(&live->probes, record->header.time, true);
	live_heap_account(&live->probes, record);
	set_amount(&details, DETAIL_HITS, record->hits);
	set_amount(&details, DETAIL_TARGET_NS, record->target_ns);
	set_amount(&details, DETAIL_WEIGHT, (u64)(record->weight * WEIGHT_UNIT));
	if (record->time_weight < record->weight)
		set_amount(&details, DETAIL_TIME_WEIGHT, (u64)(record->time_weight * WEIGHT_UNIT));
	live_deliver(live, &(struct event){.time = unix_time(live, record->header.time),
					   .value = record->cost_ns,
					   .count = record->span_ns,
					   .kind = EVENT_PROBE_COST,
					   .flags = (record->was_off ? PROBES_WERE_OFF : 0) |
						    (record->cost_may_be_low ? COST_MAY_BE_LOW : 0),
					   .payload = encode_details(&details, &storage)});
}

static void take_trigger(struct live *live, const struct record_header *record)
{
	u64 time = unix_time(live, record->time);

	if (record->kind == RECORD_STARTED) {
		live->gate.opens_at = time;
		gate_advance(&live->gate, time);
	} else if (record->kind == RECORD_STOPPED) {
		live_probes_end(&live->probes, CALL_UNFINISHED, record->time);
		live->gate.closes_at = time;
	} else {
		live_probes_flush(&live->probes, record->time, true);
		stream_flush(live->stream, gate_release(&live->gate, time));
	}
}

static void take_turn(struct live *live, const struct record_header *record)
{
	if (record->kind == RECORD_WINDOW_END) {
		live_probes_flush(&live->probes, record->time - 1, true);
		live_probes_recall_taken_off(&live->probes, record->time - 1);
		live->on_window(live->window_context, unix_time(live, record->time));
		live_losses_repeat(live, record->time);
		return;
	}
	live_deliver_rest(live, record->time);
	live->rested_until = record->kind == RECORD_REST_END ? 0 : record->time;
	live->is_suspended = record->kind == RECORD_SUSPENSION;
}

void live_take_record(void *context, const struct record_header *record)
{
	struct live *live = context;
	const void *whole = record;

	switch (record->kind) {
	case RECORD_SAMPLE:
	case RECORD_GROWTH:
		take_sample(live, whole);
		break;
	case RECORD_HANDOVER:
	case RECORD_STACK_PAGE:
		stack_copies_add(&live->copies, record);
		break;
	case RECORD_WAIT:
		live_waits_take(&live->waits, live_process_of(&live->tasks, record),
				live_thread_of(&live->tasks, record), whole, deliver_wait, live);
		break;
	case RECORD_LABELS:
	case RECORD_WAIT_LABELS:
	case RECORD_PROBE_LABELS:
		live_labels_take(&live->labels, live_process_of(&live->tasks, record),
				 live_thread_of(&live->tasks, record), whole);
		break;
	case RECORD_RUNTIME_CODE:
		python_codes_add(&live->naming.python.codes, whole, live->reached);
		break;
	case RECORD_WAIT_STACK:
		take_wait_stack(live, whole);
		break;
	case RECORD_WAKER_STACK:
		live_waits_add_waker(&live->waits, whole);
		break;
	case RECORD_IDLE:
		take_idle(live, whole);
		break;
	case RECORD_NOTE:
		live_deliver_own_note(live, ((const struct note_record *)record)->text);
		break;
	case RECORD_HOLD:
		child_holder_answer(collector_options(live->collector)->holder, record->pid);
		break;
	case RECORD_LOSS:
		live_losses_add(live, ((const struct note_record *)record)->cause, record->pid,
				((const struct note_record *)record)->text);
		break;
	case RECORD_PROBE:
		live_probes_take(&live->probes, whole);
		break;
	case RECORD_PROBE_STACK:
		take_probe_stack(live, whole);
		break;
	case RECORD_HEAP_STACK:
		take_heap_stack(live, whole);
		break;
	case RECORD_PROBE_COST:
		take_cost(live, whole);
		break;
	case RECORD_UNHEARD:
		live_probes_end(&live->probes, CALL_UNTIMED, record->time);
		break;
	case RECORD_TAKEN_OFF:
		live_probes_take_off(&live->probes, whole);
		break;
	case RECORD_STARTED:
	case RECORD_STOPPED:
	case RECORD_DUMP:
		take_trigger(live, record);
		break;
	case RECORD_WINDOW_END ... RECORD_REST_END:
		take_turn(live, record);
		break;
	default:
		live_probes_follow(&live->probes, record);
		live_tasks_apply(&live->tasks, record);
	}
	live->reached = max_u64(live->reached, record->time);
	if (live->tasks.binaries.loads != live->memory.loads &&
	    monotonic_now() < record->time + MAX_LAG)
		live_enforce_cap(live);
}
