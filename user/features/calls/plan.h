/* The probes that see the calls of some functions begin and end. The binary must be loaded. */
#pragma once

#include "planner/function_names.h"
#include "planner/plan.h"

void plan_calls(struct plan *plan, struct binary *binary, const match_list *matches, u32 counters);
/* For a call of `callee` that was seen to return there. It adds nothing if no site will do. */
void plan_return_site(struct plan *plan, const struct binary *binary, u64 return_address,
		      struct probe_target *callee, u32 counters);

/*
 * The functions by which a thread leaves calls without returning from them: to a handler of an
 * exception or a panic, by longjmp, or for another stack.
 */
void plan_nonlocal_exits(struct plan *plan, struct binary *binary);
/* Where a PROBE_JUMP goes, from its fetch args. */
u64 jump_target_cfa(u64 saved_sp, u64 pointer_guard);
