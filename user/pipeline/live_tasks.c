#include "pipeline/live_tasks.h"

#include "collect/layout_tracker.h"
#include "collect/target_map.h"

#define QUIET_TIME NS_PER_SECOND

size_t live_tasks_reserve(struct state_layout *layout, size_t size, task_state_destructor *deinit)
{
	size_t offset = layout->size;

	layout->size += align_up(size, sizeof(u64));
	if (deinit)
		vec_push(&layout->parts, {offset, deinit});
	return offset;
}

static void destroy_task(const struct state_layout *layout, void *task)
{
	if (task)
		vec_for_each(part, &layout->parts)
			part->deinit((u8 *)task + part->offset);
	free(task);
}

static void destroy_process(struct live_tasks *tasks, struct live_process *process)
{
	address_space_deinit(&process->space);
	vec_deinit(&process->displaced);
	jit_files_destroy(process->jit_files);
	map_deinit(&process->shared_stacks);
	destroy_task(&tasks->process_layout, process);
}

static void remove_process(struct live_tasks *tasks, u32 pid)
{
	struct live_process *process = map_get_pointer(&tasks->processes, pid);

	if (!process)
		return;
	table_store_withdraw(tasks->tables, pid, &process->published);
	destroy_process(tasks, process);
	map_remove(&tasks->processes, pid);
	tasks->has_orphans = true;
}

static void remove_thread(struct live_tasks *tasks, u32 tid)
{
	destroy_task(&tasks->thread_layout, map_get_pointer(&tasks->threads, tid));
	map_remove(&tasks->threads, tid);
}

void live_tasks_deinit(struct live_tasks *tasks)
{
	map_for_each(slot, &tasks->processes)
		destroy_process(tasks, map_slot_pointer(slot));
	map_for_each(slot, &tasks->threads)
		destroy_task(&tasks->thread_layout, map_slot_pointer(slot));
	map_deinit(&tasks->processes);
	map_deinit(&tasks->threads);
	vec_deinit(&tasks->exited);
	vec_deinit(&tasks->process_layout.parts);
	vec_deinit(&tasks->thread_layout.parts);
	binary_set_deinit(&tasks->binaries);
}

struct live_process *live_process_of(struct live_tasks *tasks, const struct record_header *record)
{
	struct live_process *process = map_get_pointer(&tasks->processes, record->pid);

	if (!process) {
		process = xcalloc(1, tasks->process_layout.size);
		process->first_seen = record->time;
		map_put_pointer(&tasks->processes, record->pid, process);
	}
	process->task.last_seen = record->time;
	return process;
}

struct live_thread *live_thread_of(struct live_tasks *tasks, const struct record_header *record)
{
	struct live_thread *thread =
		map_get_or_allocate(&tasks->threads, record->tid, tasks->thread_layout.size);

	thread->pid = record->pid;
	thread->task.last_seen = record->time;
	return thread;
}

static void rename_task(struct live_task *task, const char name[COMM_SIZE])
{
	task->is_announced &= !strcmp(task->name, name);
	memcpy(task->name, name, COMM_SIZE);
}

static void apply_name(struct live_tasks *tasks, const struct record_header *record,
		       const char name[COMM_SIZE])
{
	struct live_thread *thread = live_thread_of(tasks, record);
	struct live_process *process = live_process_of(tasks, record);

	process->is_joining = false;
	thread->is_watched = true;
	thread->task.has_exited = false;
	rename_task(&thread->task, name);
	if (record->tid == record->pid || !*process->task.name)
		rename_task(&process->task, name);
}

static void apply_fork(struct live_tasks *tasks, const struct fork_record *fork)
{
	const struct record_header *record = &fork->header;
	const struct live_thread *parent_thread =
		map_get_pointer(&tasks->threads, fork->parent_tid);
	const struct live_process *parent = map_get_pointer(&tasks->processes, fork->parent_pid);
	struct live_task inherited = parent_thread ? parent_thread->task : (struct live_task){0};

	remove_thread(tasks, record->tid);
	if (record->pid != fork->parent_pid) {
		remove_process(tasks, record->pid);

		struct live_process *child = live_process_of(tasks, record);

		if (parent) {
			address_space_copy(&child->space, &parent->space);
			child->place = parent->place;
			if (tasks->publishes_at_once)
				live_tasks_publish(tasks, record, &child->space);
		}
	}
	apply_name(tasks, record, inherited.name);
}

static void apply_exec(struct live_process *process, u64 time)
{
	address_space_clear(&process->space, time);
	vec_deinit(&process->displaced);
	jit_files_destroy(process->jit_files);
	process->jit_files = NULL;
	process->exec_at = time;
}

/* Unless a new target has its PID by now. */
static void forget_in_bpf(struct live_tasks *tasks, u32 pid)
{
	int state = target_state_of(tasks->programs, pid);

	if (state == TARGET_EXITED)
		remove_target(tasks->programs, pid);
	if (state == TARGET_EXITED || state == NOT_A_TARGET || !procfs_exists(pid))
		forget_thread_sources(tasks->programs, pid);
}

static void apply_place(struct live_tasks *tasks, const struct place_record *record)
{
	struct live_process *process = live_process_of(tasks, &record->header);

	process->task.is_announced &= process->place == record->place;
	process->place = record->place;
}

/* If it was a target before, we have not followed what it did meanwhile. */
static void apply_join(struct live_tasks *tasks, const struct record_header *record)
{
	const struct live_process *known = map_get_pointer(&tasks->processes, record->pid);

	if (known && known->task.has_exited) {
		remove_process(tasks, record->pid);
		remove_thread(tasks, record->tid);
	}
	live_process_of(tasks, record)->is_joining = true;
}

static void mark_exited(struct live_tasks *tasks, struct live_task *task, struct exited_task which)
{
	if (!task->has_exited)
		vec_push(&tasks->exited, which);
	task->has_exited = true;
}

void live_tasks_apply(struct live_tasks *tasks, const struct record_header *record)
{
	struct live_thread *thread;

	switch (record->kind) {
	case RECORD_MAPPING:
		live_tasks_map(tasks, (const struct mapping_record *)record);
		break;
	case RECORD_FORK:
		apply_fork(tasks, (const struct fork_record *)record);
		break;
	case RECORD_EXEC:
		apply_exec(live_process_of(tasks, record), record->time);
		live_thread_of(tasks, record)->task.given_name = 0;
		__attribute__((fallthrough));
	case RECORD_NAME:
		apply_name(tasks, record, ((const struct name_record *)record)->name);
		break;
	case RECORD_PLACE:
		apply_place(tasks, (const struct place_record *)record);
		break;
	case RECORD_JOINED:
		apply_join(tasks, record);
		break;
	case RECORD_THREAD_EXIT:
		thread = live_thread_of(tasks, record);
		thread->is_watched = false;
		mark_exited(tasks, &thread->task, (struct exited_task){record->tid, false});
		break;
	case RECORD_PROCESS_EXIT:
		mark_exited(tasks, &live_process_of(tasks, record)->task,
			    (struct exited_task){record->pid, true});
		break;
	case RECORD_TASK_GAP:
		map_for_each_pointer(struct live_process, process, &tasks->processes)
			address_space_clear(&process->space, record->time);
		break;
	}
}

void live_tasks_forget_exited(struct live_tasks *tasks, u64 now, process_visitor *visit,
			      void *context)
{
	size_t kept = 0;

	vec_for_each(exited, &tasks->exited) {
		struct live_task *task = map_get_pointer(
			exited->is_process ? &tasks->processes : &tasks->threads, exited->id);

		if (!task || !task->has_exited) /* its ID has been reused */
			continue;
		if (now < task->last_seen + QUIET_TIME) {
			tasks->exited.items[kept++] = *exited;
		} else if (exited->is_process) {
			visit(context, exited->id, container_of(task, struct live_process, task));
			remove_process(tasks, exited->id);
			forget_in_bpf(tasks, exited->id);
		} else {
			remove_thread(tasks, exited->id);
		}
	}
	tasks->exited.count = kept;
}

void live_tasks_unannounce(struct live_tasks *tasks)
{
	map_for_each_pointer(struct live_process, process, &tasks->processes)
		process->task.is_announced = false;
	map_for_each_pointer(struct live_thread, thread, &tasks->threads)
		thread->task.is_announced = false;
}

void live_tasks_unverify(struct live_tasks *tasks)
{
	map_for_each_pointer(struct live_process, process, &tasks->processes)
		process->is_verified = false;
}

static void remove_orphans(struct live_tasks *tasks)
{
	auto_vec struct id_list orphans = {0};

	map_for_each(slot, &tasks->threads)
		if (!map_get(&tasks->processes,
			     ((struct live_thread *)map_slot_pointer(slot))->pid))
			vec_push(&orphans, slot->key);
	vec_for_each(tid, &orphans)
		remove_thread(tasks, *tid);
	tasks->has_orphans = false;
}

/* A process can also end between being listed and being watched. */
void live_tasks_find_lost_exits(struct live_tasks *tasks)
{
	map_for_each(slot, &tasks->processes) {
		struct live_process *process = map_slot_pointer(slot);
		u32 pid = slot->key;

		if (pid && !process->is_verified && !process->task.has_exited &&
		    !procfs_exists(pid))
			mark_exited(tasks, &process->task, (struct exited_task){pid, true});
		process->is_verified = true;
	}
	if (tasks->has_orphans)
		remove_orphans(tasks);
}
