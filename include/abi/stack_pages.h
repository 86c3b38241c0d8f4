/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Which pages of a thread's memory its stack can be unwound from. BPF copies them for
 * a thread that is running, and user space for one that was asleep all along.
 */
#pragma once

#include "abi/records.h"
#include "abi/unwind_rule.h"
#include "abi/user_tasks.h"

#define RED_ZONE 128
#define MAX_COPY_PAGES 64
#define UNKNOWN_STACK_PAGES \
	16 /* of a stack whose top is not known, such as one that the program made */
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
 * User tasks run C and their runtime on a system stack, and only frame pointers lead back. `task`
 * is the one whose stack this is, or 0.
 */
STACK_PAGES_FUNCTION int send_linked_stack(const struct record_header *sample, __u64 bp, __u64 sp,
					   __u64 top, __u64 task)
{
	__u64 low = sp - 8; /* on arm64, a frame's link can be just below it */

	/* With two comparisons, the verifier would explore too many states. */
	for (int i = 0; i < MAX_LINKS && bp - low < top - low; i++)
		bp = read_word(sample, bp);
	if (!bp || bp - low < top - low)
		return 1;

	__u64 size = (__u64)LINKED_STACK_PAGES * STACK_PAGE_SIZE;

	/* C has called back. On arm64, the way from there to its caller is by the stack's bounds.
	 */
	if (task)
		return send_pages(sample, bp, bp + size) &&
		       send_pages(sample, task + TASK_STACK_TOP, task + TASK_STACK_TOP + 8);
	/* Without frame pointers that register holds anything, so ask for what looks like one more
	 * link. */
	return read_word(sample, bp) - bp >= size || send_pages(sample, bp, bp + size);
}

#include TASK_PAGES

ABI_INLINE __u64 stack_top(const struct stack_bounds *bounds, __u64 sp)
{
	/* glibc and musl put a thread's control block, which the thread pointer is near, just above
	 * its stack. */
	__u64 to_control_block = bounds->control_block - sp;
	__u64 to_main_top = bounds->main_top - sp;
	__u64 distance = to_control_block < to_main_top ? to_control_block : to_main_top;

	return sp + (distance < MAX_STACK_SIZE ? distance : UNKNOWN_STACK_PAGES * STACK_PAGE_SIZE);
}

ABI_INLINE bool send_stacks(const struct record_header *sample, const struct stack_bounds *bounds,
			    const struct unwind_cursor *cursor)
{
	__u64 sp = cursor->sp, bp = cursor->bp, task = cursor->user_task, context = 0;
	__u64 alt_stack = bounds->alt_stack, alt_size = bounds->alt_size;

	if (sp - alt_stack < alt_size) {
		if (!send_pages(sample, sp, alt_stack + alt_size))
			return false;
		if (!find_interrupted(sample, alt_stack, alt_stack + alt_size, &context))
			return true;
		sp = read_word(sample, context + UCONTEXT_SP);
		bp = read_word(sample, context + UCONTEXT_BP);
		task = read_word(sample, context + UCONTEXT_TASK);
	}

	__u64 task_top = task_stack_top(sample, task, sp), top = task_top ?: stack_top(bounds, sp);

	return send_pages(sample, sp, top) &&
	       send_linked_stack(sample, bp, sp, top, task_top ? task : 0) &&
	       send_current_task(sample, task);
}
