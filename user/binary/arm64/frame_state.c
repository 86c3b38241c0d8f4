#include "binary/frame_state.h"

#include "binary/arm64/saves.h"

/* Only the first time that it is stored is it the caller's. */
static void note_saves(struct frame_state *state, const struct instruction *instruction, i32 height)
{
	i32 place = height - instruction->link_offset;

	if (height == UNKNOWN_HEIGHT || place <= 0)
		return;
	if (instruction->link_use == LINK_LOADED && place == state->link_below_cfa)
		*state = (struct frame_state){state->height};
	if (instruction->link_use < LINK_STORED || state->link_below_cfa)
		return;
	state->link_below_cfa = place;
	state->bp_below_cfa = instruction->link_use == LINK_STORED_WITH_BP ? place + 8 : 0;
}

bool apply_instruction(struct frame_state *state, const struct instruction *instruction)
{
	/* No call leaves the link register as it was, and no function makes a second frame. */
	if (instruction->flow == FLOW_CALL && !state->link_below_cfa)
		return false;
	if ((instruction->link_use == LINK_STORED_WITH_BP || instruction->is_push) &&
	    state->link_below_cfa)
		return false;
	note_saves(state, instruction, state->height);
	if (instruction->effect == EFFECT_BP_FROM_SP)
		state->frame_below_cfa = state->bp_below_cfa && state->height > instruction->amount
						 ? state->height - instruction->amount
						 : 0;
	return apply_common_effect(state, instruction);
}

bool undo_instruction(struct frame_state *state, const struct instruction *instruction)
{
	return !instruction->effect && !instruction->link_use;
}

bool is_aligned_for_call(struct frame_state state)
{
	return true;
}

u32 rule_of_frame(struct frame_state state)
{
	if (state.frame_below_cfa)
		return rule_with_saves(RULE_BP, state.frame_below_cfa, state.link_below_cfa,
				       state.bp_below_cfa);
	return rule_with_saves(RULE_SP, state.height, state.link_below_cfa, state.bp_below_cfa);
}

bool anchors_agree(const struct frame_state *first, const struct frame_state *other)
{
	return true;
}
