/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Walks a tokio task's future. The words are a struct found_future for each thing that it finds. */
#pragma once

#include "sources/coroutines/chain.h"

#include "abi/future_walk.h"
#include "abi/tokio.h"

#define MAX_TOKIO_STEPS 512

struct future_source {
	struct chain chain;
};

static __always_inline void future_load(struct future_source *source, __u32 index,
					struct future_step *step)
{
	__u32 first = 1 + chain_table_word(&source->chain, 0) + index * FUTURE_STEP_WORDS;

	_Static_assert(sizeof(*step) == FUTURE_STEP_WORDS * sizeof(__u64), "the table's layout");
	for (int i = 0; i < FUTURE_STEP_WORDS; i++) {
		__u64 word = chain_table_word(&source->chain, first + i);

		__builtin_memcpy((__u64 *)step + i, &word, sizeof(word));
	}
}

static __always_inline int future_read(struct future_source *source, __u64 *word, __u32 size,
				       __u64 address)
{
	__u64 bounded = size;

	barrier_var(bounded);
	return bounded <= sizeof(*word) && !bpf_probe_read_user(word, bounded, (void *)address);
}

/* Returns whether the table has the vtable at `index`, or a lower one. */
static __always_inline bool is_at_most(const struct chain *chain, __u32 index, __u64 vtable)
{
	return index <= chain_table_word(chain, 0) &&
	       chain_table_word(chain, index) >> FUTURE_STEP_BITS <= vtable;
}

VERIFIED_ONCE __u32 halve_vtables(struct chain *chain, __u32 index, __u32 half, __u64 vtable)
{
	return may_read(chain) && is_at_most(chain, index + half, vtable) ? index + half : index;
}

static __always_inline __u32 future_step_of(struct future_source *source, __u64 vtable)
{
	__u32 index = 0;

	vtable -= source->chain.previous;
	for (int bit = VTABLE_COUNT_BITS - 1; bit >= 0; bit--)
		index = halve_vtables(&source->chain, index, 1U << bit, vtable);

	__u64 word = chain_table_word(&source->chain, index);

	return index && word >> FUTURE_STEP_BITS == vtable ? word % (1U << FUTURE_STEP_BITS) : 0;
}

static __always_inline int future_add(struct future_source *source, struct found_future found)
{
	__u64 words[2];

	__builtin_memcpy(words, &found, sizeof(words));
	return chain_push(&source->chain, words[0]) && chain_push(&source->chain, words[1]);
}

static __always_inline struct future_walk *future_walk_of(struct chain *chain)
{
	_Static_assert(sizeof(struct future_walk) <= sizeof(chain->scratch), "it must fit");
	return (void *)chain->scratch;
}

VERIFIED_ONCE int advance_tokio_chain(struct chain *chain)
{
	return may_read(chain) && future_advance((void *)chain, future_walk_of(chain));
}

static __always_inline void walk_tokio_chain(struct chain *chain, __u32 first)
{
	struct future_walk *walk = future_walk_of(chain);
	int steps = 0;

	future_begin(walk, first, chain->result.value);
	while (steps < MAX_TOKIO_STEPS && advance_tokio_chain(chain))
		steps++;
	if (steps == MAX_TOKIO_STEPS || walk->is_cut)
		chain_cut(chain);
	if (walk->is_torn)
		chain->result.text_size = 0;
}

static __always_inline __u64 tokio_header_word(struct chain *chain, __u32 offset)
{
	return future_uint((void *)chain, future_walk_of(chain), chain->result.value + offset, 8);
}

/* Where the probe comes only after the poll, another thread may have taken the task meanwhile. */
VERIFIED_ONCE int is_tokio_task_still(struct chain *chain, __u64 state)
{
	return may_read(chain) &&
	       (tokio_header_word(chain, 0) & (STATE_RUNNING | STATE_COMPLETE)) == state;
}

static __always_inline void read_tokio_chain(struct chain *chain)
{
	__u64 entry = chain_table_word(chain, 0);
	__u64 state = entry & TOKIO_STILL_RUNS ? STATE_RUNNING : 0;
	__u32 first = entry >> 32;

	chain->table -= (__u32)entry & ~TOKIO_STILL_RUNS;
	if (!first && is_tokio_task_still(chain, state))
		first = future_step_of((void *)chain, tokio_header_word(chain, HEADER_VTABLE));
	walk_tokio_chain(chain, first);
	if (!(entry >> 32) && !is_tokio_task_still(chain, state))
		chain->result.text_size = 0;
}
