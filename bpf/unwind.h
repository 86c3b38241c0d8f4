/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Walks a user stack with the tables that user space has uploaded. */
#pragma once

#include "abi/unwind_step.h"
#include "abi/unwind_table.h"
#include "targets.h"

#define RULE_CACHE_BITS 14

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, MAX_TARGETS);
	__type(key, __u32);
	__type(value, struct code_list);
} code_lists SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
	__uint(max_entries, MAX_TABLE_SLABS);
	__type(key, __u32);
	__array(
		values, struct {
			__uint(type, BPF_MAP_TYPE_ARRAY);
			__uint(map_flags, BPF_F_MMAPABLE | BPF_F_INNER_MAP);
			__uint(max_entries, 1);
			__uint(key_size, sizeof(__u32));
			__uint(value_size, sizeof(__u64));
		});
} table_slabs SEC(".maps");

/*
 * All CPUs share the cache without a lock. `check` is the address XOR `answer`, so an entry that
 * is half written matches no address.
 */
struct cached_rule {
	__u64 check;
	__u64 answer; /* the code list's generation (high half), and the rule */
};

struct cached_rule rule_cache[1 << RULE_CACHE_BITS] = {};

/* One helper call reads the rest of a page, which usually holds many frames. */
struct unwind_memory {
	__u64 window_start;
	__u64 window_size;
	__u8 window[STACK_PAGE_SIZE + sizeof(__u64)];
};

/* It lives in a map, where the verifier does not follow values from step to step. */
struct walk {
	struct sample_record sample;
	struct unwind_cursor cursor;
	__u64 generation;
	struct unwind_memory memory;
};

struct table_view {
	void *slab;
	__u32 position;
};

static __always_inline __u64 table_word(const struct table_view *table, __u32 position)
{
	__u32 key = table->position + position;
	const __u64 *word = bpf_map_lookup_elem(table->slab, &key);

	return word ? *word : 0;
}

static __always_inline bool unwind_read(struct unwind_memory *memory, __u64 address, __u64 *value)
{
	__u64 offset = address - memory->window_start;

	if (offset >= memory->window_size || offset % 8) {
		__u64 size = STACK_PAGE_SIZE - (address & ~PAGE_MASK & ~7);

		memory->window_size = 0;
		if (address % 8)
			return !bpf_probe_read_user(value, sizeof(*value), (void *)address);
		if (bpf_probe_read_user(memory->window, size, (void *)address))
			return false;
		memory->window_start = address;
		memory->window_size = size;
		offset = 0;
	}
	barrier_var(offset);
	*value = *(__u64 *)&memory->window[offset & (STACK_PAGE_SIZE - 8)];
	return true;
}

/* The index of the last range that starts at or below `pc`, if there is one. */
VERIFIED_ONCE int find_range(const struct code_list *list, __u64 pc)
{
	__u64 found = 0;

	if (!list)
		return 0;
	for (__u64 step = 128; step; step /= 2) {
		__u64 next = found + step;

		if (next < MAX_CODE_RANGES && next < list->count && list->ranges[next].start <= pc)
			found = next;
	}
	return (int)found;
}

/* Stores the rule for `pc`. Returns 0 if the list has no code there. */
VERIFIED_ONCE int find_rule(const struct code_list *list, __u64 pc, __u32 *rule)
{
	__u64 index = (__u32)find_range(list, pc);

	barrier_var(index);
	if (!list || !rule || index >= MAX_CODE_RANGES || !list->count)
		return 0;

	struct code_range range = list->ranges[index];

	if (pc - range.start >= range.size)
		return 0;
	if (range.slab == NO_TABLE) {
		*rule = GUESSED_RULE;
		return 1;
	}

	struct table_view table = {bpf_map_lookup_elem(&table_slabs, &range.slab),
				   range.table_position};

	if (!table.slab)
		return 0;
	*rule = table_find_rule(&table, pc - range.start + range.table_address);
	return 1;
}

static __always_inline bool cached_rule_for(const struct code_list *list, __u64 generation,
					    __u64 pc, __u32 *rule)
{
	__u64 hash = (pc + generation) * 0x9e3779b97f4a7c15;
	volatile struct cached_rule *entry = &rule_cache[hash >> (64 - RULE_CACHE_BITS)];
	__u64 answer = entry->answer;

	if (answer >> 32 == generation && (entry->check ^ answer) == pc) {
		*rule = answer;
		return true;
	}
	if (!find_rule(list, pc, rule))
		return false;
	answer = generation << 32 | *rule;
	entry->answer = answer;
	entry->check = pc ^ answer;
	return true;
}

/* Records the cursor's frame and moves to its caller, or returns why not. */
VERIFIED_ONCE int walk_frame(struct walk *walk, const struct code_list *list)
{
	__u32 rule = 0;

	if (!walk || !cached_rule_for(list, walk->generation, walk->cursor.pc, &rule))
		return STACK_UNKNOWN_CODE;
	if (rule_kind(rule) == RULE_RICH)
		return STACK_UNSUPPORTED_RULE;

	__u64 at = (__u64)walk->sample.kernel_frames + walk->sample.user_frames;

	barrier_var(at);
	if (at >= MAX_KERNEL_FRAMES + MAX_USER_FRAMES)
		return STACK_TOO_DEEP;
	walk->sample.frames[at] = unwind_frame_address(&walk->cursor, rule);
	walk->sample.user_frames++;
	return unwind_step(&walk->memory, &walk->cursor, rule);
}

struct walk_context {
	struct walk *walk;
	const struct code_list *list;
};

static long walk_step(__u32 index, struct walk_context *context)
{
	context->walk->sample.end = walk_frame(context->walk, context->list);
	return context->walk->sample.end != STACK_END_UNKNOWN;
}

/*
 * Appends user frames to the sample, from the cursor on, and sets its `end`. After
 * STACK_UNKNOWN_CODE or STACK_UNSUPPORTED_RULE the cursor is at the first frame not recorded.
 */
static __always_inline void walk_user_stack(struct walk *walk)
{
	struct sample_record *sample = &walk->sample;
	__u32 pid = sample->header.pid;
	const struct code_list *list = bpf_map_lookup_elem(&code_lists, &pid);
	const volatile struct code_list *live = list;
	struct walk_context context = {walk, list};
	struct unwind_cursor innermost = walk->cursor;

	sample->end = STACK_UNKNOWN_CODE;
	if (!list)
		return;
	walk->generation = live->generation;
	walk->memory.window_size = 0;
	sample->mappings_as_of = live->as_of;
	if (live->pid != pid || sample->mappings_as_of < code_changed_at[pid % CHANGE_SLOTS])
		return;

	bpf_loop(MAX_USER_FRAMES, walk_step, &context, 0);
	if (sample->end == STACK_END_UNKNOWN)
		sample->end = STACK_TOO_DEEP;

	/* The kernel reuses a replaced list's memory at once, even while it is being read. */
	if (live->generation != walk->generation) {
		sample->user_frames = 0;
		sample->end = STACK_UNKNOWN_CODE;
		walk->cursor = innermost;
	}
}
