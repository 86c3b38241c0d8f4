/* The probes of malloc and its kin. See bpf/sources/heap/allocators.h. */
#pragma once

#include "abi/heap.h"
#include "planner/plan.h"

/* A return probe is used only with `may_probe_return`; probe_safety.h says where that is safe. */
void plan_allocating(struct plan *plan, const struct binary *binary, u64 entry,
		     struct allocator_arguments arguments, bool may_probe_return);
/* For PROBE_FREE and PROBE_THROWING, which need only the entry. */
void plan_allocator_entry(struct plan *plan, const struct binary *binary, u64 entry,
			  enum probe_role role);
