/*
 * Unwind rules for code that has no unwind data, such as all of musl, found by following what its
 * instructions do to the stack.
 *
 * Compiled code has three invariants: at an entry or a `ret` the function has nothing on the stack,
 * all paths to an instruction agree on the stack's height, and at a call the stack is aligned, or
 * the link register saved. Each trial assumes a frame at one instruction and follows the control
 * flow from there. One that breaks an invariant is discarded; if all do, the code gets RULE_NONE.
 */
#pragma once

#include "base/bytes.h"
#include "binary/rules.h"

struct code_flow;

struct code_flow *code_flow_create(void);
void code_flow_destroy(struct code_flow *flow);

/*
 * Adds code, in rising order of address. `entries` are the known functions, sorted. Returns how
 * many bytes it took: none if they are only padding, and fewer than all if it is full.
 */
u64 code_flow_add(struct code_flow *flow, u64 address, struct bytes code,
		  const range_list *entries);
bool code_flow_is_full(const struct code_flow *flow);
/* `process_entry` is where the kernel starts the program. */
void code_flow_solve(struct code_flow *flow, u64 process_entry);

/* For a range that was added: its rules, and the functions found in it, which are appended. */
void code_flow_rules(const struct code_flow *flow, struct address_range range, rule_visitor *visit,
		     void *context);
void code_flow_functions(const struct code_flow *flow, struct address_range range,
			 range_list *functions);
