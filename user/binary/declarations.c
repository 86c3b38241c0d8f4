#include "binary/declarations.h"

#define MAX_WRAPPERS 6

static struct source_frame declaration_of(struct dwarf_info *info, Dwarf_Die *die)
{
	int line = 0;

	dwarf_decl_line(die, &line);
	return (struct source_frame){dwarf_diename(die), dwarf_info_declared_in(info, die),
				     line > 0 ? line : 0};
}

struct source_frame function_declaration(struct dwarf_info *info, u64 address)
{
	Dwarf_Die *function = info ? dwarf_info_function(info, address) : NULL;
	struct source_frame source =
		function ? declaration_of(info, function) : (struct source_frame){0};
	struct source_frames found;

	/* What a compiler has made up is declared nowhere, but its first instruction has a line. */
	if (function && !source.file && dwarf_info_locate(info, address, &found)) {
		source.file = found.frames[found.count - 1].file;
		source.line = found.frames[found.count - 1].line;
	}
	return source;
}

static bool find_child(Dwarf_Die *parent, int tag, Dwarf_Die *child)
{
	for_each_child(child, parent)
		if (dwarf_tag(child) == tag)
			return true;
	return false;
}

/* From a function, a wrapper such as Pin<Box<T>> or a pointer, to the type within. */
static bool unwrap(Dwarf_Die *die)
{
	Dwarf_Die parameter;

	if (!find_child(die, DW_TAG_template_type_parameter, &parameter))
		return die_follow(die, dwarf_tag(die) == DW_TAG_subprogram ? DW_AT_abstract_origin
									   : DW_AT_type);
	*die = parameter;
	return die_follow(die, DW_AT_type);
}

/* The state is an enum, whose first variant is for before it has started. */
struct source_frame future_declaration(struct dwarf_info *info, u64 address)
{
	Dwarf_Die *function = info ? dwarf_info_function(info, address) : NULL;
	Dwarf_Die die = function ? *function : (Dwarf_Die){0}, variants, variant, member;

	for (int i = 0; function && i < MAX_WRAPPERS && unwrap(&die); i++)
		if (!strncmp(dwarf_diename(&die) ?: "", "{async_", strlen("{async_")) &&
		    find_child(&die, DW_TAG_variant_part, &variants) &&
		    find_child(&variants, DW_TAG_variant, &variant) &&
		    find_child(&variant, DW_TAG_member, &member))
			return declaration_of(info, &member);
	return (struct source_frame){0};
}
