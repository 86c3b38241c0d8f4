/*
 * Where in a function to put probes. The kernel emulates a few instructions, such as direct jumps
 * and calls, and steps any other instruction, at some twenty times the cost in a virtual machine.
 * So a probe moves from where it belongs to the nearest cheap instruction that is as good: one that
 * is reached exactly as often, a moment sooner or later, with the registers that matter unchanged.
 */
#pragma once

#include "planner/function_body.h"

struct site {
	u64 address; /* 0 if there is none */
	struct operand cfa;
	u8 cost, condition;
};

typedef VEC(struct site) site_list;

/* What a probe may be moved past. */
struct leeway {
	u32 kept_registers; /* a bit for each enum machine_register that must not change */
	bool passes_faults; /* loads and stores, whose page faults would then be left out */
	bool is_untimed;    /* so at an exit too it may pass faults */
	bool passes_joins;  /* at an entry, so that one call may hit it more than once */
};

/* A site near the entry. It is hit once for each call, unless jumps_to_entry(). */
struct site find_entry(const struct function_body *body, struct leeway leeway);
/* The same where the return address is on top of the stack, as a return probe needs. */
struct site find_entry_for_return(const struct function_body *body, struct leeway leeway);

/* The CFA, where the function has put `height` bytes on the stack since its entry. */
static inline struct operand cfa_at_height(i32 height)
{
	return (struct operand){OPERAND_REGISTER, REGISTER_SP, height + PROBE_CFA_FROM_SP};
}

/* On a jump that leaves the function. It holds only if the jump is taken. */
static inline struct site site_at_jump(const struct insn *jump)
{
	return (struct site){jump->plain.address, cfa_at_height(0), jump->traits.cost,
			     jump->traits.condition};
}

/* For a return probe at that address. By the time it fires, the return address has been popped. */
static inline struct site return_probe_site(u64 address)
{
	return (struct site){
		address, {OPERAND_REGISTER, REGISTER_SP, -8}, COST_RETURN, CONDITION_ALWAYS};
}

/* From any instruction of the body on. Its CFA means nothing. */
struct site find_site_from(const struct function_body *body, const struct insn *insn,
			   struct leeway leeway);

static inline bool jumps_to_entry(const struct function_body *body)
{
	return insn_at(body->parts.items, body->entry)->is_target;
}

/* Appends sites of which exactly one holds on each return. False if some return can have none. */
bool find_exits(const struct function_body *body, struct leeway leeway, site_list *exits);

struct return_site {
	struct site site;
	u64 return_address;
	bool is_exclusive; /* only the return of one fixed function leads there */
};

/* A site that follows the call which returns to that address. */
struct return_site find_return_site(const struct binary *binary, u64 return_address,
				    struct leeway leeway);
