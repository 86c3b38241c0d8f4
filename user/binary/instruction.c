#include "binary/instruction.h"

#include <Zydis/Zydis.h>

struct decoded {
	ZydisDecodedInstruction base;
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
};

static bool is_register(const ZydisDecodedOperand *operand, ZydisRegister wanted)
{
	return operand->type == ZYDIS_OPERAND_TYPE_REGISTER && operand->reg.value == wanted;
}

static bool is_offset_from(const ZydisDecodedOperand *operand, ZydisRegister base)
{
	return operand->type == ZYDIS_OPERAND_TYPE_MEMORY && operand->mem.base == base &&
	       operand->mem.index == ZYDIS_REGISTER_NONE;
}

static bool writes(const struct decoded *decoded, ZydisRegister wanted)
{
	for (size_t i = 0; i < decoded->base.operand_count; i++) {
		const ZydisDecodedOperand *operand = &decoded->operands[i];

		if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER &&
		    operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE &&
		    ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64,
						     operand->reg.value) == wanted)
			return true;
	}
	return false;
}

static enum flow flow_of(const struct decoded *decoded)
{
	switch (decoded->base.meta.category) {
	case ZYDIS_CATEGORY_CALL:
		return FLOW_CALL;
	case ZYDIS_CATEGORY_RET:
		return FLOW_RETURN;
	case ZYDIS_CATEGORY_COND_BR:
		return FLOW_BRANCH;
	default:
		break;
	}
	switch (decoded->base.mnemonic) {
	case ZYDIS_MNEMONIC_JMP:
		return decoded->operands[0].type == ZYDIS_OPERAND_TYPE_IMMEDIATE
			       ? FLOW_JUMP
			       : FLOW_INDIRECT_JUMP;
	case ZYDIS_MNEMONIC_NOP:
		return FLOW_PADDING;
	case ZYDIS_MNEMONIC_INT3:
	case ZYDIS_MNEMONIC_UD2:
	case ZYDIS_MNEMONIC_HLT:
		return FLOW_TRAP;
	default:
		return FLOW_NEXT;
	}
}

static enum stack_effect effect_of_move(const ZydisDecodedOperand *to,
					const ZydisDecodedOperand *from, i64 *amount)
{
	if (is_register(to, ZYDIS_REGISTER_RBP) && is_register(from, ZYDIS_REGISTER_RSP))
		return EFFECT_BP_FROM_SP;
	if (is_register(to, ZYDIS_REGISTER_RSP) && is_register(from, ZYDIS_REGISTER_RBP))
		return EFFECT_SP_FROM_BP;
	if (!is_offset_from(to, ZYDIS_REGISTER_RSP) || !is_register(from, ZYDIS_REGISTER_RBP))
		return EFFECT_NONE;
	*amount = to->mem.disp.value;
	return EFFECT_STORE_BP;
}

/* The forms that prologues and epilogues are made of. */
static enum stack_effect known_effect(const struct decoded *decoded, i64 *amount)
{
	const ZydisDecodedOperand *to = &decoded->operands[0], *from = &decoded->operands[1];
	ZydisMnemonic mnemonic = decoded->base.mnemonic;

	switch (mnemonic) {
	case ZYDIS_MNEMONIC_PUSH:
	case ZYDIS_MNEMONIC_PUSHFQ:
		*amount = 8;
		return is_register(to, ZYDIS_REGISTER_RBP) ? EFFECT_PUSH_BP : EFFECT_GROW;
	case ZYDIS_MNEMONIC_POP:
	case ZYDIS_MNEMONIC_POPFQ:
		*amount = -8;
		return is_register(to, ZYDIS_REGISTER_RBP) ? EFFECT_POP_BP : EFFECT_GROW;
	case ZYDIS_MNEMONIC_LEAVE:
		return EFFECT_LEAVE;
	case ZYDIS_MNEMONIC_SUB:
	case ZYDIS_MNEMONIC_ADD:
		if (!is_register(to, ZYDIS_REGISTER_RSP) ||
		    from->type != ZYDIS_OPERAND_TYPE_IMMEDIATE)
			return EFFECT_NONE;
		*amount = mnemonic == ZYDIS_MNEMONIC_SUB ? from->imm.value.s : -from->imm.value.s;
		return EFFECT_GROW;
	case ZYDIS_MNEMONIC_LEA:
		if (!is_register(to, ZYDIS_REGISTER_RSP))
			return EFFECT_NONE;
		if (is_offset_from(from, ZYDIS_REGISTER_RSP)) {
			*amount = -from->mem.disp.value;
			return EFFECT_GROW;
		}
		*amount = from->mem.disp.value;
		return is_offset_from(from, ZYDIS_REGISTER_RBP) ? EFFECT_SP_FROM_BP : EFFECT_NONE;
	case ZYDIS_MNEMONIC_MOV:
		return effect_of_move(to, from, amount);
	case ZYDIS_MNEMONIC_XOR:
		return writes(decoded, ZYDIS_REGISTER_RBP) && is_register(from, to->reg.value)
			       ? EFFECT_CLEAR_BP
			       : EFFECT_NONE;
	default:
		return EFFECT_NONE;
	}
}

static enum stack_effect effect_of(const struct decoded *decoded, i64 *amount)
{
	enum stack_effect effect = known_effect(decoded, amount);

	if (effect != EFFECT_NONE)
		return effect;
	if (writes(decoded, ZYDIS_REGISTER_RSP))
		return EFFECT_LOSE_SP;
	return writes(decoded, ZYDIS_REGISTER_RBP) ? EFFECT_CHANGE_BP : EFFECT_NONE;
}

static bool is_signal_return(struct bytes code)
{
	static const u8 with_rax[] = {0x48, 0xc7, 0xc0, 15, 0, 0, 0, 0x0f, 0x05};
	static const u8 with_eax[] = {0xb8, 15, 0, 0, 0, 0x0f, 0x05};

	return bytes_start_with(code, with_rax, sizeof(with_rax)) ||
	       bytes_start_with(code, with_eax, sizeof(with_eax));
}

struct instruction decode_instruction(struct bytes *code, u64 address)
{
	struct instruction result = {.address = address, .size = 1, .flow = FLOW_TRAP};
	struct decoded decoded;
	ZydisDecoder decoder;
	i64 amount = 0;

	ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	if (!ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, code->data, code->size, &decoded.base,
						 decoded.operands))) {
		bytes_take(code, 1);
		return result;
	}
	result.size = decoded.base.length;
	result.flow = flow_of(&decoded);

	u64 next = address + result.size;

	if (decoded.base.raw.imm[0].is_relative)
		result.target = next + decoded.base.raw.imm[0].value.s;
	else if (decoded.base.mnemonic == ZYDIS_MNEMONIC_LEA &&
		 is_offset_from(&decoded.operands[1], ZYDIS_REGISTER_RIP))
		result.target = next + decoded.operands[1].mem.disp.value;
	if (result.flow == FLOW_NEXT)
		result.effect = is_signal_return(*code) ? EFFECT_SIGNAL_RETURN
							: effect_of(&decoded, &amount);
	result.amount = (i32)amount;
	bytes_take(code, result.size);
	return result;
}
