/* Reads a process's tasks while it runs on, and believes only what two readings agree on. */
#include <stdlib.h>
#include <string.h>

#include "features/awaits/readers.h"

#define CHUNK 256 /* tasks that share their copies of pages */
#define MAX_REREADS 4
#define MAX_AWAITERS 32 /* above one task */
/* Where listing a task costs a fraction of reading it, a long list is worth reading more of. */
#define LISTED_PER_READ 16

struct census {
	struct open_reader *open;
	struct pipeline *pipeline;
	u32 runtime;
	struct map logical_stacks; /* of the awaiters so far, + 1 */
};

static struct task_view read_once(const struct census *census, u64 id)
{
	struct task_view view = {0};

	census->open->file->reader->read(&census->open->reading, id, &view);
	return view;
}

static bool is_same(const struct task_view *a, const struct task_view *b)
{
	return a->state != TASK_UNREAD && !memcmp(a, b, sizeof(*a));
}

/* For one that has moved since `view` was read. */
static struct task_view read_until_steady(const struct census *census, u64 id,
					  struct task_view view)
{
	for (int i = 0; i < MAX_REREADS; i++) {
		struct task_view before = view;

		page_cache_forget(census->open->reading.memory);
		view = read_once(census, id);
		if (is_same(&before, &view))
			return view;
	}
	return (struct task_view){TASK_UNREAD};
}

/* 0 unless it still waits for other tasks. A cycle of them ends at the limit. */
static u32 logical_stack_of(struct census *census, u64 awaiter, int depth)
{
	struct catalog *catalog = census->pipeline->catalog;
	u64 known = awaiter && depth < MAX_AWAITERS ? map_get(&census->logical_stacks, awaiter) : 1;
	u32 stack = 0, frames[MAX_STACK_DEPTH];

	if (known)
		return known - 1;
	map_put(&census->logical_stacks, awaiter, 1);

	struct task_view view = read_until_steady(census, awaiter, read_once(census, awaiter));

	if (view.state == TASK_PARKED && view.awaits_tasks) {
		stack = logical_stack_of(census, view.awaiter, depth + 1);
		stack = catalog_add_frames(
			catalog, stack, frames,
			catalog_stack_frames(catalog, first_branch(catalog, view.chain), frames));
	}
	map_put(&census->logical_stacks, awaiter, (u64)stack + 1);
	return stack;
}

static void read_chunk(const struct census *census, struct found_task *tasks, size_t count)
{
	bool has_moved[CHUNK];

	for (size_t i = 0; i < count; i++)
		tasks[i].view = read_once(census, tasks[i].id);
	page_cache_forget(census->open->reading.memory);
	for (size_t i = 0; i < count; i++) {
		struct task_view again = read_once(census, tasks[i].id);

		has_moved[i] = !is_same(&tasks[i].view, &again);
		tasks[i].view = again;
	}
	for (size_t i = 0; i < count; i++)
		if (has_moved[i])
			tasks[i].view = read_until_steady(census, tasks[i].id, tasks[i].view);
}

/* One at random from each of so many equal parts, as neighbours tend to be alike. */
void thin_out(struct task_reading *reading, u64 count, size_t wanted, struct task_list *list)
{
	struct task_readers *readers = container_of(reading, struct open_reader, reading)->readers;
	double stride = count > wanted ? (double)count / (double)wanted : 1;

	for (u64 part = 0; part < min_u64(count, wanted); part++) {
		double within = count > wanted ? erand48(readers->random) : 0;

		vec_push(&list->ids, min_u64((u64)(((double)part + within) * stride), count - 1));
	}
	list->scale *= stride;
}

static void list_tasks(struct open_reader *open, size_t wanted, struct task_list *chosen)
{
	struct task_list all = {.scale = 1};

	page_cache_forget(open->reading.memory);
	open->file->reader->list(&open->reading, wanted, &all);
	*chosen = (struct task_list){.scale = all.scale, .unread = all.unread};
	thin_out(&open->reading, all.ids.count, max_u64(wanted, all.ids.count / LISTED_PER_READ),
		 chosen);
	for (size_t i = 0; all.ids.items && i < chosen->ids.count; i++)
		chosen->ids.items[i] = all.ids.items[chosen->ids.items[i]];
	vec_deinit(&all.ids);
}

static u32 runtime_of(const struct census *census, u64 id)
{
	const struct task_reader *reader = census->open->file->reader;
	const char *other = reader->other_runtime_of ? reader->other_runtime_of(id) : NULL;

	return other ? catalog_add_string(census->pipeline->catalog, other) : census->runtime;
}

static void take_census(struct census *census, size_t wanted, task_taker *visit, void *context)
{
	struct task_reading *reading = &census->open->reading;
	struct task_list list;
	u64 unread = 0;

	list_tasks(census->open, wanted, &list);
	for (size_t first = 0; first < list.ids.count; first += CHUNK) {
		struct found_task tasks[CHUNK];
		size_t count = min_u64(list.ids.count - first, CHUNK);

		for (size_t i = 0; i < count; i++)
			tasks[i] = (struct found_task){
				list.ids.items[first + i],
				.runtime = runtime_of(census, list.ids.items[first + i]),
				.scale = list.scale};
		read_chunk(census, tasks, count);
		for (struct found_task *task = tasks; task < tasks + count; task++) {
			unread += task->view.state == TASK_UNREAD;
			if (task->view.state < TASK_PARKED)
				continue;
			task->awaited_by = logical_stack_of(census, task->view.awaiter, 0);
			task->view.spawner =
				task->view.spawner
					?: seen_spawner(census->pipeline, reading->pid, task);
			visit(context, task);
		}
	}
	/* Nothing is missing from a process that has just ended. */
	if ((unread || list.unread) && !target_memory_is_gone(&reading->memory->memory))
		visit(context, &(struct found_task){.runtime = census->runtime,
						    .scale = (double)unread * list.scale +
							     (double)list.unread});
	vec_deinit(&list.ids);
}

bool visit_tasks(struct pipeline *pipeline, u32 pid, size_t wanted, task_taker *visit,
		 void *context)
{
	struct read_process *process =
		open_process(pipeline_state_of(pipeline, &awaits_feature), pid);
	auto_vec struct id_list read = {0};

	if (!process)
		return false;
	vec_for_each(open, &process->open) {
		if (open->file->is_refused)
			continue;

		struct census census = {
			open, pipeline,
			catalog_add_string(pipeline->catalog, open->file->reader->name)};

		take_census(&census, wanted, visit, context);
		map_deinit(&census.logical_stacks);
		vec_push(&read, census.runtime);
	}
	return visit_seen_tasks(pipeline, pid, &read, visit, context) || read.count;
}

void visit_thread_names(struct pipeline *pipeline, u32 pid, thread_namer *name, void *context)
{
	struct read_process *process =
		open_process(pipeline_state_of(pipeline, &awaits_feature), pid);

	for (size_t i = 0; process && i < process->open.count; i++) {
		struct open_reader *open = &process->open.items[i];

		page_cache_forget(process->memory);
		if (!open->file->is_refused && open->file->reader->name_threads)
			open->file->reader->name_threads(&open->reading, name, context);
	}
}
