/* What this kernel's uprobes can do. Each asks the kernel itself, as distributions backport. */
#pragma once

#include "base/common.h"

#define ATTACH_UPROBE_MULTI 48 /* BPF_TRACE_UPROBE_MULTI, which libbpf 1.1 does not know */

/* The part of union bpf_attr that makes such a link. */
struct multi_link_request {
	u32 program, target, attach_type, link_flags;
	u64 path, offsets, semaphore_offsets, cookies;
	u32 count, flags, pid, unused;
};

#define MULTI_LINK_RETURNS 1

/* Returns its descriptor, or -1 and errno. */
int create_multi_link(struct multi_link_request request);

/* Links of many probes each, from Linux 6.6, that see all threads of a process. */
bool has_multi_links(void);
/* On Linux 6.11 to 6.13 a return probe makes a system call, which a seccomp filter may punish. */
bool return_probes_are_safe(void);
