/*
 * Follows a frame whose height is not constant and that has no frame pointer. Assembly that aligns
 * its stack keeps what it needs to undo that, an anchor, in a register or in a slot of the frame.
 */
#pragma once

#include "binary/frame_state.h"

/* `state` has the instruction's other effects already. This sets its height if sp is restored. */
void follow_anchors(struct frame_state *state, const struct frame_state *before,
		    const struct instruction *instruction);
/* Parts of undo_instruction(): for one that sets sp, and for others at an unknown height. */
bool undo_restoring(struct frame_state *state, struct move move);
bool undo_for_anchors(struct frame_state *state, const struct instruction *instruction);
/* RULE_RICH if there is none. */
u32 rule_by_anchor(const struct frame_state *state);
