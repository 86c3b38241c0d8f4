#include "binary/instruction.h"

#include <Zydis/Zydis.h>

struct decoded {
	ZydisDecodedInstruction base;
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
};

static bool decode(struct bytes code, struct decoded *decoded)
{
	ZydisDecoder decoder;

	ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	return ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, code.data, code.size, &decoded->base,
						   decoded->operands));
}

static bool is_register(const ZydisDecodedOperand *operand, ZydisRegister wanted)
{
	return operand->type == ZYDIS_OPERAND_TYPE_REGISTER && operand->reg.value == wanted;
}

static bool is_offset_from(const ZydisDecodedOperand *operand, ZydisRegister base)
{
	return operand->type == ZYDIS_OPERAND_TYPE_MEMORY && operand->mem.base == base &&
	       operand->mem.index == ZYDIS_REGISTER_NONE;
}

/* REGISTER_COUNT for any other. */
static enum machine_register number_of(ZydisRegister part)
{
	static const u8 by_encoding[] = {
		REGISTER_AX,  REGISTER_CX,  REGISTER_DX,  REGISTER_BX,	REGISTER_SP,  REGISTER_BP,
		REGISTER_SI,  REGISTER_DI,  REGISTER_R8,  REGISTER_R9,	REGISTER_R10, REGISTER_R11,
		REGISTER_R12, REGISTER_R13, REGISTER_R14, REGISTER_R15,
	};

	if (part < ZYDIS_REGISTER_AL || part > ZYDIS_REGISTER_R15)
		return REGISTER_COUNT;
	return by_encoding[ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, part) -
			   ZYDIS_REGISTER_RAX];
}

/* A bit for each, and that of REGISTER_COUNT for any other. */
static u32 registers_written(const struct decoded *decoded)
{
	u32 written = 0;

	for (size_t i = 0; i < decoded->base.operand_count; i++) {
		const ZydisDecodedOperand *operand = &decoded->operands[i];

		if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER &&
		    operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE)
			written |= 1U << number_of(operand->reg.value);
	}
	return written;
}

static enum flow flow_of(const struct decoded *decoded)
{
	if (decoded->base.meta.category == ZYDIS_CATEGORY_CALL)
		return FLOW_CALL;
	if (decoded->base.meta.category == ZYDIS_CATEGORY_RET)
		return FLOW_RETURN;
	if (decoded->base.meta.category == ZYDIS_CATEGORY_COND_BR)
		return FLOW_BRANCH;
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
					const ZydisDecodedOperand *from, i32 *amount)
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
static enum stack_effect known_effect(const struct decoded *decoded, i32 *amount)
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
		if (is_register(to, ZYDIS_REGISTER_RSP))
			return EFFECT_LOSE_SP;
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
		return registers_written(decoded) & 1U << REGISTER_BP &&
				       is_register(from, to->reg.value)
			       ? EFFECT_CLEAR_BP
			       : EFFECT_NONE;
	default:
		return EFFECT_NONE;
	}
}

static enum stack_effect effect_of(const struct decoded *decoded, u32 written, i32 *amount)
{
	enum stack_effect effect = known_effect(decoded, amount);

	if (effect != EFFECT_NONE)
		return effect;
	if (written & 1U << REGISTER_SP)
		return EFFECT_LOSE_SP;
	return written & 1U << REGISTER_BP ? EFFECT_CHANGE_BP : EFFECT_NONE;
}

static enum machine_register whole_register(const ZydisDecodedOperand *operand)
{
	return operand->type == ZYDIS_OPERAND_TYPE_REGISTER && operand->size == 64
		       ? number_of(operand->reg.value)
		       : REGISTER_COUNT;
}

static enum machine_register stack_base(const ZydisDecodedOperand *operand)
{
	return is_offset_from(operand, ZYDIS_REGISTER_RSP)   ? REGISTER_SP
	       : is_offset_from(operand, ZYDIS_REGISTER_RBP) ? REGISTER_BP
							     : REGISTER_COUNT;
}

static struct move move_between(enum move_kind kind, enum machine_register to,
				enum machine_register from, i64 offset)
{
	if (to == REGISTER_COUNT || from == REGISTER_COUNT)
		return (struct move){0};
	return (struct move){(i32)offset, kind, to, from};
}

static struct move move_of(const struct decoded *decoded)
{
	const ZydisDecodedOperand *to = &decoded->operands[0], *from = &decoded->operands[1];
	bool adds = decoded->base.mnemonic == ZYDIS_MNEMONIC_ADD;

	switch (decoded->base.mnemonic) {
	case ZYDIS_MNEMONIC_PUSH:
		return move_between(MOVE_STORE, REGISTER_SP, whole_register(to), -8);
	case ZYDIS_MNEMONIC_POP:
		return move_between(MOVE_LOAD, whole_register(to), REGISTER_SP, 0);
	case ZYDIS_MNEMONIC_LEAVE:
		return move_between(MOVE_COPY, REGISTER_SP, REGISTER_BP, 8);
	case ZYDIS_MNEMONIC_LEA:
		if (from->mem.index != ZYDIS_REGISTER_NONE)
			return (struct move){0};
		return move_between(MOVE_COPY, whole_register(to), number_of(from->mem.base),
				    from->mem.disp.value);
	case ZYDIS_MNEMONIC_MOV:
		if (to->type == ZYDIS_OPERAND_TYPE_MEMORY)
			return move_between(MOVE_STORE, stack_base(to), whole_register(from),
					    to->mem.disp.value);
		if (from->type == ZYDIS_OPERAND_TYPE_MEMORY)
			return move_between(MOVE_LOAD, whole_register(to), stack_base(from),
					    from->mem.disp.value);
		return move_between(MOVE_COPY, whole_register(to), whole_register(from), 0);
	case ZYDIS_MNEMONIC_ADD:
	case ZYDIS_MNEMONIC_SUB:
		if (from->type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
			return move_between(MOVE_COPY, whole_register(to), whole_register(to),
					    adds ? from->imm.value.s : -from->imm.value.s);
		return move_between(adds ? MOVE_ADD : MOVE_SUBTRACT, whole_register(to),
				    whole_register(from), 0);
	default:
		return (struct move){0};
	}
}

static bool is_signal_return(struct bytes code)
{
	static const u8 with_rax[] = {0x48, 0xc7, 0xc0, 15, 0, 0, 0, 0x0f, 0x05};
	static const u8 with_eax[] = {0xb8, 15, 0, 0, 0, 0x0f, 0x05};

	return bytes_start_with(code, with_rax, sizeof(with_rax)) ||
	       bytes_start_with(code, with_eax, sizeof(with_eax));
}

static bool is_plain_branch(const ZydisDecodedInstruction *base)
{
	return base->meta.category == ZYDIS_CATEGORY_COND_BR &&
	       ((base->opcode_map == ZYDIS_OPCODE_MAP_DEFAULT && base->opcode >> 4 == 0x7) ||
		(base->opcode_map == ZYDIS_OPCODE_MAP_0F && base->opcode >> 4 == 0x8));
}

static bool is_ordinary(const ZydisDecodedInstruction *base)
{
	switch (base->meta.category) {
	case ZYDIS_CATEGORY_BINARY:
	case ZYDIS_CATEGORY_BITBYTE:
	case ZYDIS_CATEGORY_CMOV:
	case ZYDIS_CATEGORY_CONVERT:
	case ZYDIS_CATEGORY_DATAXFER:
	case ZYDIS_CATEGORY_LOGICAL:
	case ZYDIS_CATEGORY_LOGICAL_FP:
	case ZYDIS_CATEGORY_NOP:
	case ZYDIS_CATEGORY_ROTATE:
	case ZYDIS_CATEGORY_SETCC:
	case ZYDIS_CATEGORY_SHIFT:
	case ZYDIS_CATEGORY_SSE:
	case ZYDIS_CATEGORY_WIDENOP:
		return true;
	default:
		return base->mnemonic == ZYDIS_MNEMONIC_LEA ||
		       base->mnemonic == ZYDIS_MNEMONIC_LEAVE ||
		       base->mnemonic == ZYDIS_MNEMONIC_PUSH ||
		       base->mnemonic == ZYDIS_MNEMONIC_POP ||
		       base->mnemonic == ZYDIS_MNEMONIC_ENDBR64;
	}
}

/* The kernel refuses these prefixes. */
static bool has_bad_prefix(const ZydisDecodedInstruction *base, bool is_jump)
{
	for (size_t i = 0; i < base->raw.prefix_count; i++) {
		u8 prefix = base->raw.prefixes[i].value;

		if (prefix == 0x26 || prefix == 0x2e || prefix == 0x36 || prefix == 0x3e ||
		    prefix == 0xf0 || (is_jump && prefix == 0x66))
			return true;
	}
	return false;
}

/*
 * By arch/x86/kernel/uprobes.c. It knows an instruction by its opcode alone, and so takes some with
 * VEX for a jump, and `xchg %r8d, %eax` for a nop. Only what it surely runs correctly is accepted.
 */
static enum probe_cost cost_of(const struct decoded *decoded, const struct instruction *plain)
{
	const ZydisDecodedInstruction *base = &decoded->base;
	bool is_one_byte = base->opcode_map == ZYDIS_OPCODE_MAP_DEFAULT;
	bool is_direct = plain->target && (plain->flow == FLOW_CALL || plain->flow == FLOW_JUMP);

	if (base->encoding != ZYDIS_INSTRUCTION_ENCODING_LEGACY ||
	    (!is_one_byte && base->opcode_map != ZYDIS_OPCODE_MAP_0F) ||
	    has_bad_prefix(base, is_direct || plain->flow == FLOW_BRANCH))
		return COST_REFUSED;
	if (is_direct || is_plain_branch(base))
		return COST_EMULATED;
	if (is_one_byte && base->opcode == 0x90)
		return base->mnemonic == ZYDIS_MNEMONIC_NOP ? COST_EMULATED : COST_REFUSED;
	if (is_one_byte && base->opcode >> 3 == 0x50 >> 3 &&
	    (base->length == 1 || (base->length == 2 && base->raw.prefixes[0].value == 0x41)))
		return COST_EMULATED;
	if (is_one_byte && (base->opcode == 0x8e || base->opcode == 0xca || base->opcode == 0xcb))
		return COST_REFUSED; /* a move to a segment register, and far returns */
	return is_ordinary(base) || base->mnemonic == ZYDIS_MNEMONIC_RET ||
			       plain->flow == FLOW_CALL || plain->flow == FLOW_INDIRECT_JUMP
		       ? COST_STEPPED
		       : COST_REFUSED;
}

static void find_traits(const struct decoded *decoded, const struct instruction *plain,
			struct instruction_traits *traits)
{
	const ZydisDecodedInstruction *base = &decoded->base;

	*traits = (struct instruction_traits){
		.written = registers_written(decoded),
		.cost = cost_of(decoded, plain),
		.condition = is_plain_branch(base) ? base->opcode & 0xf : CONDITION_ALWAYS,
		.is_locked = base->attributes & ZYDIS_ATTRIB_HAS_LOCK,
		.has_fixed_target = base->raw.imm[0].is_relative,
	};
	traits->is_brief =
		!traits->is_locked &&
		(is_ordinary(base) || base->encoding != ZYDIS_INSTRUCTION_ENCODING_LEGACY);
	for (size_t i = 0; i < base->operand_count_visible && plain->flow != FLOW_PADDING; i++) {
		const ZydisDecodedOperand *operand = &decoded->operands[i];

		if (operand->type != ZYDIS_OPERAND_TYPE_MEMORY ||
		    operand->mem.type != ZYDIS_MEMOP_TYPE_MEM)
			continue;
		traits->may_fault |= number_of(operand->mem.base) != REGISTER_SP;
		traits->loads_offset |=
			operand->mem.index != ZYDIS_REGISTER_NONE && operand->mem.scale == 4;
		traits->has_fixed_target |= operand->mem.base == ZYDIS_REGISTER_RIP;
	}
}

struct instruction decode_with_traits(struct bytes *code, u64 address,
				      struct instruction_traits *traits)
{
	struct instruction result = {.address = address, .size = 1, .flow = FLOW_TRAP};
	struct decoded decoded;

	if (!decode(*code, &decoded)) {
		if (traits)
			*traits = (struct instruction_traits){.cost = COST_REFUSED,
							      .is_invalid = true};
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
	if (result.flow == FLOW_NEXT) {
		result.changed = (u16)registers_written(&decoded);
		result.move = move_of(&decoded);
		result.effect = is_signal_return(*code)
					? EFFECT_SIGNAL_RETURN
					: effect_of(&decoded, result.changed, &result.amount);
	}
	if (traits)
		find_traits(&decoded, &result, traits);
	bytes_take(code, result.size);
	return result;
}

static u64 bit_of(ZydisRegister part)
{
	if (part >= ZYDIS_REGISTER_XMM0 && part <= ZYDIS_REGISTER_XMM15)
		return 1ULL << (32 + part - ZYDIS_REGISTER_XMM0);
	return number_of(part) == REGISTER_COUNT ? 0 : 1ULL << number_of(part);
}

static bool is_copy(const ZydisDecodedInstruction *base)
{
	ZydisMnemonic mnemonic = base->mnemonic;

	return base->meta.category == ZYDIS_CATEGORY_DATAXFER || mnemonic == ZYDIS_MNEMONIC_LEA ||
	       mnemonic == ZYDIS_MNEMONIC_PUNPCKLQDQ || mnemonic == ZYDIS_MNEMONIC_VPUNPCKLQDQ ||
	       mnemonic == ZYDIS_MNEMONIC_PINSRQ || mnemonic == ZYDIS_MNEMONIC_VPINSRQ;
}

static void follow_memory(const ZydisDecodedOperand *operand, u64 next, struct data_flow *flow)
{
	u64 fixed = operand->mem.base == ZYDIS_REGISTER_RIP ? next + operand->mem.disp.value : 0;
	enum machine_register base = number_of(operand->mem.base);

	flow->has_index |= operand->mem.index != ZYDIS_REGISTER_NONE;
	if (operand->mem.type == ZYDIS_MEMOP_TYPE_AGEN) {
		flow->constant = fixed;
		return;
	}

	bool is_store = operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE;

	flow->memory_size = operand->size / 8;
	flow->loaded_from = is_store ? 0 : fixed;
	if (base != REGISTER_COUNT && !flow->has_index)
		*(is_store ? &flow->stored_to : &flow->read_from) =
			(struct operand){OPERAND_REGISTER, base, (i32)operand->mem.disp.value};
}

struct data_flow decode_data_flow(struct bytes code, u64 address)
{
	struct data_flow flow = {.tested = REGISTER_COUNT};
	struct decoded decoded;
	const ZydisDecodedOperand *operands = decoded.operands;

	if (!decode(code, &decoded))
		return flow;
	flow.is_copy = is_copy(&decoded.base);
	for (const ZydisDecodedOperand *operand = operands;
	     operand < operands + decoded.base.operand_count_visible; operand++) {
		if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY) {
			follow_memory(operand, address + decoded.base.length, &flow);
		} else if (operand->type == ZYDIS_OPERAND_TYPE_IMMEDIATE) {
			flow.constant = operand->imm.value.u;
		} else if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER) {
			if (operand->actions & ZYDIS_OPERAND_ACTION_MASK_READ)
				flow.reads |= bit_of(operand->reg.value);
			if (operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE)
				flow.writes |= bit_of(operand->reg.value);
		}
	}
	if (decoded.base.mnemonic == ZYDIS_MNEMONIC_TEST &&
	    whole_register(&operands[0]) == whole_register(&operands[1]))
		flow.tested = whole_register(&operands[0]);
	return flow;
}
