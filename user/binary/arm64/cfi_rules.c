#include "binary/cfi.h"

#include "binary/arm64/saves.h"

static u32 single_rule(const struct cfi_row *row)
{
	const struct cfi_register *link = &row->registers[REGISTER_LINK];

	if (link->place == CFI_UNDEFINED)
		return RULE_ROOT;
	if (row->is_signal_frame)
		return RULE_SIGNAL;
	if (row->cfa_expression.size || row->registers[REGISTER_SP].place != CFI_UNCHANGED ||
	    row->cfa_offset < 0 ||
	    (row->cfa_register != REGISTER_SP && row->cfa_register != REGISTER_BP))
		return RULE_RICH;
	/* Older glibc's lazy binding leaves out of its frame the pair that the PLT has pushed. */
	if (row->cfa_register == REGISTER_SP && link->place == CFI_AT_OFFSET && link->offset == 8 &&
	    row->cfa_offset < RULE_MAX_OFFSET)
		return rule_with_saves(RULE_SP, row->cfa_offset + 16, 8, 0);
	return rule_with_saves(row->cfa_register == REGISTER_SP ? RULE_SP : RULE_BP,
			       row->cfa_offset, below_cfa(link),
			       below_cfa(&row->registers[REGISTER_BP]));
}

void cfi_row_rules(const struct cfi_row *row, rule_visitor *visit, void *context)
{
	visit(context, row->start, single_rule(row));
}
