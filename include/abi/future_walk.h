/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Follows a future's steps, in BPF and in user space alike. What it finds comes in preorder. */
#pragma once

#include "abi/future_steps.h"

#define MAX_FUTURE_FORKS 28
#define MAX_FUTURE_DEPTH 512
#define MAX_SLICE_LENGTH 1024

struct future_place {
	__u64 address;
	__u32 step;
	__u16 depth;
	__u16 index; /* in a slice */
};

struct future_walk {
	struct future_place at, forks[MAX_FUTURE_FORKS];
	struct future_step step;
	__u64 word;
	__u32 fork_count;
	__u8 is_cut;  /* there is more than was found */
	__u8 is_torn; /* some memory could not be read */
};

/* The includer defines these. */
struct future_source;
static void future_load(struct future_source *source, __u32 index, struct future_step *step);
static int future_read(struct future_source *source, __u64 *word, __u32 size, __u64 address);
/* 0 if it is not known. */
static __u32 future_step_of(struct future_source *source, __u64 vtable);
/* Returns 0 if there is no room for it. */
static int future_add(struct future_source *source, struct found_future found);

ABI_INLINE void future_begin(struct future_walk *walk, __u32 step, __u64 address)
{
	walk->at = (struct future_place){.address = address, .step = step};
	walk->fork_count = walk->is_cut = walk->is_torn = 0;
}

ABI_INLINE __u64 future_uint(struct future_source *source, struct future_walk *walk, __u64 address,
			     __u32 size)
{
	walk->word = 0;
	if (size > sizeof(walk->word) || !future_read(source, &walk->word, size, address))
		walk->is_torn = 1;
	return walk->word;
}

ABI_INLINE void future_fork(struct future_walk *walk, __u32 step, __u16 index)
{
	__u64 count = walk->fork_count;

	/* So that the verifier sees the bound on the register that is used. */
	asm volatile("" : "+r"(count));
	if (count >= MAX_FUTURE_FORKS) {
		walk->is_cut = 1;
		return;
	}
	walk->forks[count] = (struct future_place){walk->at.address, step, walk->at.depth, index};
	walk->fork_count = count + 1;
}

ABI_INLINE int future_note(struct future_source *source, struct future_walk *walk)
{
	struct found_future found = {walk->at.address, walk->at.step, walk->at.depth,
				     walk->step.value, walk->step.op == FUTURE_LEAF};

	if (walk->at.depth < MAX_FUTURE_DEPTH && future_add(source, found))
		return 1;
	walk->is_cut = 1;
	return 0;
}

/* Takes one step. Returns 0 once the walk is over. */
ABI_INLINE int future_advance(struct future_source *source, struct future_walk *walk)
{
	struct future_place *at = &walk->at;
	struct future_step *step = &walk->step;

	if (!at->step) {
		__u64 last = (__u64)walk->fork_count - 1;

		if (last >= MAX_FUTURE_FORKS)
			return 0;
		*at = walk->forks[last];
		walk->fork_count = last;
	}
	future_load(source, at->step, step);

	__u64 address = at->address, field = address + step->offset;
	__u64 word = step->size ? future_uint(source, walk, field, step->size) : 0;
	__u32 target = step->target, op = step->op;
	int is_case = op == FUTURE_CASE || op == FUTURE_AWAIT;

	if (walk->is_torn)
		return 0;
	if (is_case && word != step->value) {
		at->step = step->next;
		return 1;
	}
	if (!is_case && step->next)
		future_fork(walk, step->next, 0);
	if ((op == FUTURE_AWAIT || op == FUTURE_LEAF) && !future_note(source, walk))
		return 0;
	if (op == FUTURE_AWAIT) {
		at->depth++;
	} else if (op == FUTURE_POINTER) {
		address = word;
	} else if (op == FUTURE_DYN) {
		address = word;
		target = future_step_of(source, future_uint(source, walk, field + 8, 8));
	} else if (op == FUTURE_UNLESS) {
		if (future_uint(source, walk, word + step->value / 8, 1) >> step->value % 8 & 1)
			target = 0;
	} else if (op == FUTURE_SLICE) {
		__u64 length = future_uint(source, walk, field + 8, 8);

		address = at->index < length ? word + at->index * step->value : 0;
		if (at->index + 1 == MAX_SLICE_LENGTH)
			walk->is_cut = 1;
		else if (at->index + 1U < length)
			future_fork(walk, at->step, at->index + 1);
	}
	at->step = address ? target : 0;
	at->address = address + step->shift;
	at->index = 0;
	return !walk->is_torn;
}
