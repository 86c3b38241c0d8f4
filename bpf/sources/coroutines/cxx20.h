/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Searches for the C++20 coroutines that one awaits as it suspends. Its frame leads to theirs, and
 * they refer back to it. The words are the addresses of such references, stale ones too.
 */
#pragma once

#include "abi/cxx20.h"
#include "sources/coroutines/chain.h"

#define OTHER_FRAME_WORDS (PROMISE_OFFSET / 8 + MAX_PROMISE_WORDS)
#define OWN_FRAME_WORDS (64 - OTHER_FRAME_WORDS)
#define MAX_OTHER_FRAMES 12
#define SAME_HEAP_SHIFT 40
#define LOWEST_ADDRESS 65536

/* A frame's size is not known, so these words may reach past the end of its mapping. */
static __always_inline void read_frame_words(__u64 *words, __u64 size, __u64 address)
{
	__u64 in_page = 4096 - address % 4096;

	barrier_var(in_page);
	if (bpf_probe_read_user(words, size, (void *)address) && in_page < size)
		bpf_probe_read_user(words, in_page, (void *)address);
}

/* Returns how many other frames it has read. */
VERIFIED_ONCE int follow_frame_word(struct chain *chain, __u32 index)
{
	__u64 at = index;

	barrier_var(at);
	if (!may_read(chain) || at >= OWN_FRAME_WORDS)
		return 0;

	__u64 frame = chain->result.value, word = chain->scratch[at];
	__u64 *other = chain->scratch + OWN_FRAME_WORDS;

	/* clang can put one frame within another. */
	if (refers_to_frame(word, frame)) {
		chain_push(chain, frame + at * 8);
		return 0;
	}
	if (word % 8 || word < LOWEST_ADDRESS || (word ^ frame) >> SAME_HEAP_SHIFT)
		return 0;
	read_frame_words(other, OTHER_FRAME_WORDS * 8, word);
	for (__u64 i = 0; i < OTHER_FRAME_WORDS; i++)
		if (refers_to_frame(other[i], frame)) {
			chain_push(chain, word + i * 8);
			break;
		}
	return 1;
}

VERIFIED_ONCE int search_frame(struct chain *chain)
{
	if (!may_read(chain))
		return 0;
	read_frame_words(chain->scratch, OWN_FRAME_WORDS * 8, chain->result.value);
	if (!chain->scratch[0]) /* it is done */
		return 0;

	/* The pointer to its destroyer is of no use, so that word counts. */
	chain->scratch[1] = 0;
	for (__u32 at = PROMISE_OFFSET / 8; at < OWN_FRAME_WORDS; at++) {
		chain->scratch[1] += (__u32)follow_frame_word(chain, at);
		if (chain->scratch[1] >= MAX_OTHER_FRAMES)
			break;
	}
	return 0;
}

static __always_inline void read_cxx20_chain(struct chain *chain)
{
	search_frame(chain);
}
