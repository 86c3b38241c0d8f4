#include "binary/cfi.h"

#include <dwarf.h>

#include "binary/x86_64/saves.h"

#define PLT_ENTRY_SIZE 16
#define MAX_PLT_SIZE MIB

static bool skip_if(struct bytes *in, u8 opcode)
{
	return in->size && *in->data == opcode && bytes_u8(in);
}

/* Matches an expression that begins with a register plus an offset, and consumes that. */
static bool skip_register_offset(struct bytes *in, enum machine_register number, i64 *offset)
{
	if (!skip_if(in, DW_OP_breg0 + number))
		return false;
	*offset = bytes_sleb(in);
	return !in->failed && *offset > INT32_MIN;
}

static bool is_saved_at(const struct cfi_register *saved, enum machine_register base, i64 wanted)
{
	if (saved->place != CFI_AT_EXPRESSION)
		return false;

	struct bytes in = cfi_expression_of(saved);
	i64 offset;

	return skip_register_offset(&in, base, &offset) && offset == wanted && !in.size;
}

/* For the kinds that have only half of their saves for it. */
static i64 bp_near_cfa(const struct cfi_row *row)
{
	i64 distance = below_cfa(&row->registers[REGISTER_BP]);

	return distance / 8 < BP_IS_LOST ? distance : -1;
}

static u32 indirect_rule(const struct cfi_row *row)
{
	struct bytes in = row->cfa_expression;
	i64 offset;

	if (skip_register_offset(&in, REGISTER_SP, &offset)) {
		bool loads = skip_if(&in, DW_OP_deref);
		i64 added = skip_if(&in, DW_OP_plus_uconst) ? (i64)bytes_varint(&in) : 0;

		if (loads && !in.size && !in.failed)
			return slot_rule(RULE_SP_INDIRECT, offset, added, bp_near_cfa(row));
	} else if (skip_register_offset(&in, REGISTER_BP, &offset)) {
		if (skip_if(&in, DW_OP_deref) && !in.size &&
		    is_saved_at(&row->registers[REGISTER_BP], REGISTER_BP, 0))
			return rule_if_it_fits(RULE_BP_INDIRECT, -offset, 0);
	}
	return RULE_RICH;
}

static u32 single_rule(const struct cfi_row *row)
{
	const struct cfi_register *pc = &row->registers[REGISTER_PC];
	const struct cfi_register *sp = &row->registers[REGISTER_SP];

	if (pc->place == CFI_UNDEFINED)
		return RULE_ROOT;
	if (row->is_signal_frame)
		return is_saved_at(pc, REGISTER_SP, UCONTEXT_PC) ? RULE_SIGNAL : RULE_RICH;
	if (pc->place != CFI_AT_OFFSET || pc->offset != -8 ||
	    (sp->place != CFI_UNCHANGED && (sp->place != CFI_IS_OFFSET || sp->offset)))
		return RULE_RICH;
	if (row->cfa_expression.size)
		return indirect_rule(row);
	if (row->cfa_register == REGISTER_SP || row->cfa_register == REGISTER_BP)
		return rule_if_it_fits(row->cfa_register == REGISTER_SP ? RULE_SP : RULE_BP,
				       row->cfa_offset, below_cfa(&row->registers[REGISTER_BP]));
	if (row->cfa_register < REGISTER_PC)
		return aligned_frame_rule(RULE_REGISTER, row->cfa_offset, (i64)row->cfa_register,
					  bp_near_cfa(row));
	return RULE_RICH;
}

/* A lazy PLT entry pushes one word. Returns where in the entry it has done so, or 0. */
static u64 plt_push_end(struct bytes expression)
{
	static const u8 head[] = {DW_OP_breg7, 8, DW_OP_breg16, 0, DW_OP_lit15, DW_OP_and};
	static const u8 tail[] = {DW_OP_ge, DW_OP_lit3, DW_OP_shl, DW_OP_plus};
	u64 threshold = bytes_uint_at(expression, sizeof(head), 1) - DW_OP_lit0;

	if (expression.size != sizeof(head) + 1 + sizeof(tail) ||
	    !bytes_start_with(expression, head, sizeof(head)) ||
	    !bytes_start_with(bytes_from(expression, sizeof(head) + 1), tail, sizeof(tail)))
		return 0;
	return threshold < PLT_ENTRY_SIZE ? threshold : 0;
}

void cfi_row_rules(const struct cfi_row *row, rule_visitor *visit, void *context)
{
	u64 push_end = row->cfa_expression.size ? plt_push_end(row->cfa_expression) : 0;

	if (!push_end || row->start % PLT_ENTRY_SIZE || row->end - row->start > MAX_PLT_SIZE) {
		visit(context, row->start, single_rule(row));
		return;
	}
	for (u64 entry = row->start; entry < row->end; entry += PLT_ENTRY_SIZE) {
		visit(context, entry, rule_make(RULE_SP, 8, 0));
		if (entry + push_end < row->end)
			visit(context, entry + push_end, rule_make(RULE_SP, 16, 0));
	}
}
