/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Follows the CPUs. */
#pragma once

#include "common.h"

/* Moves on whenever a CPU is going on or off line, which ends its perf events. */
__u64 cpu_changes = 0;

SEC("tp_btf/cpuhp_exit")
int BPF_PROG(follow_cpus)
{
	__sync_fetch_and_add(&cpu_changes, 1);
	return 0;
}
