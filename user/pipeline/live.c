#include "pipeline/live.h"

#include "pipeline/live_tasks.h"
#include "pipeline/order.h"
#include "pipeline/sample_stack.h"

#define FORGETTING_INTERVAL (250 * NS_PER_MS)

struct live {
	struct collector *collector;
	struct stream *stream;
	struct table_store *tables; /* NULL if BPF does not unwind */
	struct batch batch;
	struct order order;
	struct live_tasks tasks;
	struct namer namer;
	struct map copies; /* a struct stack_copy for each CPU */
	u64 reached;	   /* the latest time that has been handed on */
	u64 forgot_at;
};

struct live *live_create(struct collector *collector, struct stream *stream,
			 const struct debug_search *search)
{
	struct live *live = NEW(struct live);
	struct programs *programs = collector_programs(collector);

	live->collector = collector;
	live->stream = stream;
	live->tables = programs_unwind_in_bpf(programs) ? table_store_create(programs) : NULL;
	live->tasks.binaries.search = search;
	namer_init(&live->namer, &stream->results.catalog);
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
	live_tasks_deinit(&live->tasks);
	table_store_destroy(live->tables);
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

/* Tasks are named when first sampled, so the many that never are take no room. */
static void announce(struct live *live, struct live_task *task, struct event event)
{
	if (task->is_announced)
		return;
	task->is_announced = true;
	event.text = catalog_add_string(&live->stream->results.catalog, task->name);
	stream_deliver(live->stream, &event);
}

static void deliver_notes(struct live *live, u64 time)
{
	vec_for_each(note, &live->namer.notes)
		stream_deliver(live->stream,
			       &(struct event){.time = time, .kind = EVENT_NOTE, .text = *note});
	live->namer.notes.count = 0;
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

static struct live_process *announce_tasks(struct live *live, const struct sample_record *sample)
{
	const struct record_header *record = &sample->header;
	struct live_process *process = live_process_of(&live->tasks, record);
	struct live_thread *thread = live_thread_of(&live->tasks, record);
	struct event event = event_for(live, record, EVENT_PROCESS);

	/* The kernel takes our perf events away from a thread that runs a set-user-ID program. */
	if (!thread->is_watched && !(sample->state & SAMPLE_EXITING)) {
		thread->is_watched = true;
		collector_adopt_thread(live->collector, record->pid, record->tid);
	}
	event.value = unix_time(live, process->first_seen);
	announce(live, &process->task, event);
	announce(live, &thread->task, event_for(live, record, EVENT_THREAD));
	return process;
}

static void take_sample(struct live *live, const struct sample_record *sample)
{
	const struct record_header *record = &sample->header;
	struct live_process *process = announce_tasks(live, sample);
	bool was_handed_over = sample->state & SAMPLE_HANDED_OVER;
	const struct stack_copy *copy = was_handed_over ? copy_on(live, record->cpu) : NULL;
	struct event event = event_for(live, record, EVENT_CPU_SAMPLE);
	struct user_stack user;

	if (copy && copy->handover.header.time != record->time)
		copy = NULL;

	enum stack_end end = find_user_stack(sample, &process->space, copy, &user);

	/* Finishing the stack has loaded the tables that BPF lacked. */
	if (was_handed_over && live->tables && !live->batch.is_last && !process->task.has_exited)
		table_store_publish(live->tables, record->pid, &process->space, record->time,
				    &process->published);
	event.stack = name_stack(&live->namer, sample, &process->space, &user, &end);
	event.value = sample->weight_ns;
	event.flags = end;
	if (live->tables && !was_handed_over && end != STACK_RING_FULL)
		event.flags |= SAMPLE_UNWOUND_IN_BPF;
	if (record->time < live->reached)
		event.flags |= SAMPLE_LATE;
	deliver_notes(live, event.time);
	stream_deliver(live->stream, &event);
}

static void take_record(void *context, const struct record_header *record)
{
	struct live *live = context;
	struct stack_copy *copy;

	switch (record->kind) {
	case RECORD_SAMPLE:
		take_sample(live, (const struct sample_record *)record);
		break;
	case RECORD_HANDOVER:
		copy = copy_on(live, record->cpu);
		copy->handover = *(const struct handover_record *)record;
		copy->pages.count = 0;
		break;
	case RECORD_STACK_PAGE:
		copy = copy_on(live, record->cpu);
		if (copy->handover.header.time == record->time)
			vec_push(&copy->pages, *(const struct stack_page_record *)record);
		break;
	default:
		live_tasks_apply(&live->tasks, record);
	}
	live->reached = max_u64(live->reached, record->time);
}

static void forget_process(void *context, u32 pid, const struct live_process *process)
{
	struct live *live = context;
	struct record_header record = {.time = live->reached, .pid = pid, .tid = pid};
	struct event event = event_for(live, &record, EVENT_EXIT);

	programs_forget_target(collector_programs(live->collector), pid);
	if (process->task.is_announced)
		stream_deliver(live->stream, &event);
}

bool live_step(struct live *live)
{
	struct batch *batch = &live->batch;

	collector_next(live->collector, batch);
	order_release(&live->order, buffer_bytes(&batch->records), batch->complete_until,
		      take_record, live);
	live->reached = max_u64(live->reached, batch->complete_until);

	u64 now = unix_time(live, live->reached);

	for (enum loss_cause cause = 0; cause < LOSS_CAUSE_LIMIT; cause++)
		if (batch->lost[cause])
			stream_deliver(live->stream, &(struct event){.time = now,
								     .kind = EVENT_LOSS,
								     .flags = cause,
								     .value = batch->lost[cause]});
	if (live->reached >= live->forgot_at + FORGETTING_INTERVAL) {
		live->forgot_at = live->reached;
		live_tasks_forget_exited(&live->tasks, live->reached, forget_process, live);
	}
	stream_tick(live->stream, now);
	return !batch->is_last;
}
