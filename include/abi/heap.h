/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The records and probes of allocations: see bpf/sources/heap. */
#pragma once

#include "abi/probes.h"

#define RECORD_GROWTH FEATURE_RECORD(3, 0) /* a sample_record, whose weight is in bytes */

#define LOSS_UNTRACKED_ALLOCATION 7 /* as in features/heap/events.h */

/* Their records have an `address`, and that of a PROBE_ALLOCATED has a `size`. */
#define PROBE_FREE PROBE_ROLE(1, 0)
#define PROBE_ALLOCATED PROBE_ROLE(2, 0)
#define PROBE_THROWING PROBE_ROLE(3, 0)
#define PROBE_ALLOCATING PROBE_ROLE(24, 0)

#define SITE_IS_OF_HEAP (1 << 18)
#define SITE_NOT_IN_ALLOCATOR (1 << 19) /* it is ignored within a call of malloc and its kin */

/* Where an allocator's function has what, among its first four arguments. From 1; 0 for none. */
struct allocator_arguments {
	__u8 size, count;
	__u8 pointer; /* which it frees or moves; at a tail call of memset, which it returns */
	__u8 result;  /* a place for the address; then it returns 0 if it succeeds */
};

static inline struct allocator_arguments *allocator_arguments_of(const struct probe_site *site)
{
	return (struct allocator_arguments *)site->role_data;
}

static inline int role_is_of_allocator(__u8 role)
{
	return (role >= PROBE_FREE && role <= PROBE_THROWING) || role == PROBE_ALLOCATING;
}
