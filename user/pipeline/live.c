#include "pipeline/live.h"

#include "model/memory.h"
#include "model/place.h"
#include "pipeline/gate.h"
#include "pipeline/live_memory.h"
#include "pipeline/live_probes.h"
#include "pipeline/live_waits.h"
#include "pipeline/order.h"

#define FORGETTING_INTERVAL (250 * NS_PER_MS)
/* Further behind than this, we read no file twice within a batch, whatever the cap says. */
#define MAX_LAG NS_PER_SECOND
#define MAX_KEPT_SIZE (256 * MIB)
#define KEPT_MEMORY_DIVISOR 4
#define MAX_BLOCKS 40000000
#define MEMORY_FOR_BLOCK 128 /* of the cap; a block takes about half of that */
#define MAX_JIT_NAMES_SIZE (256 * MIB)
#define JIT_MEMORY_DIVISOR 4
#define INTERRUPTS_PID 0

struct live {
	struct collector *collector;
	struct stream *stream;
	struct gate gate;
	struct filter filter;
	struct batch batch;
	struct order order;
	struct live_tasks tasks;
	struct live_waits waits;
	struct live_labels labels;
	struct live_probes probes;
	struct live_memory memory;
	struct namer namer;
	struct stack_naming naming;
	struct map copies;		 /* a struct stack_copy for each CPU */
	u64 reached;			 /* the latest time that has been handed on */
	u64 start_time, start_monotonic; /* what the two clocks read at one moment */
	window_visitor *on_window;
	void *window_context;
	u64 rested_until; /* as far as events have told; 0 outside a rest */
	u64 forgot_at;
	bool has_passed_cap, has_told_of_overflow;
};

static void pass_on(void *context, const struct event *event);
static void deliver_timed(void *context, struct event *event);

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
		.gate = {pass_on, live, options->keep_last_ns,
			 min_u64(MAX_KEPT_SIZE,
				 (options->max_memory ?: UINT64_MAX) / KEPT_MEMORY_DIVISOR),
			 options->probes.start_at.count ? UINT64_MAX : 0, UINT64_MAX},
		.filter = {selection, stream},
		.tasks = {.programs = programs,
			  .binaries = {&options->search, collector_read_limits(options)}},
		.naming = {&live->namer, .jit_room = {min_u64(MAX_JIT_NAMES_SIZE,
							      (options->max_memory ?: UINT64_MAX) /
								      JIT_MEMORY_DIVISOR)}},
		.waits = {&live->namer},
		.labels = {selection, {&stream->results.catalog}},
		.probes = {&options->probes,
			   probes ? probe_watch_store(probes) : NULL,
			   &live->tasks,
			   &live->labels,
			   deliver_timed,
			   live,
			   {&live->namer},
			   {min_u64(MAX_BLOCKS,
				    (options->max_memory ?: UINT64_MAX) / MEMORY_FOR_BLOCK)}},
		.memory = {options->max_memory, &live->tasks, &live->namer,
			   collector_files(collector)},
	};
	if (programs_unwind_in_bpf(programs))
		live->tasks.tables = table_store_create(programs, options->max_memory);
	if (live->tasks.tables && options->probes.alloc == ALLOC_EXACT &&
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
	return live;
}

void live_destroy(struct live *live)
{
	if (!live)
		return;
	map_for_each(slot, &live->copies) {
		struct stack_copy *copy = map_slot_pointer(slot);

		vec_deinit(&copy->pages);
		free(copy);
	}
	map_deinit(&live->copies);
	live_probes_deinit(&live->probes);
	gate_deinit(&live->gate);
	namer_deinit(&live->namer);
	python_stacks_deinit(&live->naming.python);
	live_labels_deinit(&live->labels);
	live_waits_deinit(&live->waits);
	live_tasks_deinit(&live->tasks);
	table_store_destroy(live->tasks.tables);
	filter_deinit(&live->filter);
	order_deinit(&live->order);
	buffer_deinit(&live->batch.records);
	free(live);
}

static u64 unix_time(const struct live *live, u64 monotonic)
{
	return live->start_time + max_u64(monotonic, live->start_monotonic) - live->start_monotonic;
}

static struct event event_for(const struct live *live, const struct record_header *record,
			      enum event_kind kind)
{
	return (struct event){
		.time = unix_time(live, record->time),
		.kind = kind,
		.cpu = record->cpu,
		.pid = record->pid,
		.tid = record->tid,
	};
}

static void pass_on(void *context, const struct event *event)
{
	struct live *live = context;

	if (selection_narrows(live->filter.selection))
		filter_take(&live->filter, event);
	else
		stream_deliver(live->stream, event);
}

static void deliver(struct live *live, const struct event *event)
{
	if (live->stream->results.run.has_gaps)
		gate_take(&live->gate, event);
	else
		pass_on(live, event);
}

static void deliver_note(struct live *live, u32 text)
{
	deliver(live, &(struct event){.time = unix_time(live, live->reached),
				      .kind = EVENT_NOTE,
				      .text = text});
}

static void deliver_own_note(struct live *live, const char *text)
{
	deliver_note(live, catalog_add_string(&live->stream->results.catalog, text));
}

static u32 add_place(struct catalog *catalog, const struct place *place)
{
	return place ? catalog_add_place(catalog,
					 (const char *[PLACE_KEY_LIMIT]){
						 [PLACE_CONTAINER] = place->container,
						 [PLACE_POD] = place->pod,
						 [PLACE_NAMESPACE] = place->namespace,
						 [PLACE_UNIT] = place->unit,
						 [PLACE_CGROUP] = place->cgroup,
						 [PLACE_CONTAINER_ID] = place->container_id,
					 })
		     : 0;
}

static void announce(struct live *live, struct live_task *task, struct event event)
{
	task->is_announced = task->was_announced = true;
	event.text = task->given_name
			     ?: catalog_add_string(&live->stream->results.catalog,
						   event.pid == INTERRUPTS_PID ? "[interrupts]"
									       : task->name);
	deliver(live, &event);
}

/* Tasks are named with their first event, so the many that have none take no room. */
static void announce_tasks(struct live *live, const struct record_header *now)
{
	struct live_process *process = live_process_of(&live->tasks, now);
	struct live_thread *thread = live_thread_of(&live->tasks, now);

	if (!process->task.is_announced) {
		struct event naming = event_for(live, now, EVENT_PROCESS);

		naming.value = unix_time(live, process->first_seen);
		naming.labels = add_place(&live->stream->results.catalog, process->place);
		announce(live, &process->task, naming);
	}
	if (!thread->task.is_announced)
		announce(live, &thread->task, event_for(live, now, EVENT_THREAD));
}

/* For an event whose time is monotonic. */
static void deliver_timed(void *context, struct event *event)
{
	struct live *live = context;
	struct record_header now = {event->time, .cpu = event->cpu, .pid = event->pid,
				    .tid = event->tid};

	if (live->rested_until && event_has_thread(event) && event->time >= live->rested_until &&
	    event->kind != EVENT_HEAP_END && event->kind != EVENT_CENSUS && !event_is_span(event))
		return;
	if (event_has_thread(event))
		announce_tasks(live, &now);
	event->flags |= event->time < live->reached && event_has_thread(event) ? SAMPLE_LATE : 0;
	event->time = unix_time(live, event->time);
	deliver(live, event);
}

static void deliver_for(struct live *live, const struct record_header *record, struct event *event)
{
	event->cpu = record->cpu;
	event->pid = record->pid;
	event->tid = record->tid;
	if (live->stream->results.run.has_coroutines)
		live_probes_attribute(&live->probes, event);
	if (event->kind != EVENT_WAIT || live->stream->results.run.has_waits)
		deliver_timed(live, event);
}

static void enforce_cap(struct live *live)
{
	if (live_memory_enforce(&live->memory, live->reached) || live->has_passed_cap)
		return;
	live->has_passed_cap = true;
	deliver_own_note(live, "--max-memory was passed, as the results and the BPF maps alone "
			       "take more; raise it, or make shorter runs");
}

static struct stack_copy *copy_on(struct live *live, u16 cpu)
{
	struct stack_copy *copy = map_get_pointer(&live->copies, cpu);

	if (!copy) {
		copy = NEW(struct stack_copy);
		map_put_pointer(&live->copies, cpu, copy);
	}
	return copy;
}

/* The kernel takes our perf events away from a thread that runs a set-user-ID program. */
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

static struct named_stack take_stack(struct live *live, const struct sample_record *sample,
				     struct kernel_stack kernel)
{
	const struct record_header *record = &sample->header;
	struct live_process *process = live_process_of(&live->tasks, record);
	struct table_store *tables = live->tasks.tables;
	bool was_handed_over = sample->state & SAMPLE_HANDED_OVER;
	const struct stack_copy *copy = was_handed_over ? copy_on(live, record->cpu) : NULL;
	struct found_stack found;

	keep_watching(live, process, sample);
	if (copy && copy->handover.header.time != record->time)
		copy = NULL;
	live->tasks.binaries.now = record->time;
	found.sample = sample;
	found.space = &process->space;
	found.kernel = kernel;
	found.end = find_user_stack(sample, &process->space, copy, &found.user);

	/* Finishing the stack has loaded the tables that BPF lacked. */
	if (was_handed_over && tables && !live->batch.is_last && !process->task.has_exited)
		table_store_publish(tables, record->pid, &process->space, record->time,
				    &process->published);

	struct named_stack named = name_stack(&live->naming, &process->naming, &found);

	if (tables && !was_handed_over && found.end != STACK_RING_FULL)
		named.flags |= SAMPLE_UNWOUND_IN_BPF;
	if (live->memory.cap && monotonic_now() < record->time + MAX_LAG)
		enforce_cap(live);
	return named;
}

static void take_sample(struct live *live, const struct sample_record *sample)
{
	struct kernel_stack kernel = kernel_stack_of(sample);

	/* The kernel itself counts the time that a CPU is idle. */
	if (sample->header.pid == INTERRUPTS_PID &&
	    !kernel_context_name(kernel_context_of(&live->namer, kernel)))
		return;

	struct named_stack named = take_stack(live, sample, kernel);
	u32 labels = live_labels_of_sample(
		&live->labels, live_thread_of(&live->tasks, &sample->header), sample, named.stack);
	struct event event = {.time = sample->header.time,
			      .kind = EVENT_CPU_SAMPLE,
			      .value = sample->weight_ns,
			      .stack = named.stack,
			      .labels = labels,
			      .flags = named.flags};

	if (sample->header.kind == RECORD_GROWTH) {
		event.kind = EVENT_ALLOCATION;
		event.flags |= METHOD_GROWTH << BLOCK_METHOD_SHIFT;
	}
	deliver_for(live, &sample->header, &event);
}

static void take_wait_stack(struct live *live, const struct sample_record *sample)
{
	struct named_stack named =
		take_stack(live, sample, from_scheduler_on(&live->namer, kernel_stack_of(sample)));

	live_waits_add_stack(live_process_of(&live->tasks, &sample->header),
			     live_thread_of(&live->tasks, &sample->header), sample->id, named);
}

static void deliver_wait(void *context, const struct wait_record *record, struct event *wait)
{
	struct live *live = context;
	const struct record_header *header = &record->header;

	wait->labels = live_labels_by_id(&live->labels, live_process_of(&live->tasks, header),
					 &live_thread_of(&live->tasks, header)->labels.of_waits,
					 record->labels);
	deliver_for(live, header, wait);
}

static void take_idle(struct live *live, const struct idle_record *record)
{
	u64 parts = record->span_ns / MAX_EVENT_SPAN + 1;

	for (u64 later = parts; later--;)
		deliver(live,
			&(struct event){
				.time = unix_time(live, record->header.time -
								later * (record->span_ns / parts)),
				.kind = EVENT_IDLE,
				.value = record->idle_ns / parts,
				.count = record->span_ns / parts});
}

static void take_probe_stack(struct live *live, const struct sample_record *sample)
{
	struct named_stack named = take_stack(live, sample, kernel_stack_of(sample));

	live_thread_of(&live->tasks, &sample->header)->probe_stack =
		(struct probe_stack){sample->header.time, 0, named};
}

static void take_heap_stack(struct live *live, const struct sample_record *sample)
{
	struct named_stack named = take_stack(live, sample, kernel_stack_of(sample));

	named.stack = without_allocator(live->namer.catalog, named.stack);
	if (sample->id & UNIQUE_STACK)
		live_thread_of(&live->tasks, &sample->header)->heap_stack =
			(struct probe_stack){sample->id, 0, named};
	else
		map_put(&live_process_of(&live->tasks, &sample->header)->shared_stacks, sample->id,
			pair_key(named.flags, named.stack));
}

static void take_cost(struct live *live, const struct cost_record *record)
{
	auto_buffer struct buffer storage = {0};
	struct details details = {0};

	if (record->cuts_calls)
		live_probes_end(&live->probes, CALL_CUT, record->header.time);
	live_probes_flush(&live->probes, record->header.time, true);
	live_heap_account(&live->probes, record);
	set_amount(&details, DETAIL_HITS, record->hits);
	set_amount(&details, DETAIL_TARGET_NS, record->target_ns);
	set_amount(&details, DETAIL_WEIGHT, (u64)(record->weight * WEIGHT_UNIT));
	deliver(live, &(struct event){.time = unix_time(live, record->header.time),
				      .value = record->cost_ns,
				      .count = record->span_ns,
				      .kind = EVENT_PROBE_COST,
				      .flags = record->was_off ? PROBES_WERE_OFF : 0,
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

static void deliver_rest(struct live *live, u64 until)
{
	while (live->rested_until && live->rested_until < until) {
		u64 span = min_u64(until - live->rested_until, MAX_EVENT_SPAN);

		live->rested_until += span;
		deliver(live, &(struct event){.time = unix_time(live, live->rested_until),
					      .count = span,
					      .kind = EVENT_GAP,
					      .flags = GAP_IS_REST});
	}
}

static void take_turn(struct live *live, const struct record_header *record)
{
	if (record->kind == RECORD_WINDOW_END) {
		live_probes_flush(&live->probes, record->time - 1, true);
		live->on_window(live->window_context, unix_time(live, record->time));
		return;
	}
	deliver_rest(live, record->time);
	live->rested_until = record->kind == RECORD_REST_BEGIN ? record->time : 0;
}

static void take_copy(struct live *live, const struct record_header *record)
{
	struct stack_copy *copy = copy_on(live, record->cpu);

	if (record->kind == RECORD_HANDOVER) {
		copy->handover = *(const struct handover_record *)record;
		copy->pages.count = 0;
	} else if (copy->handover.header.time == record->time) {
		vec_push(&copy->pages, *(const struct stack_page_record *)record);
	}
}

static void take_record(void *context, const struct record_header *record)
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
		take_copy(live, record);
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
	case RECORD_PYTHON_CODE:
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
		deliver_own_note(live, ((const struct note_record *)record)->text);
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
}

static void tell_of_exit(void *context, u32 pid, const struct live_process *process)
{
	struct live *live = context;
	struct record_header record = {.time = live->reached, .pid = pid, .tid = pid};
	struct event event = event_for(live, &record, EVENT_EXIT);

	if (process->task.was_announced)
		deliver(live, &event);
}

static void deliver_notes(struct live *live)
{
	vec_for_each(note, &live->namer.notes)
		deliver_note(live, *note);
	vec_for_each(note, &live->labels.limits.notes)
		deliver_note(live, *note);
	live->namer.notes.count = live->labels.limits.notes.count = 0;
}

static void deliver_losses(struct live *live, u64 now)
{
	for (enum loss_cause cause = 0; cause < LOSS_CAUSE_LIMIT; cause++) {
		if (!live->batch.lost[cause])
			continue;
		live_tasks_doubt(&live->tasks);
		deliver(live, &(struct event){.time = now,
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
		deliver_own_note(live,
				 "--keep-last ran out of room, and held less than its time; trace "
				 "fewer calls, or add --slower-than");
	}
	if (!live->batch.is_last)
		return gate_advance(&live->gate, now);
	if (live->gate.opens_at == UINT64_MAX)
		deliver_own_note(live,
				 "the target never reached --start-at, so nothing was recorded");
	return gate_release(&live->gate, now);
}

void live_on_window(struct live *live, window_visitor *visit, void *context)
{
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
	namer_restart(&live->namer);
	python_codes_restart(&live->naming.python.codes);
	live_labels_deinit(&live->labels);
	live->labels = (struct live_labels){live->filter.selection, {catalog}};
	catalog_deinit(&old);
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
	order_release(&live->order, buffer_bytes(&batch->records), batch->complete_until,
		      take_record, live);
	live->reached = max_u64(live->reached, batch->complete_until);

	u64 now = unix_time(live, live->reached);

	live->probes.drops += batch->is_last && batch->lost[LOSS_RING_FULL];
	if (batch->is_last)
		live_probes_end(&live->probes, CALL_UNFINISHED, live->reached);
	live_probes_flush(&live->probes, live->reached, false);
	deliver_rest(live, live->reached);
	deliver_notes(live);
	deliver_losses(live, now);
	if (live->reached >= live->forgot_at + FORGETTING_INTERVAL) {
		live->forgot_at = live->reached;
		live_tasks_forget_exited(&live->tasks, live->reached, tell_of_exit, live);
	}
	if (!batch->is_last) {
		live_memory_collect(&live->memory, live->reached);
		enforce_cap(live);
	}
	stream_tick(live->stream, advance_gate(live, now));
	return !batch->is_last;
}
