/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Follows the CPUs. */
#pragma once

#include "common.h"

SEC("tp_btf/cpuhp_exit")
int BPF_PROG(follow_cpus)
{
	__sync_fetch_and_add(&shared.cpu_changes, 1);
	return 0;
}
