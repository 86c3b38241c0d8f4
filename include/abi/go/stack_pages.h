/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The pages that lead from a thread to its goroutine's stack. */
#pragma once

/* While Go grows a goroutine's stack, only its own structures lead back to that stack. */
STACK_PAGES_FUNCTION int send_current_task(const struct record_header *sample, __u64 g)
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
				  read_word(sample, current + TASK_STACK_TOP));
	}
	return 1;
}

/* 0 unless `g` is the goroutine whose stack this is. Only those have sizes that are powers of two.
 */
ABI_INLINE __u64 task_stack_top(const struct record_header *sample, __u64 g, __u64 sp)
{
	__u64 low = read_word(sample, g), size = read_word(sample, g + TASK_STACK_TOP) - low;

	return sp - low < size && size <= MAX_STACK_SIZE && !(size & (size - 1)) ? low + size : 0;
}
