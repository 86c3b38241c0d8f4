/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The unwinders of runtimes. Each appends one list of frames to a sample: see abi/frames.h.
 *
 * Each is a global function, which the verifier checks once, on its own. They are all called from
 * here and never from one another, so a program needs the stack and the call depth of the deepest
 * alone. docs/kernels.md says why they are neither tail calls nor extensions.
 *
 * To add one:
 *   1. Give its frames a kind, and its runtime_source a layout, in include/abi/NAME.h.
 *   2. Write unwind_NAME() in NAME.h. Keep its state in walk->scratch, and not on the stack.
 *   3. Add its case below, and run `make budget`.
 */
#pragma once

#include "unwinders/python.h"

/* `owner` tells this process and its program from all others, for keys in shared caches. */
static __always_inline void unwind_runtime(struct walk *walk, const struct runtime_source *source,
					   __u64 owner)
{
	switch (source->kind) {
	case PYTHON_FRAMES:
		unwind_python(walk, source, owner);
		break;
	}
}
