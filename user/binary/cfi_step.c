#include "binary/cfi_step.h"

#include <dwarf.h>

#define MAX_OPERANDS 32
#define MAX_OPERATIONS 1000 /* expressions can loop */

/* After a failure every operation is harmless, so the result is checked once. */
struct evaluation {
	const struct register_set *registers;
	struct memory_reader memory;
	enum stack_end failure;
	size_t depth;
	u64 operands[MAX_OPERANDS];
};

static u64 fail(struct evaluation *evaluation, enum stack_end why)
{
	if (!evaluation->failure)
		evaluation->failure = why;
	return 0;
}

static void push(struct evaluation *evaluation, u64 value)
{
	if (evaluation->depth == MAX_OPERANDS)
		fail(evaluation, STACK_UNSUPPORTED_RULE);
	else
		evaluation->operands[evaluation->depth++] = value;
}

static u64 peek(struct evaluation *evaluation, size_t from_top)
{
	if (from_top >= evaluation->depth)
		return fail(evaluation, STACK_UNSUPPORTED_RULE);
	return evaluation->operands[evaluation->depth - 1 - from_top];
}

static u64 pop(struct evaluation *evaluation)
{
	u64 value = peek(evaluation, 0);

	evaluation->depth -= evaluation->depth > 0;
	return value;
}

static u64 register_value(struct evaluation *evaluation, u64 number)
{
	if (number >= REGISTER_COUNT || !(evaluation->registers->known >> number & 1))
		return fail(evaluation, STACK_UNSUPPORTED_RULE);
	return evaluation->registers->values[number];
}

static u64 load(struct evaluation *evaluation, u64 address)
{
	u64 value;

	if (!evaluation->memory.read(evaluation->memory.context, address, &value))
		return fail(evaluation, STACK_UNREADABLE);
	return value;
}

static u64 apply_binary(struct evaluation *evaluation, u8 opcode)
{
	u64 b = pop(evaluation), a = pop(evaluation);

	switch (opcode) {
	case DW_OP_plus:
		return a + b;
	case DW_OP_minus:
		return a - b;
	case DW_OP_mul:
		return a * b;
	case DW_OP_and:
		return a & b;
	case DW_OP_or:
		return a | b;
	case DW_OP_xor:
		return a ^ b;
	case DW_OP_shl:
		return b < 64 ? a << b : 0;
	case DW_OP_shr:
		return b < 64 ? a >> b : 0;
	case DW_OP_shra:
		return (i64)a >> min_u64(b, 63);
	case DW_OP_eq:
		return a == b;
	case DW_OP_ne:
		return a != b;
	case DW_OP_lt:
		return (i64)a < (i64)b;
	case DW_OP_le:
		return (i64)a <= (i64)b;
	case DW_OP_gt:
		return (i64)a > (i64)b;
	case DW_OP_ge:
		return (i64)a >= (i64)b;
	default:
		return fail(evaluation, STACK_UNSUPPORTED_RULE);
	}
}

/* The operations that end by pushing one value, which this returns. */
static u64 compute(struct evaluation *evaluation, u8 opcode, struct bytes *in)
{
	if (opcode >= DW_OP_lit0 && opcode <= DW_OP_lit31)
		return opcode - DW_OP_lit0;
	if (opcode >= DW_OP_breg0 && opcode <= DW_OP_breg31)
		return register_value(evaluation, opcode - DW_OP_breg0) + bytes_sleb(in);
	if (opcode >= DW_OP_const1u && opcode <= DW_OP_const8s) {
		size_t size = (size_t)1 << (opcode - DW_OP_const1u) / 2;

		return (opcode - DW_OP_const1u) % 2 ? (u64)bytes_int(in, size)
						    : bytes_uint(in, size);
	}

	u64 first, second;

	switch (opcode) {
	case DW_OP_constu:
		return bytes_varint(in);
	case DW_OP_consts:
		return bytes_sleb(in);
	case DW_OP_bregx:
		first = register_value(evaluation, bytes_varint(in));
		return first + bytes_sleb(in);
	case DW_OP_deref:
		return load(evaluation, pop(evaluation));
	case DW_OP_plus_uconst:
		return pop(evaluation) + bytes_varint(in);
	case DW_OP_neg:
		return -pop(evaluation);
	case DW_OP_not:
		return ~pop(evaluation);
	case DW_OP_dup:
		return peek(evaluation, 0);
	case DW_OP_over:
		return peek(evaluation, 1);
	case DW_OP_pick:
		return peek(evaluation, bytes_u8(in));
	case DW_OP_swap:
		first = pop(evaluation);
		second = pop(evaluation);
		push(evaluation, first);
		return second;
	default:
		return apply_binary(evaluation, opcode);
	}
}

static u64 evaluate(struct evaluation *evaluation, struct bytes expression)
{
	struct bytes in = expression;

	for (int i = 0; i < MAX_OPERATIONS && in.size && !evaluation->failure; i++) {
		u8 opcode = bytes_u8(&in);

		if (opcode == DW_OP_skip || opcode == DW_OP_bra) {
			i64 distance = bytes_int(&in, 2);

			if (!in.failed && (opcode == DW_OP_skip || pop(evaluation)))
				in = bytes_from(expression, in.data - expression.data + distance);
		} else if (opcode == DW_OP_drop) {
			pop(evaluation);
		} else if (opcode != DW_OP_nop) {
			push(evaluation, compute(evaluation, opcode, &in));
		}
	}
	return in.size || in.failed ? fail(evaluation, STACK_UNSUPPORTED_RULE) : pop(evaluation);
}

static u64 recover(struct evaluation *evaluation, const struct cfi_register *saved, u64 cfa)
{
	u64 value;

	switch (saved->place) {
	case CFI_AT_OFFSET:
		return load(evaluation, cfa + saved->offset);
	case CFI_IS_OFFSET:
		return cfa + saved->offset;
	case CFI_IN_REGISTER:
		return register_value(evaluation, saved->number);
	case CFI_AT_EXPRESSION:
	case CFI_IS_EXPRESSION:
		push(evaluation, cfa);
		value = evaluate(evaluation, cfi_expression_of(saved));
		return saved->place == CFI_AT_EXPRESSION ? load(evaluation, value) : value;
	default:
		return fail(evaluation, STACK_UNSUPPORTED_RULE);
	}
}

/*
 * In the epilogue of a frame that it has realigned, gcc goes on saying that registers are saved
 * near the frame pointer, after it has restored them and that pointer.
 */
static bool is_outdated(const struct cfi_row *row, const struct cfi_register *saved,
			const struct register_set *registers, u64 cfa)
{
	u64 sp = registers->values[REGISTER_SP], bp = registers->values[REGISTER_BP];

	return saved->place == CFI_AT_EXPRESSION && !row->is_signal_frame &&
	       *saved->expression == DW_OP_breg0 + REGISTER_BP && bp - sp >= cfa - sp;
}

enum stack_end cfi_step(const struct cfi_row *row, struct register_set *registers,
			struct memory_reader memory)
{
	struct evaluation evaluation = {.registers = registers, .memory = memory};
	u64 cfa = row->cfa_expression.size
			  ? evaluate(&evaluation, row->cfa_expression)
			  : register_value(&evaluation, row->cfa_register) + row->cfa_offset;
	struct register_set caller = *registers;

	if (evaluation.failure)
		return evaluation.failure;
	/* Other registers are kept: assembly may base its rule on any that its callee spares. */
	register_set_put(&caller, REGISTER_SP, cfa);
	for (enum machine_register number = 0; number < REGISTER_COUNT; number++) {
		const struct cfi_register *saved = &row->registers[number];

		if (saved->place == CFI_UNCHANGED ||
		    (number != RETURN_COLUMN && number != REGISTER_SP &&
		     is_outdated(row, saved, registers, cfa)))
			continue;
		evaluation.depth = 0;
		evaluation.failure = STACK_END_UNKNOWN;
		register_set_put(&caller, number, recover(&evaluation, saved, cfa));
		if (evaluation.failure && (number == RETURN_COLUMN || number == REGISTER_SP))
			return evaluation.failure;
		/* The rest matter only if some later rule asks for them. */
		if (evaluation.failure)
			caller.known &= ~(1ULL << number);
	}
	/* Only a link register can hold the return address unchanged, until a call sets it. */
	if (row->registers[RETURN_COLUMN].place == CFI_UNCHANGED &&
	    !(registers->known & KEEPS_RETURN_ADDRESS))
		return STACK_UNSUPPORTED_RULE;
	caller.known &= ~(1ULL << RETURN_COLUMN);
	register_set_put(&caller, REGISTER_PC, without_signature(caller.values[RETURN_COLUMN]));
	*registers = caller;
	return STACK_END_UNKNOWN;
}
