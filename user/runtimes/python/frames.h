/* Puts a thread's Python frames in the places of the calls of the evaluator that run them. */
#pragma once

#include "process/fallback_unwinder.h"
#include "runtimes/python/code_objects.h"

/* A zeroed one is empty. */
struct python_stacks {
	struct python_codes codes;
	struct map evaluators; /* by a file's key */
};

/* The frames of one sample. */
struct python_stack {
	u32 frames[MAX_PYTHON_FRAMES]; /* innermost first; some may be 0 */
	/*
	 * Native frame i gives way to those from ends[i] to before ends[i + 1], if `is_evaluator`.
	 * Those after the last end have no place, as the native stack stops short of them.
	 */
	u16 ends[MAX_USER_FRAMES + 1];
	bool is_evaluator[MAX_USER_FRAMES];
	size_t count;
	const struct binary *interpreter;
};

void python_stacks_deinit(struct python_stacks *stacks);

/* Returns what is now to be said of the stack as a whole. */
enum stack_end place_python_frames(struct python_stacks *stacks, struct namer *namer,
				   const struct sample_record *sample,
				   const struct address_space *space,
				   const struct user_stack *native, enum stack_end end,
				   struct python_stack *placed);
