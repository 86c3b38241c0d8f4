#include "runtimes/go/idioms.h"

#include "base/text.h"
#include "binary/arm64/encoding.h"

const struct convention go_convention = {
	{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15}, 16, 16};
const char go_user_of_g[] = "runtime.save_g";

/* The return address is at the bottom of any frame, and the caller's x29 just below it. */
u32 go_frame_rule(const char *name, enum rule_kind kind, i64 size)
{
	/* C calls this one, which puts both at the top. */
	if (size && !strcmp(name, "crosscall2"))
		return rule_if_it_fits(kind, size, (i64)(SAVES_BP_TOO | 1) * 8);
	return rule_if_it_fits(kind, size, size ? (SAVES_FROM_BASE | SAVES_BP_TOO) * 8 : 0);
}

void go_switch_begin(struct go_switch *at)
{
	if (starts_with(at->name, "runtime.asmcgocall"))
		at->rule = go_frame_rule(at->name, RULE_TASK_CALLS_C, at->size);
	else if (at->size)
		at->rule = rule_if_it_fits(RULE_BP, at->size + 8, (i64)FRAME_RECORD * 8);
}

/* Before Go 1.21, systemstack at once gives up its frame pointer for that of the other stack. */
void go_switch_follow(struct go_switch *at, const struct instruction *done)
{
	if (!starts_with(at->name, "runtime.systemstack"))
		return;
	if (!at->steps++ && done->effect == EFFECT_CHANGE_BP)
		at->rule = at->systemstack_rule;
	at->is_back |= done->effect == EFFECT_LOSE_SP;
}

u32 go_curg_offset_in(struct bytes code)
{
	while (code.size) {
		u32 word = bytes_u32(&code);

		if (loads_word(word) && offset_of_word(word) >= LEAST_GO_OFFSET)
			return offset_of_word(word);
	}
	return 0;
}

u32 go_labels_offset_in(struct bytes code)
{
	while (code.size) {
		u32 word = bytes_u32(&code);

		if (stores_word(word) && offset_of_word(word) >= LEAST_GO_OFFSET &&
		    offset_of_word(word) < MOST_GO_OFFSET)
			return offset_of_word(word);
	}
	return 0;
}

/* An atomic load needs the whole address, by adrp and add. */
u64 go_variable_used_by(struct bytes code, u64 address)
{
	u32 first = bytes_u32(&code), second = bytes_u32(&code);

	return takes_address(first) && adds_constant(second)
		       ? address_taken(first, address) + constant_added(second)
		       : 0;
}
