/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* A C++20 coroutine's frame, as g++ and clang lay it out. Its address is the coroutine's handle. */
#pragma once

#include "abi/coroutines.h"

#define cxx20_chain_reader 20

#define PROMISE_OFFSET 16 /* after the pointers to the functions that resume and destroy it */
#define MAX_PROMISE_WORDS 16

/* Libraries keep either the handle of an awaiter, or the address of its promise. */
static inline int refers_to_frame(__u64 word, __u64 frame)
{
	return word == frame || word == frame + PROMISE_OFFSET;
}
