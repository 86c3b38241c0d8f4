/*
 * Which programs stay traced once they have started. Tracing makes signals and new threads a little
 * slower, and a process can have only one tracer. So it is for those that start others, unless they
 * want to trace themselves or their children, as debuggers and LeakSanitizer do.
 */
#pragma once

#include "base/map.h"

/* A zeroed one is empty. */
struct tracing_choice {
	struct map calls; /* by file: enum process_call */
};

bool should_keep_tracing(struct tracing_choice *choice, u32 pid);
