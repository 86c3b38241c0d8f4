#include "pipeline/live_memory.h"

#include <malloc.h>

#include "base/log.h"
#include "base/units.h"

#define COLLECTING_INTERVAL (2 * NS_PER_SECOND)
/* A build runs its compiler again and again. But a file that we hold keeps its disk mounted. */
#define LINGER_TIME (5 * NS_PER_SECOND)
#define CHECKING_INTERVAL (2 * NS_PER_SECOND)
/* Of the cap. What is left above the first is for the next file to be read. */
#define HIGH_PERCENT 95
#define LOW_PERCENT 88

typedef VEC(struct binary *) binary_list;

static bool maps_binary(const struct live_process *process, const struct binary *binary)
{
	vec_for_each(mapping, &process->space.mappings)
		if (mapping->binary == binary)
			return true;
	return false;
}

/* BPF must stop reading its table first. */
static void unload(struct live_tasks *tasks, struct binary *binary)
{
	if (binary->table.words_are_borrowed) {
		map_for_each(slot, &tasks->processes) {
			struct live_process *process = map_slot_pointer(slot);

			if (process->published.as_of && maps_binary(process, binary))
				table_store_withdraw(tasks->tables, slot->key, &process->published);
		}
		table_store_evict(tasks->tables, &binary->table);
	}
	binary_unload(binary);
}

static void mark_mapped(struct live_tasks *tasks, u64 now)
{
	map_for_each(slot, &tasks->processes)
		vec_for_each(mapping,
			     &((struct live_process *)map_slot_pointer(slot))->space.mappings)
			if (mapping->binary)
				mapping->binary->last_mapped = now;
}

void live_memory_collect(struct live_memory *memory, u64 reached)
{
	struct live_tasks *tasks = memory->tasks;
	binary_list unmapped = {0};
	bool has_unloaded = false;

	if (reached < memory->collected_at + COLLECTING_INTERVAL)
		return;
	memory->collected_at = reached;
	live_tasks_find_lost_exits(tasks);
	mark_mapped(tasks, reached);
	map_for_each(slot, &tasks->binaries.by_file)
		if (((struct binary *)map_slot_pointer(slot))->last_mapped + LINGER_TIME < reached)
			vec_push(&unmapped, map_slot_pointer(slot));
	vec_for_each(binary, &unmapped) {
		/* Else a record that we have not seen yet may point to the file. */
		if (!file_registry_release(memory->files, (*binary)->source, reached - LINGER_TIME))
			continue;
		has_unloaded |= (*binary)->is_loaded;
		unload(tasks, *binary);
		namer_forget(memory->namer, *binary);
		binary_set_remove(&tasks->binaries, *binary);
	}
	vec_deinit(&unmapped);
	/* Reading a file leaves holes in the heap too. */
	if (has_unloaded || memory->trimmed_loads != tasks->binaries.loads)
		malloc_trim(0);
	memory->trimmed_loads = tasks->binaries.loads;
}

/* What is both mapped and in the kernel counts twice, as it does for whoever adds up the two. */
static u64 memory_in_use(const struct live_tasks *tasks)
{
	return resident_size() + programs_memory(tasks->programs, tasks->threads.count) +
	       (tasks->tables ? table_store_memory(tasks->tables) : 0);
}

static bool is_low_enough(const struct live_memory *memory)
{
	malloc_trim(0);
	return memory_in_use(memory->tasks) <= memory->cap / 100 * LOW_PERCENT;
}

static int compare_last_use(const void *left, const void *right)
{
	return COMPARE((*(struct binary *const *)left)->last_used,
		       (*(struct binary *const *)right)->last_used);
}

/* DWARF goes first: it is the largest part, and only addresses that are new need it. */
static void unload_until_low(struct live_memory *memory)
{
	binary_list loaded = {0};
	bool is_low = is_low_enough(memory);

	map_for_each(slot, &memory->tasks->binaries.by_file)
		if (((struct binary *)map_slot_pointer(slot))->is_loaded)
			vec_push(&loaded, map_slot_pointer(slot));
	vec_sort(&loaded, compare_last_use);
	for (size_t i = 0; i < loaded.count && !is_low; i++) {
		if (loaded.items[i]->dwarf) {
			log_debug("%s: DWARF unloaded", loaded.items[i]->source->path);
			binary_unload_dwarf(loaded.items[i]);
			is_low = is_low_enough(memory);
		}
	}
	for (size_t i = 0; i < loaded.count && !is_low; i++) {
		log_debug("%s: unloaded", loaded.items[i]->source->path);
		unload(memory->tasks, loaded.items[i]);
		is_low = is_low_enough(memory);
	}
	vec_deinit(&loaded);
}

bool live_memory_enforce(struct live_memory *memory, u64 reached)
{
	struct live_tasks *tasks = memory->tasks;

	if (!memory->cap || (tasks->binaries.loads == memory->loads &&
			     reached < memory->checked_at + CHECKING_INTERVAL))
		return true;
	memory->loads = tasks->binaries.loads;
	memory->checked_at = reached;
	if (memory_in_use(tasks) <= memory->cap / 100 * HIGH_PERCENT)
		return true;
	unload_until_low(memory);
	return memory_in_use(tasks) <= memory->cap;
}
