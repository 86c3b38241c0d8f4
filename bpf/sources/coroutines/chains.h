/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Reads a task's await chain at a probe, while the task cannot move.
 *
 * To add a runtime's reader:
 *   1. Write NAME.h here, which the Makefile finds. It includes chain.h, and defines
 *      `static __always_inline void read_NAME_chain(struct chain *)`, which adds words of its own
 *      choosing with chain_push().
 *   2. In its header in abi/, define NAME_chain_reader as a number that no other reader has.
 *   3. Keep its state in `scratch`, as the stack has little room. Put each step of a loop in a
 *      VERIFIED_ONCE function that takes the chain, and returns at once unless may_read().
 *   4. Give the hook a fetch arg {TASK, CHAIN_OF(NAME_chain_reader, first), READ_OWN_FORM}, after
 *      at most one that reads a text. `first` is what plan_add_words() returned for the reader's
 *      table, which chain_table_word() indexes; or 0.
 *   5. In decode(), the words are that value's `text`, and `is_cut` says whether some are missing.
 */
#pragma once

#include "sources/coroutines/chain.h"

#define READ_WITH(name)                     \
	case name##_chain_reader:           \
		read_##name##_chain(chain); \
		break;

/* Inlined, it leaves the readers a level of calls more. */
static __always_inline void read_chain(struct chain *chain, __u32 reader)
{
	switch (reader) {
		FOR_EACH_CHAIN_READER(READ_WITH)
	default:
		chain->result.state = FETCH_FAILED;
	}
}

static __always_inline void fetch_chain(struct fetch_result *result, struct operand size,
					__u64 previous)
{
	struct chain *chain = (void *)result;

	if (!reads_chains)
		return;
	chain->result.state = FETCH_HAS_TEXT;
	chain->previous = previous;
	chain->table = size.offset;
	read_chain(chain, size.base);
}
