/* Probes that are found by a fixed name, and not by the user's patterns. */
#pragma once

#include "binary/usdt.h"
#include "planner/plan.h"

/* Where a PROBE_JUMP goes, from its readings. */
u64 jump_target_level(u64 saved_sp, u64 pointer_guard);
