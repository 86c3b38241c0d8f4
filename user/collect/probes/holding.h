/* The helper process of collect/child_holder.h. */
#pragma once

#include "base/common.h"

/* Writes a first hold, of no process, once it traces the command. */
__attribute__((noreturn)) void run_holding(u32 command_pid, int holds, int answers,
					   u32 answers_needed);
