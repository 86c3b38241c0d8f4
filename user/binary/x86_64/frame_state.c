#include "binary/frame_state.h"

#define FRAME_HEIGHT 16 /* after `push %rbp` */

static bool pop_bp(struct frame_state *state)
{
	if (state->height == state->bp_below_cfa)
		state->bp_below_cfa = 0;
	state->frame_below_cfa = 0;
	return grow_frame(state, -8);
}

bool apply_instruction(struct frame_state *state, const struct instruction *instruction)
{
	switch (instruction->effect) {
	case EFFECT_GROW:
		return grow_frame(state, instruction->amount);
	case EFFECT_LOSE_SP:
		state->height = UNKNOWN_HEIGHT;
		return true;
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
	case EFFECT_SP_FROM_BP:
		return set_sp_from_bp(state, instruction->amount);
	case EFFECT_LEAVE:
		return set_sp_from_bp(state, 0) && pop_bp(state);
	case EFFECT_CLEAR_BP:
		/* Clearing rbp without saving it is how the ABI marks a thread's first frame. */
		state->is_root = !state->bp_below_cfa && state->height == ENTRY_HEIGHT;
		__attribute__((fallthrough));
	case EFFECT_CHANGE_BP:
		state->frame_below_cfa = 0;
		return true;
	default:
		return true;
	}
}

bool is_fit_to_call(struct frame_state state)
{
	return state.height == UNKNOWN_HEIGHT || state.height % 16 == 0;
}

u32 rule_of_frame(struct frame_state state)
{
	return state.frame_below_cfa ? FRAME_POINTER_RULE
				     : rule_if_it_fits(RULE_SP, state.height, state.bp_below_cfa);
}
