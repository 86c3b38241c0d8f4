/* Finds the traced functions that are also inlined somewhere, where no probe sees their calls. */
#pragma once

#include "planner/plan.h"

void mark_inlined_subjects(struct plan *plan, struct binary *binary);
