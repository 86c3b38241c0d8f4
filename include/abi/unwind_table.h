/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * One file's rules, as an array of 64-bit words that BPF and user space search alike.
 *
 * Addresses count from the start of the file's code. First comes an index, with a word for each
 * KB of code: the position of the row in force at its start (low half), and how many more rows
 * begin within it (high half). The rows follow in order: the address from which a rule holds
 * (high half), and the rule (low half).
 */
#pragma once

#include "abi/unwind_rule.h"

#define TABLE_BUCKET_BITS 10

/* The includer defines these. A word that cannot be read is 0. */
struct table_view;
static __u64 table_word(const struct table_view *table, __u32 position);

/* `address` must lie within the code that the table covers. */
ABI_INLINE __u32 table_find_rule(const struct table_view *table, __u32 address)
{
	__u64 bucket = table_word(table, address >> TABLE_BUCKET_BITS);
	__u32 row = bucket, more = bucket >> 32;

	for (int step = 0; step < TABLE_BUCKET_BITS && more; step++) {
		__u32 half = (more + 1) / 2;

		if (table_word(table, row + half) >> 32 <= address) {
			row += half;
			more -= half;
		} else {
			more = half - 1;
		}
	}
	return table_word(table, row);
}
