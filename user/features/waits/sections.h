/* The sections of the summary on time off the CPU. */
#pragma once

#include "analysis/summary.h"

bool is_c_library(const char *module);
/* The stack of the function that a wait is listed under, or else of the outermost. */
u32 blocking_caller(const struct catalog *catalog, u32 stack);
