/* Keeps each thread's latest stack, and at the end of the run reads all tasks. */
#include <math.h>
#include <string.h>

#include "features/awaits/awaits.h"
#include "features/cpu/events.h"
#include "features/dump/events.h"
#include "features/waits/events.h"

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
	VEC(struct task_view) running; /* as its threads show them */
};

static bool init(void *state)
{
	return run_has(pipeline_of(state)->run, &dump_feature);
}

/* The decoder's state for a thread is its latest event, or a zeroed one. */
static void note_thread(void *state, struct event *event)
{
	if (event->kind != EVENT_WAIT && event->kind != EVENT_CPU_SAMPLE)
		return;

	struct event *latest = thread_state_of(
		state, &(struct record_header){event->time, .pid = event->pid, .tid = event->tid});

	/* A whole stack from a moment ago says more than a broken one. */
	if (sample_stack_end(event) == STACK_COMPLETE || sample_stack_end(latest) != STACK_COMPLETE)
		*latest = *event;
}

static const char *state_in(const struct event *latest)
{
	static const char *const states[WAIT_KIND_LIMIT] = {[WAIT_BLOCKED] = "blocked",
							    [WAIT_RUN_QUEUE] = "runnable",
							    [WAIT_THROTTLED] = "throttled"};

	return latest->kind == EVENT_WAIT ? states[wait_kind_of(latest)] : "running";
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

/* It takes the stack of a thread that was in a task of the same function, and with its labels. */
static void find_thread(struct process_dump *dump, struct task_view *view)
{
	struct catalog *catalog = dump->pipeline->catalog;
	u32 name = catalog_frame(catalog, view->location)->name;
	struct task_view *found = vec_find(
		each, &dump->running,
		each->chain && each->labels == view->labels &&
			catalog_frame(catalog, outermost_frame_id(catalog, each->chain))->name ==
				name);

	if (found) {
		view->chain = found->chain;
		view->reason = found->reason;
		found->chain = 0;
	}
	view->reason = view->reason ?: catalog_add_string(catalog, "running");
}

static void count_task(void *context, const struct found_task *task)
{
	struct process_dump *dump = context;
	struct catalog *catalog = dump->pipeline->catalog;
	struct task_view copy = task->view, *view = &copy;
	const u32 origin[] = {view->spawner, view->location};

	if (view->state == TASK_UNREAD) {
		dump->unread += llround(task->scale);
		return;
	}

	if (view->state == TASK_RUNNING)
		find_thread(dump, view);

	struct group_key key = {
		view->chain ?: catalog_add_stack(catalog, 0, view->location), view->reason,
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

/* Those that are alive, as pairs of PID and TID, in order. The caller frees the list. */
static address_list list_threads(const struct live_tasks *tasks)
{
	address_list threads = {0};

	map_for_each(slot, &tasks->threads) {
		const struct live_thread *thread = map_slot_pointer(slot);

		if (is_alive(tasks, thread))
			vec_push(&threads, pair_key(thread->pid, slot->key));
	}
	vec_sort(&threads, compare_leading_u64);
	return threads;
}

/* Returns how many could not be taken. */
static u64 dump_threads(struct decoder_state *state, struct process_dump *dump,
			const address_list *threads, u64 time)
{
	struct pipeline *pipeline = state->pipeline;
	u64 unread = 0;

	for (size_t i = vec_count_at_most(threads, pair_key(dump->pid, 0));
	     i < threads->count && threads->items[i] >> 32 == dump->pid; i++) {
		u32 tid = (u32)threads->items[i];
		const struct event *latest =
			thread_state_in(state, map_get_pointer(&pipeline->tasks.threads, tid));

		unread += !latest->kind;
		if (!latest->kind)
			continue;

		struct task_view running = running_task_of(pipeline, latest);

		if (running.chain)
			vec_push(&dump->running, running);
		pipeline_emit(pipeline,
			      &(struct event){time, .kind = EVENT_THREAD_STATE,
					      .flags = latest->flags & SAMPLE_END_MASK,
					      .pid = dump->pid, .tid = tid, .stack = latest->stack,
					      .labels = latest->labels,
					      .text = catalog_add_string(pipeline->catalog,
									 state_in(latest))},
			      NULL);
	}
	return unread;
}

static void finish(void *state, u64 time)
{
	struct pipeline *pipeline = pipeline_of(state);
	auto_vec address_list threads = list_threads(&pipeline->tasks);
	u64 unread = 0;

	vec_for_each(thread, &threads) {
		struct process_dump dump = {pipeline, *thread >> 32};

		if (thread > threads.items && thread[-1] >> 32 == dump.pid)
			continue;
		visit_thread_names(pipeline, dump.pid, name_thread, &dump);
		unread += dump_threads(state, &dump, &threads, time);
		dump_tasks(&dump, time);
		vec_deinit(&dump.running);
	}
	pipeline_emit_loss(pipeline, LOSS_UNREAD_THREADS, unread, time);
}

const struct decoder dump_decoder = {
	.size = sizeof(struct decoder_state),
	.thread_size = sizeof(struct event),
	.init = init,
	.annotate = note_thread,
	.finish = finish,
};
