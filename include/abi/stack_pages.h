/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Which pages of a thread's memory its stack can be unwound from. BPF copies them for
 * a thread that is running, and user space for one that was asleep all along.
 */
#pragma once

#include "abi/records.h"
#include "abi/unwind_context.h"
#include "abi/unwind_rule.h"

#define RED_ZONE 128
#define MAX_COPY_PAGES 64
#define UNKNOWN_STACK_PAGES 16	 /* of a stack whose top is not known: a fiber's */
#define LINKED_STACK_PAGES 4	 /* of another stack, that frame pointers lead to */
#define MAX_STACK_SIZE (8 << 20) /* a top further away than this is some other stack's */
#define MAX_LINKS 64
#define MAX_SIGNAL_FRAME 16384

/*
 * The includer defines these first, for the thread that `sample` names, and STACK_PAGES_FUNCTION:
 *   int send_page(const struct record_header *sample, __u64 address): 0 if there is no room
 *   __u64 read_word(const struct record_header *sample, __u64 address): 0 if it cannot be read
 */

STACK_PAGES_FUNCTION int send_pages(const struct record_header *sample, __u64 sp, __u64 top)
{
	__u64 page = (sp - RED_ZONE) & -(__u64)STACK_PAGE_SIZE;

	for (int i = 0; i < MAX_COPY_PAGES && page < top; i++, page += STACK_PAGE_SIZE)
		if (!send_page(sample, page))
			return 0;
	return 1;
}

/* Stores the address of the context that a handler on the alternate stack interrupted. */
STACK_PAGES_FUNCTION int find_interrupted(const struct record_header *sample, __u64 base, __u64 top,
					  __u64 *found)
{
	/*
	 * The size of the saved vector registers above it varies, so look for the stack's address.
	 */
	__u64 context = top & -(__u64)SIGNAL_FRAME_ALIGNMENT;

	for (int i = 0; found && i < MAX_SIGNAL_FRAME / SIGNAL_FRAME_ALIGNMENT; i++) {
		context -= SIGNAL_FRAME_ALIGNMENT;
		if (read_word(sample, context + UCONTEXT_ALT_STACK) == base) {
			*found = context;
			return 1;
		}
	}
	return 0;
}

/*
 * Go runs C and its own runtime on another stack, and only frame pointers lead back. `g` is the
 * goroutine whose stack this is, or 0.
 */
STACK_PAGES_FUNCTION int send_linked_stack(const struct record_header *sample, __u64 bp, __u64 sp,
					   __u64 top, __u64 g)
{
	__u64 low = sp - 8; /* on arm64, Go keeps a frame's link just below it */

	/* With two comparisons, the verifier would explore too many states. */
	for (int i = 0; i < MAX_LINKS && bp - low < top - low; i++)
		bp = read_word(sample, bp);
	if (!bp || bp - low < top - low)
		return 1;

	__u64 size = (__u64)LINKED_STACK_PAGES * STACK_PAGE_SIZE;

	/* C has called back. On arm64, the way from there to its caller is by the stack's bounds.
	 */
	if (g)
		return send_pages(sample, bp, bp + size) &&
		       send_pages(sample, g + GO_G_STACK_HIGH, g + GO_G_STACK_HIGH + 8);
	/* Without frame pointers that register holds anything, so ask for what looks like one more
	 * link. */
	return read_word(sample, bp) - bp >= size || send_pages(sample, bp, bp + size);
}

/* While Go grows a goroutine's stack, only its own structures lead back to that stack. */
STACK_PAGES_FUNCTION int send_current_goroutine(const struct record_header *sample, __u64 g)
{
	__u64 thread = read_word(sample, g + GO_G_M);

	/*
	 * Go's thread structure begins with its system goroutine. No other program has this loop.
	 */
	if (!thread || read_word(sample, thread) != g)
		return 1;
	if (!send_pages(sample, g + GO_G_M, g + GO_G_M + 8) ||
	    !send_pages(sample, thread + GO_M_CURG_LAST, thread + GO_M_CURG_LAST + 8))
		return 0;
	for (__u64 offset = GO_M_CURG_FIRST; offset <= GO_M_CURG_LAST; offset += 8) {
		__u64 current = read_word(sample, thread + offset);

		if (current == g || read_word(sample, current + GO_G_M) != thread)
			continue;
		return send_pages(sample, current + GO_G_SCHED_PC, current + GO_G_SCHED_PC + 8) &&
		       send_pages(sample, read_word(sample, current + GO_G_SCHED_SP),
				  read_word(sample, current + GO_G_STACK_HIGH));
	}
	return 1;
}

ABI_INLINE __u64 stack_top(const struct stack_bounds *bounds, __u64 sp)
{
	/* glibc and musl put a thread's control block, which the thread pointer is near, just above
	 * its stack. */
	__u64 to_control_block = bounds->control_block - sp;
	__u64 to_main_top = bounds->main_top - sp;
	__u64 distance = to_control_block < to_main_top ? to_control_block : to_main_top;

	return sp + (distance < MAX_STACK_SIZE ? distance : UNKNOWN_STACK_PAGES * STACK_PAGE_SIZE);
}

/* 0 unless `g` is the goroutine whose stack this is. Only those have sizes that are powers of two.
 */
ABI_INLINE __u64 goroutine_top(const struct record_header *sample, __u64 g, __u64 sp)
{
	__u64 low = read_word(sample, g), size = read_word(sample, g + GO_G_STACK_HIGH) - low;

	return sp - low < size && size <= MAX_STACK_SIZE && !(size & (size - 1)) ? low + size : 0;
}

ABI_INLINE bool send_stacks(const struct record_header *sample, const struct stack_bounds *bounds,
			    const struct unwind_cursor *cursor)
{
	__u64 sp = cursor->sp, bp = cursor->bp, g = cursor->go_g, context = 0;
	__u64 alt_stack = bounds->alt_stack, alt_size = bounds->alt_size;

	if (sp - alt_stack < alt_size) {
		if (!send_pages(sample, sp, alt_stack + alt_size))
			return false;
		if (!find_interrupted(sample, alt_stack, alt_stack + alt_size, &context))
			return true;
		sp = read_word(sample, context + UCONTEXT_SP);
		bp = read_word(sample, context + UCONTEXT_BP);
		g = read_word(sample, context + UCONTEXT_G);
	}

	__u64 top_in_go = goroutine_top(sample, g, sp), top = top_in_go ?: stack_top(bounds, sp);

	return send_pages(sample, sp, top) &&
	       send_linked_stack(sample, bp, sp, top, top_in_go ? g : 0) &&
	       send_current_goroutine(sample, g);
}
