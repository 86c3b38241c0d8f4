/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* What the readers in include/abi need, to read the current thread's memory. */
#pragma once

#include "machine.h"

#define READING_FUNCTION VERIFIED_ONCE

static __always_inline bool read_target(const void *reader, void *to, __u32 size, __u64 address)
{
	return !bpf_probe_read_user(to, size, (void *)address);
}
