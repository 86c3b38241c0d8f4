/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* A tokio task is a cell: a header, its scheduler, its ID, its future, and a trailer. */
#pragma once

#define CELL_ALIGNMENT 128

/* The header begins with the state. */
#define HEADER_VTABLE 16
#define HEADER_OWNER 24 /* the ID of the list that it is in; 0 for the blocking pool's */

enum tokio_state {
	STATE_RUNNING = 1,
	STATE_COMPLETE = 2,
	STATE_NOTIFIED = 4,
	STATE_HAS_JOIN_WAKER = 0x10,
	STATE_CANCELLED = 0x20,
	STATE_ONE_REFERENCE = 0x40,
};

/* The vtable begins with the function that polls. */
#define VTABLE_TRAILER_OFFSET 56
#define VTABLE_SCHEDULER_OFFSET 64
#define VTABLE_ID_OFFSET 72

#define TRAILER_PREVIOUS 0
#define TRAILER_NEXT 8
#define TRAILER_WAKER 16 /* of whoever awaits its JoinHandle */

/*
 * BPF's table has the number of vtables; a word for each, in order, with its address in the file
 * above its first step; and then the steps. A hook's own word comes after it, with the distance
 * back to it in the low half. In the high half is its future's first step, or 0 if it has a task.
 * The fetch arg before the chain's gives the load bias.
 */
#define tokio_chain_reader 2
#define FUTURE_STEP_BITS 24
#define FUTURE_STEP_WORDS 3
#define VTABLE_COUNT_BITS 16
#define TOKIO_STILL_RUNS                                                        \
	(1U << 31) /* in a hook's word: it comes before the task is marked idle \
		    */
