/*
 * Where a C++20 coroutine can suspend. Before it does, it stores a number for that place in its
 * frame, by which it goes on when it is resumed. The line of that store is the line of the await.
 */
#pragma once

#include "planner/hook_plan.h"

/* Where in a frame that number is. It follows the promise. Zeroed if it was not found. */
struct resume_index {
	i32 offset;
	u8 size;
};

struct suspensions {
	struct resume_index index;
	/* The function that creates it has a copy of the code up to the first suspension. */
	bool starter_runs;
};

/* These are of g++. */
#define INDEX_OF_CREATION 0
#define INDEX_OF_START 2 /* its initial suspension */

/* Adds a place to the plan for each await whose line is certain. `starter` may be NULL. */
struct suspensions plan_suspensions(struct hook_planning *planning,
				    const struct function_body *resumer,
				    const struct function_body *starter, bool is_of_clang);

/* The key of such a place. */
static inline u64 suspension_key(u64 resumer, u16 index)
{
	return resumer ^ (index + 1ULL) << 47;
}

/* Of a place that marks the line of a closing brace, which g++ gives to the calls in an await. */
u64 closing_line_key(const char *file, u32 line);
