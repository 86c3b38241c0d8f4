/* Keeps each process's blocks, hands the hits of allocators to their sources, and the events on. */
#pragma once

#include "collect/task_records.h"
#include "pipeline/probe_hit.h"
#include "pipeline/shared_stacks.h"

#define MAX_BLOCKS 40000000
#define BLOCK_COST 104 /* in bytes, while the table that it is in doubles */

struct live_probes;

/* What was allocated while the probes were in, at one origin and in sizes that are much alike. */
struct window_sum {
	u32 pid;
	u64 count, bytes;
	double owed_count; /* what rounding has left over */
};

struct window_sums {
	struct interner keys;
	VEC(struct window_sum) sums;
};

/* A zeroed one, given its first two members, is empty. */
struct live_heap {
	u64 max_blocks; /* of all processes; later ones are counted as lost */
	struct shared_stacks *stacks;
	u64 stored_blocks; /* that the processes have room for */
	struct map processes;
	struct window_sums window, last_window;
	bool has_paused; /* for --max-overhead, so frees have been missed */
};

void live_heap_take(struct live_probes *probes, const struct probe_hit *hit);
/* Before a record that tells of tasks is applied. */
void live_heap_follow(struct live_probes *probes, const struct record_header *record);
/* Ends a window or, for a time without probes, tells of what was likely allocated. */
void live_heap_account(struct live_probes *probes, const struct cost_record *cost);
/* False if that is not known. */
bool live_heap_in_use(const struct live_probes *probes, u32 pid, u64 *bytes);
/* Takes the room of processes that are gone off `stored_blocks`. */
void live_heap_recount(struct live_heap *heap);
/* The part of its blocks' cost that it has not taken yet. */
u64 live_heap_room_to_grow(const struct live_heap *heap);
void live_heap_deinit(struct live_heap *heap);

/* The stack without the frames that belong to our probes, or to Go's allocator. */
struct named_stack without_allocator(const struct catalog *catalog, struct named_stack named);
