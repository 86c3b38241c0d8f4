/*
 * Keeps a live run's memory in bounds. It frees the binaries that no process maps any more, and
 * near the cap unloads those that were used longest ago. They are read again when next needed.
 * What is left goes to what cannot be read again: results, decoders' state and waiting records.
 */
#include <malloc.h>

#include "base/log.h"
#include "base/units.h"
#include "pipeline/live_state.h"

#define COLLECTING_INTERVAL (2 * NS_PER_SECOND)
/* A build runs its compiler again and again. But a file that we hold keeps its disk mounted. */
#define LINGER_TIME (5 * NS_PER_SECOND)
#define CHECKING_INTERVAL (2 * NS_PER_SECOND)
/* Of the cap. What is left above the first is for the next file to be read. */
#define HIGH_PERCENT 95
#define LOW_PERCENT 88
#define PASSING_TIME (500 * NS_PER_MS) /* for a burst of records to be worked off */
/* One that is in use would be read again at once, and the stacks copied meanwhile take more. */
#define BUSY_TIME (20 * NS_PER_MS)
#define KERNEL_SYMBOLS_SIZE (6 * MIB) /* they are read with the first sample in the kernel */
#define LEAST_ROOM (2 * MIB)
/* Up to three times the limit can be waiting, while as much again is being worked on. */
#define BACKLOG_COPIES 6
#define LEAST_BACKLOG_DIVISOR 64

typedef VEC(struct binary *) binary_list;

/* BPF must stop reading its table first. */
static void unload(struct live_tasks *tasks, struct binary *binary)
{
	if (binary->table.words_are_borrowed) {
		map_for_each(slot, &tasks->processes) {
			struct live_process *process = map_slot_pointer(slot);

			if (process->published.as_of &&
			    vec_find(each, &process->space.mappings, each->binary == binary))
				table_store_withdraw(tasks->tables, slot->key, &process->published);
		}
		table_store_evict(tasks->tables, &binary->table);
	}
	binary_unload(binary);
}

static struct memory_use use_of_decoders(const struct live *live)
{
	struct memory_use all = {0};

	vec_for_each(state, &live->decoders) {
		if (!(*state)->decoder->memory_use)
			continue;

		struct memory_use use = (*state)->decoder->memory_use(*state);

		all.size += use.size;
		all.unallocated += use.unallocated;
		all.needs_room |= use.needs_room;
	}
	return all;
}

/* Each may have what the others have left of the room. */
static void limit_decoders(const struct live *live, u64 room, u64 used)
{
	vec_for_each(state, &live->decoders) {
		const struct decoder *decoder = (*state)->decoder;

		if (decoder->limit_memory)
			decoder->limit_memory(
				*state,
				room - min_u64(room, used - decoder->memory_use(*state).size));
	}
}

/* Results and decoders each get up to three quarters. What neither takes is for binaries. */
static u64 share_beside(u64 other, u64 shared)
{
	return shared - min_u64(max_u64(other, shared / 4), shared / 4 * 3);
}

static void share_out(struct live *live)
{
	struct live_memory *memory = &live->memory;
	u64 left = memory->shared - min_u64(memory->shared - LEAST_ROOM, memory->excess);
	u64 grown = results_footprint(&live->stream->results) / 4 * 5;
	struct memory_use use = use_of_decoders(live);
	/* Without their room totals would be wrong, so half is theirs before they have used any. */
	u64 of_decoders = use.needs_room ? max_u64(use.size, left / 2) : 0;
	/* An excess may only be a burst of records, so it leaves room for common stacks. */
	u64 for_common = min_u64(grown, share_beside(of_decoders, memory->shared));

	live->pipeline.trimmer->room = max_u64(share_beside(of_decoders, left), for_common);
	limit_decoders(live, share_beside(grown, left), use.size);
}

void live_memory_collect(struct live *live)
{
	struct live_tasks *tasks = &live->pipeline.tasks;
	auto_vec binary_list unmapped = {0};
	bool has_unloaded = false;

	if (live->memory.cap)
		share_out(live);
	if (live->reached < live->memory.collected_at + COLLECTING_INTERVAL)
		return;
	live->memory.collected_at = live->reached;
	live_tasks_find_lost_exits(tasks);
	map_for_each_pointer(struct live_process, process, &tasks->processes)
		vec_for_each(mapping, &process->space.mappings)
			if (mapping->binary)
				mapping->binary->last_mapped = live->reached;
	map_for_each_pointer(struct binary, binary, &tasks->binaries.by_file)
		if (binary->last_mapped + LINGER_TIME < live->reached)
			vec_push(&unmapped, binary);
	vec_for_each(binary, &unmapped) {
		/* Else a record that we have not seen yet may point to the file. */
		if (!file_registry_release(collector_files(live->collector), (*binary)->source,
					   live->reached - LINGER_TIME))
			continue;
		has_unloaded |= (*binary)->is_loaded;
		unload(tasks, *binary);
		namer_forget(&live->pipeline.namer, *binary);
		binary_set_remove(&tasks->binaries, *binary);
	}
	/* Reading a file leaves holes among our allocations too. */
	if (has_unloaded || live->memory.trimmed_loads != tasks->binaries.loads)
		malloc_trim(0);
	live->memory.trimmed_loads = tasks->binaries.loads;
}

/* What is both mapped and in the kernel counts twice, as it does for whoever adds up the two. */
static u64 memory_in_use(const struct live_tasks *tasks)
{
	return resident_size() + programs_memory(tasks->programs, tasks->threads.count) +
	       (tasks->tables ? table_store_memory(tasks->tables) : 0);
}

/* What is not taken yet, but can be at any moment: when a table doubles, or an output is made. */
static u64 memory_promised(const struct live *live)
{
	u64 footprint = results_footprint(&live->stream->results);

	return (live->memory.makes_outputs ? footprint_of_outputs(footprint) : footprint / 8) +
	       use_of_decoders(live).unallocated;
}

static bool is_below(const struct live *live, u64 percent)
{
	return memory_in_use(&live->pipeline.tasks) + memory_promised(live) <=
	       live->memory.cap / 100 * percent;
}

static bool is_low_enough(const struct live *live)
{
	malloc_trim(0);
	return is_below(live, LOW_PERCENT);
}

static int compare_last_use(const void *left, const void *right)
{
	return COMPARE((*(struct binary *const *)left)->last_used,
		       (*(struct binary *const *)right)->last_used);
}

/*
 * DWARF goes first: it is the largest part, and only addresses that are new need it. The tables of
 * a binary that was used after `idle_since` stay.
 */
static void unload_until_low(struct live *live, u64 idle_since)
{
	auto_vec binary_list loaded = {0};
	bool is_low = is_low_enough(live);

	map_for_each_pointer(struct binary, binary, &live->pipeline.tasks.binaries.by_file)
		if (binary->is_loaded)
			vec_push(&loaded, binary);
	vec_sort(&loaded, compare_last_use);
	for (size_t i = 0; i < loaded.count && !is_low; i++) {
		if (loaded.items[i]->dwarf) {
			log_debug("%s: DWARF unloaded", loaded.items[i]->source->path);
			binary_unload_dwarf(loaded.items[i]);
			is_low = is_low_enough(live);
		}
	}
	for (size_t i = 0; i < loaded.count && !is_low && loaded.items[i]->last_used <= idle_since;
	     i++) {
		log_debug("%s: unloaded", loaded.items[i]->source->path);
		unload(&live->pipeline.tasks, loaded.items[i]);
		is_low = is_low_enough(live);
	}
}

void live_memory_start(struct live *live)
{
	struct live_memory *memory = &live->memory;
	u64 usable = memory->cap / 100 * HIGH_PERCENT;

	if (!memory->cap)
		return;
	malloc_trim(0);
	memory->at_start = memory_in_use(&live->pipeline.tasks);

	u64 taken = memory->at_start + BACKLOG_COPIES * (memory->cap / LEAST_BACKLOG_DIVISOR);

	if (live->pipeline.has_kernel_stacks && !live->pipeline.namer.has_read_kernel)
		taken += KERNEL_SYMBOLS_SIZE;
	memory->shared = max_u64(usable - min_u64(usable, taken), LEAST_ROOM);
	share_out(live);
	log_debug("memory: %s in use at the start, and %s for results and decoders",
		  format_size(memory->at_start).text, format_size(memory->shared).text);
}

bool live_check_cap(const struct live *live, struct error *error)
{
	return !live->memory.cap || live->memory.at_start + LEAST_ROOM <= live->memory.cap ||
	       error_set(error,
			 "--max-memory cannot be held, as this run takes %s before its first "
			 "event; give %" PRIu64 "M or more",
			 format_size(live->memory.at_start).text, 2 * live->memory.at_start / MIB);
}

static bool is_check_due(const struct live *live, u64 size)
{
	const struct live_memory *memory = &live->memory;

	return live->pipeline.tasks.binaries.loads != memory->loads ||
	       size > memory->checked_size + memory->cap / 100 ||
	       live->reached >=
		       memory->checked_at + (memory->passed_at ? PASSING_TIME : CHECKING_INTERVAL);
}

/* False if the cap cannot be held, although all detail has been given up. */
static bool holds_cap(struct live *live)
{
	struct live_memory *memory = &live->memory;

	if (!memory->cap)
		return true;

	struct live_tasks *tasks = &live->pipeline.tasks;
	u64 high = memory->cap / 100 * HIGH_PERCENT;
	u64 size = results_footprint(&live->stream->results) + use_of_decoders(live).size;

	if (!is_check_due(live, size))
		return true;
	memory->loads = tasks->binaries.loads;
	memory->checked_at = live->reached;
	memory->checked_size = size;

	u64 in_use = memory_in_use(tasks);

	if (in_use + memory_promised(live) > high) {
		unload_until_low(live,
				 tasks->binaries.now - min_u64(tasks->binaries.now, BUSY_TIME));
		in_use = memory_in_use(tasks);
	}

	u64 needed = in_use + memory_promised(live);

	memory->excess = needed - min_u64(needed, high);
	share_out(live);
	if (memory->excess)
		log_debug("memory: %s in use and %s promised, after unloading",
			  format_size(in_use).text, format_size(needed - in_use).text);
	collector_limit_backlog(
		live->collector,
		max_u64((memory->cap - min_u64(memory->cap, in_use)) / BACKLOG_COPIES,
			memory->cap / LEAST_BACKLOG_DIVISOR));
	memory->passed_at = needed > memory->cap ? memory->passed_at ?: live->reached : 0;
	/* In the end, outputs can have what was set aside for waiting records. */
	return size <= memory->shared + memory->cap / 16 &&
	       (!memory->passed_at || live->reached < memory->passed_at + PASSING_TIME);
}

void live_enforce_cap(struct live *live)
{
	if (holds_cap(live) || live->has_passed_cap)
		return;
	live->has_passed_cap = true;
	/* The daemon's results begin afresh with each window. */
	if (live->on_window) {
		live_deliver_note(live, CANNOT_HOLD_CAP "; raise it, or shorten --window",
				  live->reached);
		return;
	}
	live_deliver_note(live, STOPPED_FOR_CAP, live->reached);
	collector_stop(live->collector);
}

void live_memory_finish(struct live *live)
{
	live->memory.makes_outputs = true;
	if (live->memory.cap && !is_below(live, HIGH_PERCENT))
		unload_until_low(live, UINT64_MAX);
}
