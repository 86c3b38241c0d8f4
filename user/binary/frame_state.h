/* What a function has put on the stack so far, as code_flow.h follows it on this machine. */
#pragma once

#include "binary/instruction.h"
#include "binary/rules.h"

#define UNKNOWN_HEIGHT (-1)

/*
 * A saved value that gives the CFA once the stack's height is unknown: an ADDRESS that is
 * `below_cfa` below it, or the DISTANCE by which sp was lowered from that address.
 */
struct anchor {
	i32 below_cfa : 24;
	enum { ANCHOR_NONE, ANCHOR_ADDRESS, ANCHOR_DISTANCE } kind : 2;
	u32 holder : 6; /* its register, if it is in one */
};

/* A place in the frame: how far it is below where sp was when the height became unknown. */
struct depth {
	i32 bytes : 31;
	bool is_known : 1;
};

#define MAX_ANCHORS 4

/* Only x86-64 has a use for this. */
struct aligned_frame {
	struct anchor in_registers[MAX_ANCHORS]; /* the preferred first, and unused ones last */
	struct anchor in_slot;
	struct depth slot, sp, bp, saved_bp;
};

/* Distances are down from the CFA. */
struct frame_state {
	i32 height;	  /* to sp */
	i32 bp_below_cfa; /* to where the caller's is saved, or 0 */
	i32 link_below_cfa;
	i32 frame_below_cfa; /* to where the frame pointer points, or 0 */
	bool is_root;
	struct aligned_frame aligned;
};

#define ENTRY_HEIGHT (8 + PROBE_CFA_FROM_SP)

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

/* The effects that mean the same on every machine. */
static inline bool apply_common_effect(struct frame_state *state, const struct instruction *insn)
{
	enum stack_effect effect = insn->effect;

	if (effect == EFFECT_GROW)
		return grow_frame(state, insn->amount);
	if (effect == EFFECT_SP_FROM_BP)
		return set_sp_from_bp(state, insn->amount);
	if (effect == EFFECT_LOSE_SP)
		state->height = UNKNOWN_HEIGHT;
	/* The ABI marks a thread's first frame by clearing the frame pointer without saving it. */
	if (effect == EFFECT_CLEAR_BP)
		state->is_root = !state->bp_below_cfa && state->height == ENTRY_HEIGHT;
	if (effect == EFFECT_CLEAR_BP || effect == EFFECT_CHANGE_BP)
		state->frame_below_cfa = 0;
	return true;
}

/* False if the instruction makes no sense in this state. */
bool apply_instruction(struct frame_state *state, const struct instruction *insn);
/* Turns the state after an instruction into that before it, or returns false if that is unknown. */
bool undo_instruction(struct frame_state *state, const struct instruction *insn);
/* Whether its stack is aligned as the ABI wants for a call, which not all compilers ensure. */
bool is_aligned_for_call(struct frame_state state);
u32 rule_of_frame(struct frame_state state);
/* With unknown heights: whether the rule of one state also holds in another. */
bool anchors_agree(const struct frame_state *first, const struct frame_state *other);
