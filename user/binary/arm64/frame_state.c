#include "binary/frame_state.h"

#include "binary/arm64/saves.h"

/* Only the first time that it is stored is it the caller's. */
static void note_saves(struct frame_state *state, const struct instruction *insn, i32 height)
{
	i32 place = height - insn->link_offset;

	if (height == UNKNOWN_HEIGHT || place <= 0)
		return;
	if (insn->link_use == LINK_LOADED && place == state->link_below_cfa)
		*state = (struct frame_state){state->height};
	if (insn->link_use < LINK_STORED || state->link_below_cfa)
		return;
	state->link_below_cfa = place;
	state->bp_below_cfa = insn->link_use == LINK_STORED_WITH_BP ? place + 8 : 0;
}

bool apply_instruction(struct frame_state *state, const struct instruction *insn)
{
	/* No call leaves the link register as it was, and no function makes a second frame. */
	if (insn->flow == FLOW_CALL && !state->link_below_cfa)
		return false;
	if ((insn->link_use == LINK_STORED_WITH_BP || insn->is_push) && state->link_below_cfa)
		return false;
	note_saves(state, insn, state->height);
	if (insn->effect == EFFECT_BP_FROM_SP)
		state->frame_below_cfa = state->bp_below_cfa && state->height > insn->amount
						 ? state->height - insn->amount
						 : 0;
	return apply_common_effect(state, insn);
}

bool undo_instruction(struct frame_state *state, const struct instruction *insn)
{
	return !insn->effect && !insn->link_use;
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
