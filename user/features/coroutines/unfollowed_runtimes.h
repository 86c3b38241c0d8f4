/* Recognizes coroutines that profbpf cannot follow, so that they are not taken for none. */
#pragma once

#include "planner/hook_plan.h"

/* `is_known` is whether the file uses a runtime that has been recognized already. */
void note_unfollowed_runtimes(struct hook_planning *planning, bool is_known);
