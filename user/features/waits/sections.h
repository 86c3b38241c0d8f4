/* The sections of the summary on time off the CPU. */
#pragma once

#include "analysis/summary.h"

/* For each function: the time that threads spent off the CPU with it on their stack. */
extern const struct column off_cpu_columns[];
void fill_off_cpu(const struct summary *summary, struct table *table);

/* For each place where threads block: in which system call, and who woke them. */
extern const struct column block_columns[];
void fill_blocks(const struct summary *summary, struct table *table);

bool is_c_library(const char *module);
/* The stack of the function that a wait is listed under, or else of the outermost. */
u32 blocking_caller(const struct catalog *catalog, u32 stack);
