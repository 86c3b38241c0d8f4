/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * How features take part in a hit of a probe. programs.bpf.c defines these by calling each
 * feature's own, which should begin by testing a constant: other runs then lack its code.
 */
#pragma once

#include "abi/probes.h"
#include "machine.h"

/* What a hit needs beyond its record. */
enum probe_need { NEEDS_STACK = 1, NEEDS_LABELS = 2, NEEDS_COUNTERS = 4, NEEDS_READINGS = 8 };

/* At each trap, even one that will not be recorded. The record has only its site and level. */
static __always_inline void on_trap(const saved_registers *registers, const struct probe_site *site,
				    const struct probe_record *record);
/* While hits are recorded. It may fill in the members of the record that are its role's. */
static __always_inline bool is_hit_wanted(const saved_registers *registers,
					  struct task_struct *task, const struct probe_site *site,
					  struct probe_record *record);
/* For a hit that will be sent, and so has its time. Returns a set of enum probe_need. */
static __always_inline __u32 on_hit(struct task_struct *task, const struct probe_site *site,
				    struct probe_record *record);
/* For NEEDS_COUNTERS. */
static __attribute__((noinline)) void read_counters(struct probe_counters *counters);
