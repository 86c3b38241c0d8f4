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

void live_deliver_note(struct live *live, u32 text)
{
	live_deliver(live, &(struct event){.time = unix_time(live, live->reached),
					   .kind = EVENT_NOTE,
					   .text = text});
}

void live_deliver_own_note(struct live *live, const char *text)
{
	live_deliver_note(live, catalog_add_string(&live->stream->results.catalog, text));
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
	live_deliver(live, &event);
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

void live_deliver_timed(void *context, struct event *event)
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
	live_deliver(live, event);
}

void live_deliver_for(struct live *live, const struct record_header *record, struct event *event)
{
	event->cpu = record->cpu;
	event->pid = record->pid;
	event->tid = record->tid;
	if (live->stream->results.run.has_coroutines)
		live_probes_attribute(&live->probes, event);
	if (event->kind != EVENT_WAIT || live->stream->results.run.has_waits)
		live_deliver_timed(live, event);
}

void live_deliver_rest(struct live *live, u64 until)
{
	while (live->rested_until && live->rested_until < until) {
		u64 span = min_u64(until - live->rested_until, MAX_EVENT_SPAN);

		live->rested_until += span;
		live_deliver(live, &(struct event){.time = unix_time(live, live->rested_until),
						   .count = span,
						   .kind = EVENT_GAP,
						   .flags = live->is_suspended ? 0 : GAP_IS_REST});
	}
}
