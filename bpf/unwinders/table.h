/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The unwinders of runtimes. Each appends one list of frames to a sample: see abi/frames.h.
 *
 * Each is a program of its own, which user space loads once a target has that runtime. It is
 * reached by a tail call from a function, and so returns to that function's caller. It has its own
 * stack, call depth and instructions to spend. A program that cannot make tail calls has all
 * unwinders linked in, side by side. docs/kernels.md has the reasons.
 *
 * To add one:
 *   1. Give its frames a kind, and its runtime_source a layout, in include/abi/NAME.h.
 *   2. Write unwind_NAME() in NAME.h. Keep its state in walk->scratch, and not on the stack.
 *   3. List it below under its runtime's name, and give tests/budget a run that loads it.
 */
#pragma once

#include "unwinders/python.h"

#define FOR_EACH_UNWINDER(F, ...) F(python, PYTHON_FRAMES, __VA_ARGS__)

#define MAX_FRAME_KINDS 32

#define UNWINDER_PROGRAM(runtime, kind, caller, walks, slot)                            \
	SEC("unwinder/" #caller)                                                        \
	int runtime##_##caller(void *context)                                           \
	{                                                                               \
		return unwind_##runtime(bpf_map_lookup_elem(&(walks), &(__u32){slot})); \
	}

/*
 * Declares CALLER_unwinders, for the program whose walk is in that slot. The kernel lets only
 * programs of one type, on one tracepoint, share a table.
 */
#define TAIL_CALLED_UNWINDERS(caller, walks, slot)               \
	FOR_EACH_UNWINDER(UNWINDER_PROGRAM, caller, walks, slot) \
	struct {                                                 \
		__uint(type, BPF_MAP_TYPE_PROG_ARRAY);           \
		__uint(max_entries, MAX_FRAME_KINDS);            \
		__type(key, __u32);                              \
		__type(value, __u32);                            \
	} caller##_unwinders SEC(".maps")

/* How a program reaches the unwinders. */
struct unwinders {
	void *context; /* the program's */
	void *table;   /* its CALLER_unwinders */
};

#define LINKED_UNWINDERS ((struct unwinders){0})

/* The functions that call it may have less than 256 bytes of stack between them. */
static __attribute__((noinline)) int tail_call_unwinder(void *context, void *table, __u32 kind)
{
	bpf_tail_call(context, table, kind);
	return 0;
}

#define CALL_IF_OF_KIND(name, its_kind, walk)   \
	if ((walk)->runtime.kind == (its_kind)) \
		unwind_##name(walk);

static __always_inline void unwind_runtime(struct walk *walk, struct unwinders unwinders)
{
	if (unwinders.table) {
		tail_call_unwinder(unwinders.context, unwinders.table, walk->runtime.kind);
	} else {
		FOR_EACH_UNWINDER(CALL_IF_OF_KIND, walk)
	}
}
