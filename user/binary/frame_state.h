/* What a function has put on the stack so far, as code_flow.h follows it on this machine. */
#pragma once

#include "binary/instruction.h"
#include "binary/rules.h"

#define UNKNOWN_HEIGHT (-1)

/* Distances are down from the CFA. */
struct frame_state {
	i32 height;	  /* to sp */
	i32 bp_below_cfa; /* to where the caller's is saved, or 0 */
	i32 link_below_cfa;
	i32 frame_below_cfa; /* to where the frame pointer points, or 0 */
	bool is_root;
};

#define ENTRY_HEIGHT (8 + LEVEL_FROM_SP)

static inline bool grow_frame(struct frame_state *state, i64 amount)
{
	if (state->height == UNKNOWN_HEIGHT)
		return true;
	amount += state->height;
	state->height = (i32)amount;
	return amount >= ENTRY_HEIGHT && amount <= RULE_MAX_OFFSET;
}

static inline bool set_sp_from_bp(struct frame_state *state, i64 offset)
{
	state->height = state->frame_below_cfa ?: UNKNOWN_HEIGHT;
	return grow_frame(state, -offset);
}

/* False if the instruction makes no sense in this state. */
bool apply_instruction(struct frame_state *state, const struct instruction *instruction);
/* Whether its stack is aligned as the ABI wants for a call, which not all compilers heed. */
bool is_fit_to_call(struct frame_state state);
u32 rule_of_frame(struct frame_state state);
