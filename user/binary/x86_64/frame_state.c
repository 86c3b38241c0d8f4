#include "binary/frame_state.h"

#include "binary/x86_64/aligned_frame.h"
#include "binary/x86_64/saves.h"

#define FRAME_HEIGHT 16 /* after `push %rbp` */

static bool pop_bp(struct frame_state *state)
{
	if (state->height == state->bp_below_cfa)
		state->bp_below_cfa = 0;
	state->frame_below_cfa = 0;
	return grow_frame(state, -8);
}

static bool apply_effect(struct frame_state *state, const struct instruction *instruction)
{
	switch (instruction->effect) {
	case EFFECT_PUSH_BP:
		if (!state->bp_below_cfa && state->height != UNKNOWN_HEIGHT)
			state->bp_below_cfa = state->height + 8;
		return grow_frame(state, 8);
	case EFFECT_STORE_BP:
		if (!state->bp_below_cfa && instruction->amount > -RULE_MAX_OFFSET &&
		    state->height - ENTRY_HEIGHT > instruction->amount)
			state->bp_below_cfa = state->height - instruction->amount;
		return true;
	case EFFECT_POP_BP:
		return pop_bp(state);
	case EFFECT_BP_FROM_SP:
		state->frame_below_cfa =
			state->height == FRAME_HEIGHT && state->bp_below_cfa == FRAME_HEIGHT
				? FRAME_HEIGHT
				: 0;
		return true;
	case EFFECT_LEAVE:
		return set_sp_from_bp(state, 0) && pop_bp(state);
	default:
		return apply_common_effect(state, instruction);
	}
}

bool apply_instruction(struct frame_state *state, const struct instruction *instruction)
{
	const struct frame_state before = *state;

	if (!apply_effect(state, instruction))
		return false;
	follow_anchors(state, &before, instruction);
	return true;
}

/* The last value that rbp gets on the way out is the caller's. */
static bool undo_change_of_bp(struct frame_state *state, struct move move)
{
	i64 place = (i64)state->height - move.offset;

	if (state->frame_below_cfa || (state->height == UNKNOWN_HEIGHT && !state->bp_below_cfa))
		return false;
	if (!state->bp_below_cfa && move.kind == MOVE_LOAD && move.from == REGISTER_SP &&
	    place > ENTRY_HEIGHT && place <= RULE_MAX_OFFSET)
		state->bp_below_cfa = (i32)place;
	return true;
}

bool undo_instruction(struct frame_state *state, const struct instruction *instruction)
{
	switch (instruction->effect) {
	case EFFECT_LEAVE:
		if (state->height != ENTRY_HEIGHT)
			return false;
		*state = (struct frame_state){UNKNOWN_HEIGHT, .bp_below_cfa = FRAME_HEIGHT,
					      .frame_below_cfa = FRAME_HEIGHT};
		return true;
	case EFFECT_SP_FROM_BP:
		if (state->bp_below_cfa == FRAME_HEIGHT &&
		    (i64)state->height + instruction->amount == FRAME_HEIGHT)
			state->frame_below_cfa = FRAME_HEIGHT;
		__attribute__((fallthrough));
	case EFFECT_LOSE_SP:
		return undo_restoring(state, instruction->move);
	case EFFECT_PUSH_BP:
		if (state->bp_below_cfa == state->height)
			state->bp_below_cfa = 0;
		__attribute__((fallthrough));
	case EFFECT_GROW:
	case EFFECT_POP_BP:
		if (!grow_frame(state, -(i64)instruction->amount))
			return false;
		break;
	default:
		break;
	}
	if (instruction->changed & 1U << REGISTER_BP &&
	    !undo_change_of_bp(state, instruction->move))
		return false;
	if (state->height == UNKNOWN_HEIGHT)
		return undo_for_anchors(state, instruction);
	state->aligned = (struct aligned_frame){0};
	return true;
}

bool is_aligned_for_call(struct frame_state state)
{
	return state.height == UNKNOWN_HEIGHT || state.height % 16 == 0;
}

u32 rule_of_frame(struct frame_state state)
{
	if (state.frame_below_cfa)
		return FRAME_POINTER_RULE;
	if (state.height == UNKNOWN_HEIGHT)
		return rule_by_anchor(&state);
	if (state.height % 8)
		return aligned_frame_rule(RULE_SP_UNALIGNED, state.height & ~7, state.height % 8,
					  state.bp_below_cfa);
	return rule_if_it_fits(RULE_SP, state.height, state.bp_below_cfa);
}
