/*
 * Where the kernel keeps a loaded program's frames, by its machine code. One that can be preempted
 * must not have a private stack: see bpf/sources/probes/private_stack.h.
 */
#pragma once

#include "base/bytes.h"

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
