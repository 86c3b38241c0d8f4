/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * A Rust future holds the futures that it polls, so a task is a tree. The layouts of their types
 * are a table of steps, which lead to each async function that is suspended, and to each leaf.
 */
#pragma once

#include "abi/machine.h"

#define FIRST_SUSPENDED_STATE 3 /* after unresumed, returned and panicked */

/* Unless it says otherwise, each goes on to its target, and afterwards to its next. */
enum future_op {
	FUTURE_FIELD,
	FUTURE_POINTER,
	FUTURE_DYN,    /* a pointer, and then the vtable that picks the target */
	FUTURE_SLICE,  /* a pointer, and then a length. The value is an item's size */
	FUTURE_CASE,   /* to its target if an enum's tag is the value, and else to its next */
	FUTURE_AWAIT,  /* the same, for an async function's state */
	FUTURE_UNLESS, /* to its target unless a mask that is pointed to has the value's bit */
	FUTURE_LEAF,   /* the value says of which kind */
};

/* Step 0 stands for none. */
struct future_step {
	__u64 value;
	__u32 offset; /* of what it reads */
	__u32 shift;  /* added to the address that the target gets */
	__u64 target : 24, next : 24, op : 8, size : 8;
};

struct found_future {
	__u64 address;
	__u32 step;
	__u16 depth;	  /* how many async functions it is within */
	__u16 value : 15; /* its step's */
	__u16 is_leaf : 1;
};
