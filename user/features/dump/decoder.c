/* Keeps each thread's latest stack, and at the end of the run reads all tasks. */
#include <math.h>
#include <string.h>

#include "features/awaits/awaits.h"
#include "features/cpu/events.h"
#include "features/dump/events.h"
#include "features/waits/events.h"

/* The decoder's state for a thread. */
struct latest {
	u32 stack, labels, flags;
	const char *state; /* NULL if it has not been seen */
};

struct task_group {
	struct group_key {
		u32 chain, reason, labels, origin, runtime;
	} key;
	u64 count;
};

struct process_dump {
	struct pipeline *pipeline;
	u32 pid;
	KEYED_VEC(struct task_group) groups;
	u64 unread;
};

static bool init(void *state)
{
	return run_has(pipeline_of(state)->run, &dump_feature);
}

static void note_thread(void *state, struct event *event)
{
	static const char *const states[WAIT_KIND_LIMIT] = {[WAIT_BLOCKED] = "blocked",
							    [WAIT_RUN_QUEUE] = "runnable",
							    [WAIT_THROTTLED] = "throttled"};

	if (event->kind != EVENT_WAIT && event->kind != EVENT_CPU_SAMPLE)
		return;

	struct latest *latest = thread_state_of(
		state, &(struct record_header){event->time, .pid = event->pid, .tid = event->tid});
	bool is_whole = sample_stack_end(event) == STACK_COMPLETE;

	/* A whole stack from a moment ago says more than a broken one. */
	if (is_whole || (latest->flags & SAMPLE_END_MASK) != STACK_COMPLETE)
		*latest = (struct latest){
			event->stack, event->labels, event->flags & SAMPLE_END_MASK,
			event->kind == EVENT_WAIT ? states[wait_kind_of(event)] : "running"};
}

static void name_thread(void *context, u32 tid, const char *name)
{
	const struct process_dump *dump = context;
	struct live_thread *thread = map_get_pointer(&dump->pipeline->tasks.threads, tid);

	if (thread && thread->pid == dump->pid) {
		thread->task.given_name = catalog_add_string(dump->pipeline->catalog, name);
		thread->task.is_announced = false;
	}
}

static void count_task(void *context, const struct found_task *task)
{
	struct process_dump *dump = context;
	struct catalog *catalog = dump->pipeline->catalog;
	const struct task_view *view = &task->view;
	const u32 origin[] = {view->spawner, view->location};

	if (view->state == TASK_UNREAD) {
		dump->unread += llround(task->scale);
		return;
	}

	struct group_key key = {
		view->chain ?: catalog_add_stack(catalog, 0, view->location),
		view->state == TASK_RUNNING && !view->reason
			? catalog_add_string(catalog, "running")
			: view->reason,
		view->labels,
		catalog_add_frames(catalog, task->awaited_by, origin, ARRAY_SIZE(origin)),
		task->runtime};

	keyed_vec_get(&dump->groups, key, {key})->count++;
}

static void dump_tasks(struct process_dump *dump, u64 time)
{
	struct pipeline *pipeline = dump->pipeline;

	visit_tasks(pipeline, dump->pid, ALL_TASKS, count_task, dump);
	vec_for_each(group, &dump->groups) {
		const char *runtime = catalog_string(pipeline->catalog, group->key.runtime);
		struct details details = {0};

		set_text_detail(&details, DETAIL_TEXT, bytes_of(runtime, strlen(runtime)));
		pipeline_emit(pipeline,
			      &(struct event){time, .count = group->count, .kind = EVENT_TASK_STATE,
					      .pid = dump->pid, .tid = dump->pid,
					      .stack = without_addresses(pipeline->catalog,
									 group->key.chain),
					      .labels = group->key.labels,
					      .text = group->key.reason,
					      .peer_stack = group->key.origin},
			      &details);
	}
	pipeline_emit_loss(pipeline, LOSS_UNREAD_TASKS, dump->unread, time);
	keyed_vec_deinit(&dump->groups);
}

static bool is_alive(const struct live_tasks *tasks, const struct live_thread *thread)
{
	const struct live_process *process = map_get_pointer(&tasks->processes, thread->pid);

	return thread->pid && process && !process->task.has_exited && !thread->task.has_exited;
}

/* In order, as emitting can add to the map. The caller frees the list. */
static address_list keys_of(const struct map *map)
{
	address_list keys = {0};

	map_for_each(slot, map)
		vec_push(&keys, slot->key);
	vec_sort(&keys, compare_leading_u64);
	return keys;
}

static void finish(void *state, u64 time)
{
	struct pipeline *pipeline = pipeline_of(state);
	auto_vec address_list pids = keys_of(&pipeline->tasks.processes),
			      tids = keys_of(&pipeline->tasks.threads);
	u64 unread = 0;

	vec_for_each(pid, &pids) {
		struct process_dump dump = {pipeline, *pid};

		visit_thread_names(pipeline, *pid, name_thread, &dump);
		dump_tasks(&dump, time);
	}
	vec_for_each(tid, &tids) {
		struct live_thread *thread = map_get_pointer(&pipeline->tasks.threads, *tid);
		const struct latest *latest = thread_state_in(state, thread);

		if (!is_alive(&pipeline->tasks, thread))
			continue;
		unread += !latest->state;
		if (latest->state)
			pipeline_emit(pipeline,
				      &(struct event){time, .kind = EVENT_THREAD_STATE,
						      .flags = latest->flags, .pid = thread->pid,
						      .tid = *tid, .stack = latest->stack,
						      .labels = latest->labels,
						      .text = catalog_add_string(pipeline->catalog,
										 latest->state)},
				      NULL);
	}
	pipeline_emit_loss(pipeline, LOSS_UNREAD_THREADS, unread, time);
}

const struct decoder dump_decoder = {
	.size = sizeof(struct decoder_state),
	.thread_size = sizeof(struct latest),
	.init = init,
	.annotate = note_thread,
	.finish = finish,
};
