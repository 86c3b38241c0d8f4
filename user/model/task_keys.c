#include "model/task_keys.h"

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
			   enum task_key key, struct label *storage)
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
