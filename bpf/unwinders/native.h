/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Walks a user stack with the tables that user space has uploaded. */
#pragma once

#include "abi/unwind_step.h"
#include "abi/unwind_table.h"
#include "capture/targets.h"
#include "capture/walk.h"

#define RULE_CACHE_BITS 14
#define PLAIN_RUN_LENGTH 16 /* the verifier walks each round, so a longer run loads more slowly */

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

static struct cached_rule rule_cache[1 << RULE_CACHE_BITS];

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

	if (UNLIKELY(offset >= memory->window_size || offset % 8)) {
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
	*value = memory->window[offset % STACK_PAGE_SIZE / sizeof(__u64)];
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
	if (range.unwinder == UNWIND_BY_FRAME_POINTER) {
		*rule = GUESSED_RULE;
		return 1;
	}

	__u32 slab = range.slab;
	struct table_view table = {bpf_map_lookup_elem(&table_slabs, &slab), range.table_position};

	if (!table.slab)
		return 0;
	*rule = table_find_rule(&table, pc - range.start + range.table_address);
	return 1;
}

static __always_inline volatile struct cached_rule *cache_entry(__u64 generation, __u64 pc)
{
	/* Each frame waits for this, so it is cheaper than a good hash would be. */
	return &rule_cache[(pc ^ generation << 5 ^ pc >> RULE_CACHE_BITS) % (1 << RULE_CACHE_BITS)];
}

static __always_inline bool is_cached(__u64 generation, __u64 pc, __u32 *rule)
{
	volatile struct cached_rule *entry = cache_entry(generation, pc);
	__u64 answer = entry->answer;

	*rule = answer;
	return answer >> 32 == generation && (entry->check ^ answer) == pc;
}

/*
 * For a rule that needs a register which the cursor does not have. The thread's own is still that
 * frame's if the frames within it have saved nothing, as is usual for the helpers of assembly.
 */
VERIFIED_ONCE int walk_frame_by_register(struct walk *walk, __u32 rule)
{
	__u64 number = rule_register(rule), value = 0;

	if (!walk || number >= REGISTER_PC)
		return STACK_UNSUPPORTED_RULE;

	__u64 pc = walk->cursor.pc, return_addresses = walk->sample.user_frames * sizeof(__u64);
	void *place = (void *)bpf_task_pt_regs(bpf_get_current_task_btf());

	bpf_probe_read_kernel(&walk->user, sizeof(walk->user), place);
	bpf_probe_read_kernel(&value, sizeof(value),
			      (char *)&walk->user + offset_of_register(number));
	if (walk->cursor.sp != SAVED_SP(&walk->user) + return_addresses ||
	    leave_aligned_frame(&walk->memory, &walk->cursor, rule, value))
		return STACK_UNSUPPORTED_RULE;
	return record_frame(&walk->sample, pc) ? STACK_END_UNKNOWN : STACK_TOO_DEEP;
}

/* Records the cursor's frame and moves to its caller, or returns why not. */
VERIFIED_ONCE int walk_any_frame(struct walk *walk, const struct code_list *list)
{
	if (!walk)
		return STACK_UNKNOWN_CODE;
	unwind_past_trampoline(&walk->cursor, &walk->returns);

	__u64 pc = walk->cursor.pc, generation = walk->generation;
	__u32 rule;

	if (!is_cached(generation, pc, &rule)) {
		volatile struct cached_rule *entry = cache_entry(generation, pc);

		if (!find_rule(list, pc, &rule))
			return STACK_UNKNOWN_CODE;
		entry->answer = generation << 32 | rule;
		entry->check = pc ^ (generation << 32 | rule);
	}
	if (rule_kind(rule) == RULE_RICH)
		return STACK_UNSUPPORTED_RULE;
	if (rule_register(rule) != REGISTER_COUNT)
		return walk_frame_by_register(walk, rule);
	if (rule_kind(rule) == RULE_GUESSED_BP)
		walk->sample.state |= SAMPLE_THROUGH_JIT;
	if (!record_frame(&walk->sample, unwind_frame_address(&walk->cursor, rule)))
		return STACK_TOO_DEEP;
	return unwind_step(&walk->memory, &walk->cursor, rule);
}

/*
 * The same for a run of the usual frames, whose rules are cached and count from rsp. Keeping the
 * cursor in registers from one to the next makes them a little cheaper.
 */
VERIFIED_ONCE int walk_plain_frames(struct walk *walk)
{
	if (!walk)
		return STACK_UNKNOWN_CODE;

	struct unwind_cursor cursor = walk->cursor;
	__u64 generation = walk->generation;
	__u32 rule;

	for (int i = 0; i < PLAIN_RUN_LENGTH; i++) {
		if (!is_cached(generation, cursor.pc, &rule) || rule_kind(rule) != RULE_SP)
			break;
		if (!record_frame(&walk->sample, cursor.pc))
			return STACK_TOO_DEEP;

		enum stack_end end = unwind_step(&walk->memory, &cursor, rule);

		if (end)
			return end;
	}
	walk->cursor = cursor;
	return STACK_END_UNKNOWN;
}

static __always_inline __u64 count_evictions(void)
{
	return *(volatile __u64 *)&shared.table_evictions;
}

struct walk_context {
	struct walk *walk;
	const struct code_list *list;
};

static long walk_step(__u32 index, struct walk_context *context)
{
	struct walk *walk = context->walk;

	walk->sample.end = walk_plain_frames(walk) ?: walk_any_frame(walk, context->list);
	return walk->sample.end != STACK_END_UNKNOWN;
}

/*
 * Appends user frames to the sample, from the cursor on, and sets its `end`. After
 * STACK_UNKNOWN_CODE or STACK_UNSUPPORTED_RULE the cursor is at the frame after any recorded.
 */
static __always_inline void walk_user_stack(struct walk *walk)
{
	struct sample_record *sample = &walk->sample;
	__u32 pid = sample->header.pid;
	__u64 evictions = count_evictions();
	const struct code_list *list = bpf_map_lookup_elem(&code_lists, &pid);
	const volatile struct code_list *live = list;
	struct walk_context context = {walk, list};

	sample->end = STACK_UNKNOWN_CODE;
	if (!list)
		return;
	walk->generation = live->generation;
	walk->memory.window_size = 0;
	sample->mappings_as_of = live->as_of;
	if (live->pid != pid || sample->mappings_as_of < shared.code_changed_at[pid % CHANGE_SLOTS])
		return;

	bpf_loop(MAX_USER_FRAMES, walk_step, &context, 0);
	if (sample->end == STACK_END_UNKNOWN)
		sample->end = STACK_TOO_DEEP;

	/* The kernel reuses a replaced list's memory at once, even while it is being read. */
	if (live->generation != walk->generation || count_evictions() != evictions) {
		sample->user_frames = 0;
		sample->end = STACK_UNKNOWN_CODE;
	}
}
