#include "runtimes/go/idioms.h"

#include "base/text.h"
#include "binary/x86_64/saves.h"

const struct convention go_convention = {{REGISTER_AX, REGISTER_BX, REGISTER_CX, REGISTER_DI,
					  REGISTER_SI, REGISTER_R8, REGISTER_R9, REGISTER_R10,
					  REGISTER_R11},
					 9,
					 15};
const char go_user_of_g[] = "runtime.systemstack";

/* The first thing in any frame is the caller's rbp. */
u32 go_frame_rule(const char *name, enum rule_kind kind, i64 size)
{
	return rule_if_it_fits(kind, size + 8, size ? 16 : 0);
}

/* Before Go 1.21 these two have no frame, and the frame pointer would lead past their caller. */
void go_switch_begin(struct go_switch *at)
{
	at->rule = FRAME_POINTER_RULE;
	if (!at->size && starts_with(at->name, "runtime.systemstack"))
		at->rule = at->systemstack_rule;
	if (!at->size && starts_with(at->name, "runtime.asmcgocall"))
		at->rule = aligned_frame_rule(RULE_REGISTER, 8, REGISTER_DX, 0);
}

/* asmcgocall lowers rsp, stores the goroutine and its depth, calls, and restores rsp; twice. */
void go_switch_follow(struct go_switch *at, const struct instruction *done)
{
	if (strcmp(at->name, "runtime.asmcgocall") != 0) {
		at->is_back |= done->effect == EFFECT_LOSE_SP && at->rule == at->systemstack_rule;
	} else if (done->effect == EFFECT_GROW && done->amount > 0) {
		go_switch_begin(at);
		at->is_back = false;
	} else if (done->effect == EFFECT_LOSE_SP && done->move.kind == MOVE_COPY) {
		at->is_back = true;
	} else if (done->move.kind == MOVE_STORE && done->move.to == REGISTER_SP && !at->is_back &&
		   at->steps++) {
		at->rule = rule_if_it_fits(RULE_TASK_CALLS_C, done->move.offset, at->size ? 16 : 0);
	}
}

u32 go_curg_offset_in(struct bytes code)
{
	for (; code.size; bytes_take(&code, 1))
		if (bytes_start_with(code, "\x48\x3b\x83", 3) || /* cmp N(%rbx), %rax */
		    bytes_start_with(code, "\x48\x39\x83", 3))
			return bytes_uint_at(code, 3, 4) <= UINT16_MAX ? bytes_uint_at(code, 3, 4)
								       : 0;
	return 0;
}

/* mov %reg, N(%reg), with an N that takes 32 bits */
u32 go_labels_offset_in(struct bytes code)
{
	while (code.size) {
		struct bytes at = code;

		if (decode_instruction(&code, 0).size != 7 || (at.data[0] & 0xf8) != 0x48 ||
		    at.data[1] != 0x89 || at.data[2] >> 6 != 2)
			continue;

		u32 offset = bytes_uint_at(at, 3, sizeof(u32));

		if (offset >= LEAST_GO_OFFSET && offset < MOST_GO_OFFSET)
			return offset;
	}
	return 0;
}

u64 go_variable_used_by(struct bytes code, u64 address)
{
	return decode_data_flow(code, address).loaded_from;
}
