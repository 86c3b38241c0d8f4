/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* What the readers of await chains work with: see chains.h. */
#pragma once

#include "abi/coroutines.h"
#include "sources/probes/fetch_args.h"

const volatile bool reads_chains = false;

/* It lies in the pending record, where what follows the words in use is not sent. */
struct chain {
	struct fetch_result result; /* its value is the task, which is not 0 */
	__u64 words[MAX_CHAIN_WORDS];
	__u64 scratch[64]; /* the reader's own; it begins with any values */
	__u64 previous;	   /* the value of the fetch arg before this one, or 0 */
	__u32 table;
};

_Static_assert(sizeof(struct chain) <= OWN_FORM_SIZE, "it must fit");

/* Older kernels verify a global function even if nothing calls it. This leaves it empty. */
static __always_inline bool may_read(const struct chain *chain)
{
	return reads_chains && chain;
}

static __always_inline void chain_cut(struct chain *chain)
{
	chain->result.state |= FETCH_IS_CUT;
}

/* Returns false, and marks it as cut, if it is full. */
static __always_inline bool chain_push(struct chain *chain, __u64 word)
{
	__u64 count = chain->result.text_size / sizeof(word);

	barrier_var(count);
	if (count >= MAX_CHAIN_WORDS) {
		chain_cut(chain);
		return false;
	}
	chain->words[count] = word;
	chain->result.text_size += sizeof(word);
	return true;
}

static __always_inline __u64 chain_table_word(const struct chain *chain, __u32 index)
{
	__u32 key = chain->table + index;
	const __u64 *word = bpf_map_lookup_elem(&probe_words, &key);

	return word ? *word : 0;
}
