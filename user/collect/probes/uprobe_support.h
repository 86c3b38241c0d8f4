/* What this kernel's uprobes can do. Each asks the kernel itself, as distributions backport. */
#pragma once

#include "base/bytes.h"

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

/*
 * Where the kernel keeps a loaded program's frames, by its machine code. One that can be preempted
 * must not have a private stack: see bpf/sources/probes/private_stack.h.
 */
enum stack_kind {
	STACK_OF_THREAD,
	STACK_OF_CPU,
	STACK_HIDDEN, /* the kernel does not show us its code */
};

enum stack_kind find_stack_kind(int program);
/* Of a uprobe's program that does nothing to avoid a private stack. */
enum stack_kind find_usual_probe_stack(void);

bool x86_64_code_has_private_stack(struct bytes code);
bool arm64_code_has_private_stack(struct bytes code);
