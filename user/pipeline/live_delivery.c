#include "model/place.h"
#include "pipeline/live_state.h"

void live_pass_on(void *context, const struct event *event)
{
	struct live *live = context;

	if (selection_narrows(live->filter.selection))
		filter_take(&live->filter, event);
	else
		stream_deliver(live->stream, event);
}

void live_deliver(struct live *live, const struct event *event)
{
	if (live->stream->results.run.has_gaps)
		gate_take(&live->gate, event);
	else
		live_pass_on(live, event);
}

void live_deliver_note(struct live *live, const char *text, u64 time)
{
	if (*text)
		live_deliver(live, &(struct event){unix_time(live, time), .kind = EVENT_NOTE,
						   .text = catalog_add_string(
							   live->pipeline.catalog, text)});
}

static u32 add_place(struct live *live, const struct place *place)
{
	if (!place)
		return 0;

	const char *values[PLACE_KEY_LIMIT] = {
		[PLACE_CONTAINER] = place->container, [PLACE_POD] = place->pod,
		[PLACE_NAMESPACE] = place->namespace, [PLACE_UNIT] = place->unit,
		[PLACE_CGROUP] = place->cgroup,	      [PLACE_CONTAINER_ID] = place->container_id};

	return catalog_add_place(live->pipeline.catalog, values);
}

static void announce(struct live *live, struct live_task *task, const struct event *first,
		     struct event naming)
{
	const char *name = first->pid == INTERRUPTS_PID ? "[interrupts]" : task->name;

	task->is_announced = task->was_announced = true;
	naming.time = unix_time(live, first->time);
	naming.cpu = first->cpu;
	naming.pid = first->pid;
	naming.tid = first->tid;
	naming.text = task->given_name ?: catalog_add_string(live->pipeline.catalog, name);
	live_deliver(live, &naming);
}

/* Tasks are named with their first event, so the many that have none take no room. */
static void announce_tasks(struct live *live, const struct event *event)
{
	struct record_header now = {event->time, .pid = event->pid, .tid = event->tid};
	struct live_process *process = live_process_of(&live->pipeline.tasks, &now);
	struct live_thread *thread = live_thread_of(&live->pipeline.tasks, &now);

	if (!process->task.is_announced)
		announce(live, &process->task, event,
			 (struct event){.kind = EVENT_PROCESS,
					.value = unix_time(live, process->first_seen),
					.labels = add_place(live, process->place)});
	if (!thread->task.is_announced)
		announce(live, &thread->task, event, (struct event){.kind = EVENT_THREAD});
}

u32 pipeline_labels_of(struct pipeline *pipeline, const struct record_header *record, u64 id,
		       u32 stack)
{
	struct decoder_state *reader = live_of(pipeline)->label_reader;

	return reader ? reader->decoder->labels_of(reader, record, id, stack) : 0;
}

u32 pipeline_labels_of_hit(struct pipeline *pipeline, const struct probe_hit *hit)
{
	const struct probe_record *record = hit->record;
	u32 own = record->labels ? pipeline_labels_of(pipeline, &record->header, record->labels, 0)
				 : 0;

	if (!live_of(pipeline)->annotators.count)
		return own;

	struct event event = {.labels = own};

	pipeline_annotate(pipeline, &record->header, &event);
	return event.labels;
}

void pipeline_annotate(struct pipeline *pipeline, const struct record_header *record,
		       struct event *event)
{
	event->cpu = record->cpu;
	event->pid = record->pid;
	event->tid = record->tid;
	vec_for_each(state, &live_of(pipeline)->annotators)
		(*state)->decoder->annotate(*state, event);
}

void pipeline_emit_status(struct pipeline *pipeline, struct event *event,
			  const struct details *details)
{
	struct live *live = live_of(pipeline);

	if (live->is_closing)
		return;
	if (event_has_thread(event)) {
		announce_tasks(live, event);
		event->flags |= event->time < live->reached ? SAMPLE_LATE : 0;
	}
	event->payload =
		details && details->present ? encode_details(details, &live->payload) : NULL;
	event->time = unix_time(live, event->time);
	live_deliver(live, event);
}

void pipeline_emit(struct pipeline *pipeline, struct event *event, const struct details *details)
{
	u64 idle_until = live_of(pipeline)->idle_until;

	/* Nothing is measured in an idle interval, but a span may have begun before it. */
	if (!idle_until || event->time < idle_until || !event_has_thread(event) ||
	    event_is(event, IS_SPAN))
		pipeline_emit_status(pipeline, event, details);
}

void pipeline_emit_sample(struct pipeline *pipeline, const struct sample_record *sample,
			  struct event *event)
{
	struct named_stack named = pipeline_stack_of(pipeline, sample, kernel_stack_of(sample));

	event->time = sample->header.time;
	event->stack = named.stack;
	event->flags |= named.flags;
	event->labels = pipeline_labels_of(pipeline, &sample->header, 0, named.stack);
	trim_stack(pipeline->trimmer, event, 1);
	pipeline_annotate(pipeline, &sample->header, event);
	/* Else it was taken only for a feature that annotates it. */
	if (run_has(pipeline->run, event_type_of(event)->feature))
		pipeline_emit(pipeline, event, NULL);
}

void pipeline_emit_loss(struct pipeline *pipeline, enum loss_cause cause, u64 count, u64 time)
{
	struct event loss = {time, count, .kind = EVENT_LOSS, .flags = cause};

	if (count)
		pipeline_emit(pipeline, &loss, NULL);
}

void pipeline_report_unseen(struct pipeline *pipeline, enum loss_cause cause, u32 pid,
			    const char *note)
{
	struct live *live = live_of(pipeline);
	bool is_new = !map_get(&live->unseen, pair_key(pid, cause));

	if (is_new && loss_lasts(cause))
		map_put_pointer(&live->unseen, pair_key(pid, cause), xstrdup(note));
	pipeline_emit_loss(pipeline, cause, is_new, live->reached);
	live_deliver_note(live, note, live->reached);
}

void live_deliver_exit(void *context, u32 pid, const struct live_process *process)
{
	struct live *live = context;

	for (enum loss_cause cause = 0; live->unseen.count && cause < LOSS_CAUSE_LIMIT; cause++) {
		free(map_get_pointer(&live->unseen, pair_key(pid, cause)));
		map_remove(&live->unseen, pair_key(pid, cause));
	}
	if (process->task.was_announced)
		live_deliver(live, &(struct event){unix_time(live, live->reached),
						   .kind = EVENT_EXIT, .pid = pid, .tid = pid});
}

void live_deliver_idle_interval(struct live *live, u64 until)
{
	while (live->idle_until && live->idle_until < until) {
		u64 span = min_u64(until - live->idle_until, MAX_EVENT_SPAN);

		live->idle_until += span;
		live_deliver(live,
			     &(struct event){unix_time(live, live->idle_until), .count = span,
					     .kind = EVENT_GAP,
					     .flags = live->is_suspended ? 0 : GAP_IS_INTERVAL});
	}
}
