/*
 * Most of this follows a frame whose height is not constant and that has no frame pointer. Assembly
 * that aligns its stack keeps what it needs to undo that, an anchor, in a register or in the frame.
 */
#include "binary/frame_state.h"

#include "binary/x86_64/saves.h"

#define FRAME_HEIGHT 16 /* after `push %rbp` */

static bool is_near(i64 distance)
{
	return distance >= -RULE_MAX_OFFSET && distance <= RULE_MAX_OFFSET;
}

static struct depth raised(struct depth depth, i64 offset)
{
	i64 bytes = depth.bytes - offset;

	return depth.is_known && is_near(bytes) ? (struct depth){(i32)bytes, true}
						: (struct depth){0};
}

static bool is_same_place(struct depth a, struct depth b)
{
	return a.is_known && b.is_known && a.bytes == b.bytes;
}

/* Where a register plus an offset points. */
static struct depth depth_at(const struct aligned_frame *frame, u8 base, i64 offset)
{
	if (base != REGISTER_SP && base != REGISTER_BP)
		return (struct depth){0};
	return raised(base == REGISTER_SP ? frame->sp : frame->bp, offset);
}

/* The anchor that a register plus an offset is, if any. */
static struct anchor anchor_in(const struct frame_state *state, u8 holder, i64 offset)
{
	struct anchor found = {0};

	if (holder == REGISTER_SP && state->height != UNKNOWN_HEIGHT)
		found = (struct anchor){state->height, ANCHOR_ADDRESS};
	for (size_t i = 0; i < MAX_ANCHORS && !found.kind; i++)
		if (state->aligned.in_registers[i].holder == holder)
			found = state->aligned.in_registers[i];
	if (!is_near(found.below_cfa - offset))
		return (struct anchor){0};
	found.below_cfa -= (i32)offset;
	return found;
}

/* The anchor that a move puts in its register, if any. */
static struct anchor anchor_moved(const struct frame_state *state, struct move move)
{
	const struct aligned_frame *frame = &state->aligned;
	struct anchor added = anchor_in(state, move.from, 0);

	if (move.kind == MOVE_COPY)
		return anchor_in(state, move.from, move.offset);
	if (move.kind == MOVE_LOAD &&
	    is_same_place(depth_at(frame, move.from, move.offset), frame->slot))
		return frame->in_slot;
	if (move.kind == MOVE_ADD && move.to == REGISTER_SP && added.kind == ANCHOR_DISTANCE)
		return (struct anchor){added.below_cfa + frame->sp.bytes, ANCHOR_ADDRESS};
	return (struct anchor){0};
}

static void forget_registers(struct aligned_frame *frame, u32 registers)
{
	size_t kept = 0;

	for (size_t i = 0; i < MAX_ANCHORS && frame->in_registers[i].kind; i++) {
		struct anchor anchor = frame->in_registers[i];

		frame->in_registers[i] = (struct anchor){0};
		if (!(registers >> anchor.holder & 1))
			frame->in_registers[kept++] = anchor;
	}
	if (registers & 1U << REGISTER_BP)
		frame->bp = (struct depth){0};
}

static void add_anchor(struct aligned_frame *frame, struct anchor anchor, u8 holder)
{
	size_t at = 0;

	while (at < MAX_ANCHORS - 1 && frame->in_registers[at].kind)
		at++;
	frame->in_registers[at] = (struct anchor){anchor.below_cfa, anchor.kind, holder};
}

/* The copy that is meant to last is most likely in a callee-saved register, or the latest. */
static void prefer_lasting_anchor(struct aligned_frame *frame)
{
	struct anchor *anchors = frame->in_registers, first = anchors[0];
	size_t best = 0;

	for (size_t i = 1; i < MAX_ANCHORS && anchors[i].kind; i++)
		if (CALLEE_SAVED >> anchors[i].holder & 1 ||
		    !(CALLEE_SAVED >> anchors[best].holder & 1))
			best = i;
	anchors[0] = anchors[best];
	anchors[best] = first;
}

static void forget_slot(struct aligned_frame *frame)
{
	frame->in_slot = (struct anchor){0};
	frame->slot = (struct depth){0};
}

static void forget_depths(struct aligned_frame *frame)
{
	forget_slot(frame);
	frame->sp = frame->bp = frame->saved_bp = (struct depth){0};
}

/* Depths count from here on. */
static void lose_height(struct frame_state *state, const struct frame_state *before,
			struct move move)
{
	struct aligned_frame *frame = &state->aligned;

	/* An alloca after the alignment, and rbp still leads to the slot. */
	if (frame->bp.is_known && frame->in_slot.kind == ANCHOR_ADDRESS) {
		frame->sp = (struct depth){0};
		return;
	}
	forget_depths(frame);
	frame->sp.is_known = true;
	if (before->height != UNKNOWN_HEIGHT)
		prefer_lasting_anchor(frame);
	if (frame->in_registers[0].kind == ANCHOR_DISTANCE)
		forget_registers(frame, UINT32_MAX);
	if (!frame->in_registers[0].kind && before->height != UNKNOWN_HEIGHT &&
	    move.kind == MOVE_SUBTRACT && move.from != REGISTER_SP)
		add_anchor(frame, (struct anchor){before->height, ANCHOR_DISTANCE}, move.from);
	/* It was saved at a depth that means nothing now. */
	if (before->aligned.saved_bp.is_known)
		frame->saved_bp = (struct depth){RULE_MAX_OFFSET, true};
}

static void follow_sp(struct frame_state *state, const struct frame_state *before,
		      const struct instruction *insn)
{
	struct aligned_frame *frame = &state->aligned;
	struct move move = insn->move;
	struct anchor restored = anchor_moved(before, move);
	struct depth copied = depth_at(&before->aligned, move.from, move.offset);

	if (move.to != REGISTER_SP || move.kind == MOVE_STORE)
		move = (struct move){0};
	if (state->height != UNKNOWN_HEIGHT)
		return;
	if (insn->effect == EFFECT_GROW || insn->effect == EFFECT_PUSH_BP ||
	    insn->effect == EFFECT_POP_BP)
		frame->sp = raised(frame->sp, -(i64)insn->amount);
	else if (move.kind && restored.kind == ANCHOR_ADDRESS && restored.below_cfa >= ENTRY_HEIGHT)
		state->height = restored.below_cfa;
	else if (move.kind == MOVE_COPY && copied.is_known)
		frame->sp = copied;
	else
		lose_height(state, before, move);
}

static void follow_store(struct frame_state *state, const struct frame_state *before,
			 struct move move)
{
	struct aligned_frame *frame = &state->aligned;
	struct depth place = depth_at(&before->aligned, move.to, move.offset);
	struct anchor stored = anchor_in(before, move.from, 0);

	if (is_same_place(place, frame->slot))
		forget_slot(frame);
	if (place.is_known && stored.kind && !frame->in_slot.kind) {
		frame->in_slot = stored;
		frame->slot = place;
	}
	if (move.from == REGISTER_BP && !state->bp_below_cfa && !frame->saved_bp.is_known)
		frame->saved_bp = place;
}

static void follow_other_registers(struct frame_state *state, const struct frame_state *before,
				   const struct instruction *insn)
{
	struct aligned_frame *frame = &state->aligned;
	struct move move = insn->move;
	struct anchor moved = anchor_moved(before, move);

	forget_registers(frame, insn->changed);
	if (insn->effect == EFFECT_LEAVE)
		move = (struct move){0, MOVE_LOAD, REGISTER_BP, REGISTER_BP};
	else if (moved.kind && move.to != REGISTER_SP)
		add_anchor(frame, moved, move.to);
	if (move.to != REGISTER_BP)
		return;

	struct depth source = depth_at(&before->aligned, move.from, move.offset);

	if (move.kind == MOVE_COPY)
		frame->bp = source;
	if (move.kind == MOVE_LOAD && is_same_place(source, frame->saved_bp))
		frame->saved_bp = (struct depth){0};
}

/* `state` has the instruction's other effects already. This sets its height if sp is restored. */
static void follow_anchors(struct frame_state *state, const struct frame_state *before,
			   const struct instruction *insn)
{
	struct aligned_frame *frame = &state->aligned;

	if (insn->move.kind == MOVE_STORE)
		follow_store(state, before, insn->move);
	if (insn->changed & 1U << REGISTER_SP)
		follow_sp(state, before, insn);
	follow_other_registers(state, before, insn);
	if (state->height != UNKNOWN_HEIGHT) {
		forget_depths(frame);
		/* Once the height is lost, the code knows that its callees preserve the anchor. */
		if (insn->flow == FLOW_CALL)
			forget_registers(frame, ~CALLEE_SAVED);
		if (frame->in_registers[0].kind == ANCHOR_DISTANCE)
			forget_registers(frame, UINT32_MAX);
	} else if (frame->sp.is_known && frame->slot.bytes > frame->sp.bytes) {
		forget_slot(frame);
	}
}

/* Going backwards: before this move, the anchor was in its source. */
static bool trace_anchor(struct aligned_frame *frame, i32 below_cfa, struct move move)
{
	struct anchor anchor = {below_cfa, ANCHOR_ADDRESS};

	if (move.kind == MOVE_LOAD && move.from == REGISTER_SP && !frame->in_slot.kind) {
		frame->slot = raised(frame->sp, move.offset);
		frame->in_slot = anchor;
		return frame->slot.is_known;
	}
	if (move.kind != MOVE_COPY || move.from == REGISTER_SP ||
	    !is_near((i64)below_cfa + move.offset))
		return false;
	anchor.below_cfa += move.offset;
	add_anchor(frame, anchor, move.from);
	return true;
}

/* Undoes an instruction that sets sp. */
static bool undo_restoring(struct frame_state *state, struct move move)
{
	i32 height = state->height;

	state->height = UNKNOWN_HEIGHT;
	state->aligned = (struct aligned_frame){.sp.is_known = true};
	return height != UNKNOWN_HEIGHT && move.to == REGISTER_SP &&
	       trace_anchor(&state->aligned, height, move);
}

/* Undoes any other instruction, at an unknown height. */
static bool undo_for_anchors(struct frame_state *state, const struct instruction *insn)
{
	struct aligned_frame *frame = &state->aligned;
	struct anchor first = frame->in_registers[0];
	struct move move = insn->move;

	if (insn->changed & 1U << REGISTER_SP)
		frame->sp = raised(frame->sp, insn->amount);
	forget_registers(frame, insn->changed);
	if (move.kind == MOVE_STORE &&
	    is_same_place(depth_at(frame, move.to, move.offset), frame->slot))
		return false;
	if (!first.kind || !(insn->changed >> first.holder & 1) || frame->in_slot.kind)
		return true;
	return first.kind == ANCHOR_ADDRESS && move.to == first.holder &&
	       trace_anchor(frame, first.below_cfa, move);
}

static i64 bp_slot(i64 distance)
{
	return distance >= 0 && distance / 8 < BP_IS_LOST ? distance : BP_IS_LOST * 8L;
}

static u32 rule_by_slot(const struct frame_state *state, i64 bp)
{
	const struct aligned_frame *frame = &state->aligned;
	i64 offset = frame->sp.bytes - frame->slot.bytes, added = frame->in_slot.below_cfa;
	i64 above_slot = frame->slot.bytes - frame->saved_bp.bytes;

	if (frame->in_slot.kind == ANCHOR_ADDRESS && !added &&
	    is_same_place(frame->bp, frame->saved_bp))
		return rule_if_it_fits(RULE_BP_INDIRECT, above_slot, 0);
	if (!frame->in_slot.kind || !frame->sp.is_known)
		return RULE_RICH;
	if (frame->in_slot.kind == ANCHOR_ADDRESS)
		return slot_rule(RULE_SP_INDIRECT, offset, added, bp);
	return slot_rule(RULE_SP_PLUS_INDIRECT, offset, added + frame->sp.bytes,
			 bp ? bp_slot(frame->saved_bp.is_known ? above_slot : -1) : 0);
}

static u32 rule_by_register(const struct frame_state *state, struct anchor anchor, i64 bp)
{
	if (anchor.kind == ANCHOR_DISTANCE && anchor.holder != REGISTER_BP)
		return aligned_frame_rule(RULE_SP_PLUS_REGISTER,
					  anchor.below_cfa + state->aligned.sp.bytes, anchor.holder,
					  bp);
	if (anchor.kind != ANCHOR_ADDRESS)
		return RULE_RICH;
	if (anchor.holder != REGISTER_BP)
		return aligned_frame_rule(RULE_REGISTER, anchor.below_cfa, anchor.holder, bp);
	return state->aligned.saved_bp.is_known
		       ? RULE_RICH
		       : rule_if_it_fits(RULE_BP, anchor.below_cfa, state->bp_below_cfa);
}

static i64 bp_slot_of(const struct frame_state *state)
{
	return bp_slot(state->aligned.saved_bp.is_known ? -1 : state->bp_below_cfa);
}

/* A slot is preferred, as the register is soon reused. RULE_RICH if there is none. */
static u32 rule_by_anchor(const struct frame_state *state)
{
	i64 bp = bp_slot_of(state);
	u32 rule = rule_by_slot(state, bp);

	return rule != RULE_RICH ? rule
				 : rule_by_register(state, state->aligned.in_registers[0], bp);
}

bool anchors_agree(const struct frame_state *first, const struct frame_state *other)
{
	u32 rule = rule_by_anchor(first);
	i64 bp = bp_slot_of(other);

	for (size_t i = 0; i < MAX_ANCHORS; i++)
		if (rule == rule_by_register(other, other->aligned.in_registers[i], bp))
			return true;
	return rule == RULE_RICH || rule == rule_by_slot(other, bp);
}

static bool pop_bp(struct frame_state *state)
{
	if (state->height == state->bp_below_cfa)
		state->bp_below_cfa = 0;
	state->frame_below_cfa = 0;
	return grow_frame(state, -8);
}

static bool apply_effect(struct frame_state *state, const struct instruction *insn)
{
	switch (insn->effect) {
	case EFFECT_PUSH_BP:
		if (!state->bp_below_cfa && state->height != UNKNOWN_HEIGHT)
			state->bp_below_cfa = state->height + 8;
		return grow_frame(state, 8);
	case EFFECT_STORE_BP:
		if (!state->bp_below_cfa && insn->amount > -RULE_MAX_OFFSET &&
		    state->height - ENTRY_HEIGHT > insn->amount)
			state->bp_below_cfa = state->height - insn->amount;
		return true;
	case EFFECT_POP_BP:
		return pop_bp(state);
	case EFFECT_BP_FROM_SP:
		state->frame_below_cfa = 0;
		if (state->height == FRAME_HEIGHT && state->bp_below_cfa == FRAME_HEIGHT)
			state->frame_below_cfa = FRAME_HEIGHT;
		return true;
	case EFFECT_LEAVE:
		return set_sp_from_bp(state, 0) && pop_bp(state);
	default:
		return apply_common_effect(state, insn);
	}
}

bool apply_instruction(struct frame_state *state, const struct instruction *insn)
{
	const struct frame_state before = *state;

	if (!apply_effect(state, insn))
		return false;
	follow_anchors(state, &before, insn);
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

bool undo_instruction(struct frame_state *state, const struct instruction *insn)
{
	switch (insn->effect) {
	case EFFECT_LEAVE:
		if (state->height != ENTRY_HEIGHT)
			return false;
		*state = (struct frame_state){UNKNOWN_HEIGHT, .bp_below_cfa = FRAME_HEIGHT,
					      .frame_below_cfa = FRAME_HEIGHT};
		return true;
	case EFFECT_SP_FROM_BP:
		if (state->bp_below_cfa == FRAME_HEIGHT &&
		    (i64)state->height + insn->amount == FRAME_HEIGHT)
			state->frame_below_cfa = FRAME_HEIGHT;
		__attribute__((fallthrough));
	case EFFECT_LOSE_SP:
		return undo_restoring(state, insn->move);
	case EFFECT_PUSH_BP:
		if (state->bp_below_cfa == state->height)
			state->bp_below_cfa = 0;
		__attribute__((fallthrough));
	case EFFECT_GROW:
	case EFFECT_POP_BP:
		if (!grow_frame(state, -(i64)insn->amount))
			return false;
	}
	if (insn->changed & 1U << REGISTER_BP && !undo_change_of_bp(state, insn->move))
		return false;
	if (state->height == UNKNOWN_HEIGHT)
		return undo_for_anchors(state, insn);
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
