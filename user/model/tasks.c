#include "model/tasks.h"

static struct task_process *current_process(const struct tasks *tasks, const struct event *event)
{
	u64 found = map_get(&tasks->process_by_pid, pair_key(event->source, event->pid));

	return found ? &tasks->processes.items[found - 1] : NULL;
}

static u32 add_process(struct tasks *tasks, struct task_process process)
{
	vec_push(&tasks->processes, process);
	map_put(&tasks->process_by_pid, pair_key(process.source, process.pid),
		tasks->processes.count);
	return tasks->processes.count - 1;
}

static u32 process_index(struct tasks *tasks, const struct event *event)
{
	u64 found = map_get(&tasks->process_by_pid, pair_key(event->source, event->pid));

	return found ? found - 1
		     : add_process(tasks, (struct task_process){.pid = event->pid,
								.source = event->source});
}

static u32 add_thread(struct tasks *tasks, const struct event *event, u32 process, u32 name)
{
	vec_push(&tasks->threads, {process, event->tid, name});
	map_put(&tasks->thread_by_tid, pair_key(event->source, event->tid), tasks->threads.count);
	return tasks->threads.count - 1;
}

static const struct task_thread *current_thread(const struct tasks *tasks,
						const struct event *event)
{
	u64 found = map_get(&tasks->thread_by_tid, pair_key(event->source, event->tid));

	return found ? &tasks->threads.items[found - 1] : NULL;
}

/* Each segment of a recording repeats the names, and a repeat must change nothing. */
void tasks_observe(struct tasks *tasks, const struct event *event)
{
	if (event->kind == EVENT_PROCESS) {
		const struct task_process *known = current_process(tasks, event);

		if (!known || known->start_time != event->value || known->name != event->text ||
		    known->place != event->labels)
			add_process(tasks,
				    (struct task_process){event->value, event->pid, event->text,
							  event->labels, event->source});
	} else if (event->kind == EVENT_THREAD) {
		u32 process = process_index(tasks, event);
		const struct task_thread *known = current_thread(tasks, event);

		if (!known || known->process != process || known->name != event->text)
			add_thread(tasks, event, process, event->text);
	}
}

u32 tasks_thread_of(struct tasks *tasks, const struct event *event)
{
	u32 process = process_index(tasks, event);
	const struct task_thread *known = current_thread(tasks, event);

	if (known && known->process == process)
		return known - tasks->threads.items;

	/* A thread keeps its name when its process gets a new one. */
	const struct task_process *was = known ? &tasks->processes.items[known->process] : NULL;
	bool is_same = was && was->pid == event->pid &&
		       was->start_time == tasks->processes.items[process].start_time;

	return add_thread(tasks, event, process, is_same ? known->name : 0);
}

bool tasks_find_peer(const struct tasks *tasks, const struct event *event, struct event *peer)
{
	u64 found = map_get(&tasks->thread_by_tid, pair_key(event->source, event->peer_tid));

	*peer = *event;
	peer->tid = event->peer_tid;
	peer->pid = found ? tasks_process_of(tasks, found - 1)->pid : 0;
	return found;
}

void tasks_deinit(struct tasks *tasks)
{
	vec_deinit(&tasks->processes);
	vec_deinit(&tasks->threads);
	map_deinit(&tasks->process_by_pid);
	map_deinit(&tasks->thread_by_tid);
}

const char *const task_key_names[] = {
	[KEY_PID] = "@pid",
	[KEY_COMM] = "@comm",
	[KEY_THREAD] = "@thread",
	[KEY_TID] = "@tid",
	[KEY_PLACE + PLACE_CONTAINER] = "@container",
	[KEY_PLACE + PLACE_POD] = "@pod",
	[KEY_PLACE + PLACE_NAMESPACE] = "@namespace",
	[KEY_PLACE + PLACE_UNIT] = "@unit",
	[KEY_PLACE + PLACE_CGROUP] = "@cgroup",
	[KEY_PLACE + PLACE_CONTAINER_ID] = "@container_id",
	[TASK_KEY_LIMIT] = NULL,
};

enum task_key task_key_named(const char *name)
{
	enum task_key key = 0;

	while (task_key_names[key] && strcmp(name, task_key_names[key]) != 0)
		key++;
	return key;
}

const char *task_key_value(const struct tasks *tasks, const struct catalog *catalog, u32 thread,
			   enum task_key key, struct caption *storage)
{
	const struct task_process *process = tasks_process_of(tasks, thread);
	u32 id = key == KEY_PID ? process->pid : tasks->threads.items[thread].tid;

	if (key >= KEY_PLACE)
		return place_text(catalog, process->place, (enum place_key)(key - KEY_PLACE)) ?: "";
	if (key == KEY_COMM)
		return catalog_string(catalog, process->name);
	if (key == KEY_THREAD)
		return catalog_string(catalog, tasks->threads.items[thread].name);
	snprintf(storage->text, sizeof(storage->text), "%u", id);
	return id ? storage->text : "";
}
