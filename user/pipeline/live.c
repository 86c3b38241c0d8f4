#include "pipeline/live.h"

#include "model/place.h"
#include "pipeline/live_labels.h"
#include "pipeline/live_memory.h"
#include "pipeline/live_waits.h"
#include "pipeline/order.h"

#define FORGETTING_INTERVAL (250 * NS_PER_MS)
/* Further behind than this, we read no file twice within a batch, whatever the cap says. */
#define MAX_LAG NS_PER_SECOND
#define MEMORY_WITHOUT_DWARF (48 * MIB)
#define MIN_DWARF_LIMIT (2 * MIB)
#define INTERRUPTS_PID 0

struct live {
	struct collector *collector;
	struct stream *stream;
	struct filter filter;
	struct batch batch;
	struct order order;
	struct live_tasks tasks;
	struct live_waits waits;
	struct live_labels labels;
	struct live_memory memory;
	struct namer namer;
	struct map copies; /* a struct stack_copy for each CPU */
	u64 reached;	   /* the latest time that has been handed on */
	u64 forgot_at;
	bool has_passed_cap;
};

static struct read_limits choose_read_limits(const struct collector_options *options)
{
	enum target_scope scope = target_choice_scope(&options->targets);
	u64 spare = options->max_memory - min_u64(options->max_memory, MEMORY_WITHOUT_DWARF);

	return (struct read_limits){
		/* DWARF that cannot stay would be unpacked again for each new address. */
		.dwarf_bytes = options->max_memory ? max_u64(spare / 2, MIN_DWARF_LIMIT) : 0,
		/*
		 * Whoever gives PIDs has chosen the files. In a cgroup or on the host, others have.
		 */
		.bytes = scope == SCOPE_PROCESSES ? 0 : collector_read_limit(options),
		.skips_dwarf = scope == SCOPE_HOST,
	};
}

struct live *live_create(struct collector *collector, struct stream *stream,
			 const struct debug_search *search, const struct selection *selection)
{
	const struct collector_options *options = collector_options(collector);
	struct programs *programs = collector_programs(collector);
	struct live *live = NEW(struct live);

	*live = (struct live){
		.collector = collector,
		.stream = stream,
		.filter = {selection, stream},
		.tasks = {.programs = programs, .binaries = {search, choose_read_limits(options)}},
		.waits = {&live->namer},
		.labels = {selection, {&stream->results.catalog}},
		.memory = {options->max_memory, &live->tasks, &live->namer,
			   collector_files(collector)},
	};
	if (programs_unwind_in_bpf(programs))
		live->tasks.tables = table_store_create(programs, options->max_memory);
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
	namer_deinit(&live->namer);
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
	const struct run *run = &live->stream->results.run;

	return run->start_time + max_u64(monotonic, run->start_monotonic) - run->start_monotonic;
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

static void deliver(struct live *live, const struct event *event)
{
	if (selection_narrows(live->filter.selection))
		filter_take(&live->filter, event);
	else
		stream_deliver(live->stream, event);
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
	event.text = catalog_add_string(&live->stream->results.catalog,
					event.pid == INTERRUPTS_PID ? "[interrupts]" : task->name);
	deliver(live, &event);
}

/* Tasks are named with their first event, so the many that have none take no room. */
static void deliver_timed(struct live *live, const struct record_header *record,
			  struct event *event)
{
	struct live_process *process = live_process_of(&live->tasks, record);
	struct live_thread *thread = live_thread_of(&live->tasks, record);
	struct record_header now = *record;

	now.time = event->time;
	if (!process->task.is_announced) {
		struct event naming = event_for(live, &now, EVENT_PROCESS);

		naming.value = unix_time(live, process->first_seen);
		naming.labels = add_place(&live->stream->results.catalog, process->place);
		announce(live, &process->task, naming);
	}
	if (!thread->task.is_announced)
		announce(live, &thread->task, event_for(live, &now, EVENT_THREAD));
	event->flags |= event->time < live->reached ? SAMPLE_LATE : 0;
	event->time = unix_time(live, event->time);
	event->cpu = record->cpu;
	event->pid = record->pid;
	event->tid = record->tid;
	deliver(live, event);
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
	struct user_stack user;

	keep_watching(live, process, sample);
	if (copy && copy->handover.header.time != record->time)
		copy = NULL;
	live->tasks.binaries.now = record->time;

	enum stack_end end = find_user_stack(sample, &process->space, copy, &user);

	/* Finishing the stack has loaded the tables that BPF lacked. */
	if (was_handed_over && tables && !live->batch.is_last && !process->task.has_exited)
		table_store_publish(tables, record->pid, &process->space, record->time,
				    &process->published);

	struct named_stack named = name_stack(&live->namer, kernel, &process->space, &user, end);

	if (tables && !was_handed_over && end != STACK_RING_FULL)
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

	deliver_timed(live, &sample->header,
		      &(struct event){.time = sample->header.time,
				      .kind = EVENT_CPU_SAMPLE,
				      .value = sample->weight_ns,
				      .stack = named.stack,
				      .labels = labels,
				      .flags = named.flags});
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

	wait->labels = live_labels_of_wait(&live->labels, live_process_of(&live->tasks, header),
					   live_thread_of(&live->tasks, header), record);
	deliver_timed(live, header, wait);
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
		live_labels_take(&live->labels, live_process_of(&live->tasks, record),
				 live_thread_of(&live->tasks, record), whole);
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
	default:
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

bool live_step(struct live *live)
{
	struct batch *batch = &live->batch;

	collector_next(live->collector, batch);
	order_release(&live->order, buffer_bytes(&batch->records), batch->complete_until,
		      take_record, live);
	live->reached = max_u64(live->reached, batch->complete_until);

	u64 now = unix_time(live, live->reached);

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
	stream_tick(live->stream, now);
	return !batch->is_last;
}
