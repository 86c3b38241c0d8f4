// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* Copies a function of the kernel's, for user space to see whether it has a fix. */
#include "common.h"

__u64 address = 0;
__u32 size = 0;
__u8 code[4096] = {};
__u32 pagefault_disabled_offset = 0; /* in task_struct */

/* It is never attached: user space runs it. */
SEC("raw_tp")
int copy_code(void *context)
{
	__u64 wanted = size;

	pagefault_disabled_offset = bpf_core_field_offset(struct task_struct, pagefault_disabled);
	barrier_var(wanted);
	return wanted > sizeof(code) || bpf_probe_read_kernel(code, wanted, (void *)address);
}
