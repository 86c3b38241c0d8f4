/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * How a feature takes part in a hit of a probe: its source.h defines NAME_hooks, of which any
 * member may be NULL. The compiler inlines them. Each should begin by testing a constant of its
 * feature's, so that the verifier drops it from other runs.
 */
#pragma once

#include "abi/probes.h"
#include "machine.h"

/* What a hit needs beyond its record. */
enum probe_need { NEEDS_STACK = 1, NEEDS_LABELS = 2, NEEDS_COUNTERS = 4, NEEDS_ARGS = 8 };

struct probe_hooks {
	/* At each trap, even an unrecorded one. The record has only its site and CFA. */
	void (*on_trap)(const saved_registers *registers, const struct probe_site *site,
			const struct probe_record *record);
	/* While hits are recorded. It may fill in the members of the record that are its role's. */
	bool (*is_wanted)(const saved_registers *registers, struct task_struct *task,
			  const struct probe_site *site, struct probe_record *record);
	/* For a hit that will be sent, and so has its time. Returns a set of enum probe_need. */
	__u32 (*on_hit)(struct task_struct *task, const struct probe_site *site,
			const struct probe_record *record);
	/* For NEEDS_COUNTERS. */
	void (*read_counters)(struct probe_counters *counters);
	/* For READ_OWN_FORM. The result has its value, and OWN_FORM_SIZE bytes of room. */
	void (*read_own_form)(struct fetch_result *result, struct operand size, __u64 previous);
};

/* Those that no feature defines stay empty. */
#define DECLARE_HOOKS(name) static const struct probe_hooks name##_hooks;
FOR_EACH_FEATURE(DECLARE_HOOKS)

#define LIST_HOOKS(name) &name##_hooks,
static const struct probe_hooks *const all_hooks[] = {FOR_EACH_FEATURE(LIST_HOOKS)};
#define HOOKS_END (all_hooks + sizeof(all_hooks) / sizeof(void *))

/* BPF has no indirect calls, so the loop must be unrolled. */
#define UNROLLED _Pragma("clang loop unroll(full)")
#define for_each_hook(hooks, member)                                    \
	UNROLLED for (__auto_type hooks = all_hooks; hooks < HOOKS_END; \
		      hooks++) if ((*hooks)->member)
