/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Sends the registers and a copy of the stack, for user space to finish what BPF could not. */
#pragma once

#include "abi/unwind_step.h"
#include "output.h"

#define RED_ZONE 128
#define MAX_COPY_PAGES 64
#define UNKNOWN_STACK_PAGES 16	 /* of a stack whose top is not known: a fiber's, a goroutine's */
#define LINKED_STACK_PAGES 4	 /* of another stack, that frame pointers lead to */
#define MAX_STACK_SIZE (8 << 20) /* a top further away than this is some other stack's */
#define MAX_LINKS 64
#define SIGNAL_FRAME_ALIGNMENT 64
#define MAX_SIGNAL_FRAME 16384

/* Returns 0 if the ring is full. A page that is not in memory was never written, and is skipped. */
VERIFIED_ONCE int send_page(const struct record_header *sample, __u64 address)
{
	__u8 probe;

	if (!sample || bpf_probe_read_user(&probe, 1, (void *)address))
		return 1;
	/* What room is left is for samples, whose loss would make the times wrong. */
	if (ring_used() > settings.ring_size / 4 * 3)
		return 0;

	struct stack_page_record *page = bpf_ringbuf_reserve(&ring, sizeof(*page), 0);

	if (!page)
		return 0;
	page->header = *sample;
	page->header.kind = RECORD_STACK_PAGE;
	page->header.size = sizeof(*page);
	page->address = address;
	if (bpf_probe_read_user(page->data, sizeof(page->data), (void *)address))
		bpf_ringbuf_discard(page, BPF_RB_NO_WAKEUP);
	else
		bpf_ringbuf_submit(page, BPF_RB_NO_WAKEUP);
	return 1;
}

VERIFIED_ONCE int send_pages(const struct record_header *sample, __u64 sp, __u64 top)
{
	__u64 page = (sp - RED_ZONE) & PAGE_MASK;

	for (int i = 0; i < MAX_COPY_PAGES && page < top; i++, page += STACK_PAGE_SIZE)
		if (!send_page(sample, page))
			return 0;
	return 1;
}

static __always_inline __u64 read_word(__u64 address)
{
	__u64 word = 0;

	bpf_probe_read_user(&word, sizeof(word), (void *)address);
	return word;
}

/* Stores the rsp that a handler on the alternate stack interrupted, if its frame is found. */
VERIFIED_ONCE int find_interrupted_sp(__u64 base, __u64 top, __u64 *sp)
{
	/* The size of the saved vector registers above it varies, so look for the stack's address.
	 */
	__u64 context = top & -(__u64)SIGNAL_FRAME_ALIGNMENT;

	for (int i = 0; sp && i < MAX_SIGNAL_FRAME / SIGNAL_FRAME_ALIGNMENT; i++) {
		context -= SIGNAL_FRAME_ALIGNMENT;
		if (read_word(context + UCONTEXT_ALT_STACK) == base) {
			*sp = read_word(context + UCONTEXT_SP);
			return 1;
		}
	}
	return 0;
}

/* Go runs C and its own runtime on another stack, and only frame pointers lead back. */
VERIFIED_ONCE int send_linked_stack(const struct record_header *sample, __u64 bp, __u64 sp,
				    __u64 top)
{
	for (int i = 0; i < MAX_LINKS && bp >= sp && bp < top; i++)
		bp = read_word(bp);
	if (bp >= sp && bp < top)
		return 1;

	/* Without frame pointers rbp holds anything, so ask for what looks like one more link. */
	__u64 size = (__u64)LINKED_STACK_PAGES * STACK_PAGE_SIZE;

	return read_word(bp) - bp >= size || send_pages(sample, bp, bp + size);
}

/* While Go grows a goroutine's stack, only its own structures lead back to that stack. */
VERIFIED_ONCE int send_current_goroutine(const struct record_header *sample, __u64 g)
{
	__u64 thread = read_word(g + GO_G_M);

	/* Go's thread structure begins with its system goroutine. No other program has this loop.
	 */
	if (!thread || read_word(thread) != g)
		return 1;
	if (!send_pages(sample, g + GO_G_M, g + GO_G_M + 8) ||
	    !send_pages(sample, thread + GO_M_CURG_LAST, thread + GO_M_CURG_LAST + 8))
		return 0;
	for (__u64 offset = GO_M_CURG_FIRST; offset <= GO_M_CURG_LAST; offset += 8) {
		__u64 current = read_word(thread + offset);

		if (current == g || read_word(current + GO_G_M) != thread)
			continue;
		return send_pages(sample, current + GO_G_SCHED_PC, current + GO_G_SCHED_PC + 8) &&
		       send_pages(sample, read_word(current + GO_G_SCHED_SP),
				  read_word(current + GO_G_STACK_HIGH));
	}
	return 1;
}

static __always_inline __u64 stack_top(struct task_struct *task, __u64 sp)
{
	/* glibc and musl put a thread's control block, which fs points at, just above its stack. */
	__u64 to_control_block = task->thread.fsbase - sp;
	__u64 to_main_top = task->mm->start_stack - sp;
	__u64 distance = to_control_block < to_main_top ? to_control_block : to_main_top;

	return sp + (distance < MAX_STACK_SIZE ? distance : UNKNOWN_STACK_PAGES * STACK_PAGE_SIZE);
}

static __always_inline bool send_stacks(const struct record_header *sample,
					struct task_struct *task,
					const struct unwind_cursor *cursor)
{
	__u64 sp = cursor->sp, alt_stack = task->sas_ss_sp, alt_size = task->sas_ss_size;

	if (sp - alt_stack < alt_size) {
		if (!send_pages(sample, sp, alt_stack + alt_size))
			return false;
		if (!find_interrupted_sp(alt_stack, alt_stack + alt_size, &sp))
			return true;
	}

	__u64 top = stack_top(task, sp);

	return send_pages(sample, sp, top) && send_linked_stack(sample, cursor->bp, sp, top) &&
	       send_current_goroutine(sample, cursor->go_g);
}

static __always_inline bool send_registers(const struct record_header *sample,
					   const struct pt_regs *user,
					   const struct unwind_cursor *cursor)
{
	struct handover_record *record = bpf_ringbuf_reserve(&ring, sizeof(*record), 0);

	if (!record)
		return false;
	record->header = *sample;
	record->header.kind = RECORD_HANDOVER;
	record->header.size = sizeof(*record);
	record->cursor = *cursor;

	__u64 *registers = record->registers;

	registers[REGISTER_AX] = user->rax;
	registers[REGISTER_DX] = user->rdx;
	registers[REGISTER_CX] = user->rcx;
	registers[REGISTER_BX] = user->rbx;
	registers[REGISTER_SI] = user->rsi;
	registers[REGISTER_DI] = user->rdi;
	registers[REGISTER_BP] = user->rbp;
	registers[REGISTER_SP] = user->rsp;
	registers[REGISTER_R8] = user->r8;
	registers[REGISTER_R9] = user->r9;
	registers[REGISTER_R10] = user->r10;
	registers[REGISTER_R11] = user->r11;
	registers[REGISTER_R12] = user->r12;
	registers[REGISTER_R13] = user->r13;
	registers[REGISTER_R14] = user->r14;
	registers[REGISTER_R15] = user->r15;
	registers[REGISTER_PC] = user->rip;
	bpf_ringbuf_submit(record, BPF_RB_NO_WAKEUP);
	return true;
}

/* Leaves the sample's `end` at STACK_RING_FULL if some of what user space needs did not fit. */
static __always_inline void hand_over(struct sample_record *sample, struct task_struct *task,
				      const struct pt_regs *user,
				      const struct unwind_cursor *cursor)
{
	sample->end = STACK_RING_FULL;
	if (!send_registers(&sample->header, user, cursor))
		return;
	sample->state |= SAMPLE_HANDED_OVER;
	if (send_stacks(&sample->header, task, cursor))
		sample->end = STACK_END_UNKNOWN;
}
