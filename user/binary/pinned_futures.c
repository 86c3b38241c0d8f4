#include "binary/pinned_futures.h"

#include "base/text.h"

#define MAX_LOCATIONS 64
/* x86-64's numbers. */
#define DWARF_BP 6
#define DWARF_SP 7

struct pin_search {
	const char *type; /* the name of Pin<&mut F> */
	struct pinned_future frame_base, found;
	const void *furthest;
};

/* A register or the frame's base, plus constants. Returns how many operations that took. */
static size_t evaluate(const Dwarf_Op *ops, size_t count, struct pinned_future frame_base,
		       struct pinned_future *place)
{
	u8 atom = count ? ops->atom : 0;
	size_t used = 1;

	*place = atom == DW_OP_fbreg ? frame_base : (struct pinned_future){0};
	if (atom == DW_OP_breg0 + DWARF_SP || atom == DW_OP_breg0 + DWARF_BP)
		place->base = atom == DW_OP_breg0 + DWARF_SP ? BASE_SP : BASE_BP;
	else if (atom == DW_OP_call_frame_cfa)
		place->base = BASE_CFA;
	if (!place->base)
		return 0;

	u64 offset = place->offset + ops->number;

	for (; used < count; used++) {
		bool adds = ops[used].atom == DW_OP_consts && used + 1 < count &&
			    ops[used + 1].atom == DW_OP_plus;

		if (!adds && ops[used].atom != DW_OP_plus_uconst)
			break;
		offset += ops[used].number;
		used += adds;
	}
	place->offset = (i32)offset;
	return used;
}

static struct pinned_future frame_base_of(Dwarf_Die *function)
{
	struct pinned_future base = {0};
	Dwarf_Attribute attribute;
	Dwarf_Op *ops;
	size_t count;

	if (!dwarf_attr(function, DW_AT_frame_base, &attribute) ||
	    dwarf_getlocation(&attribute, &ops, &count) || !count)
		return base;
	if (ops->atom == DW_OP_reg0 + DWARF_SP || ops->atom == DW_OP_reg0 + DWARF_BP)
		return (struct pinned_future){.base = ops->atom == DW_OP_reg0 + DWARF_SP ? BASE_SP
											 : BASE_BP};
	return evaluate(ops, count, base, &base) == count ? base : (struct pinned_future){0};
}

/*
 * What is pinned never moves, so an address in the frame holds wherever DWARF gives it. A slot with
 * a pointer holds only while its variable is in scope.
 */
static void look_at_variable(struct pin_search *search, Dwarf_Die *variable, bool is_in_scope)
{
	Dwarf_Die type = die_type(variable);
	Dwarf_Addr base, start, end;
	Dwarf_Attribute attribute;
	struct pinned_future place;
	ptrdiff_t at = 0;
	Dwarf_Op *ops;
	size_t count;

	if (!type.addr || strcmp(die_name(&type), search->type) != 0 ||
	    !dwarf_attr(variable, DW_AT_location, &attribute))
		return;
	for (int i = 0;
	     i < MAX_LOCATIONS && !search->found.base &&
	     (at = dwarf_getlocations(&attribute, at, &base, &start, &end, &ops, &count)) > 0;
	     i++) {
		size_t used = evaluate(ops, count, search->frame_base, &place);

		if (!used || (place.base == BASE_BP && search->frame_base.base != BASE_BP))
			continue;
		place.is_pointer = used == count;
		if (place.is_pointer ? is_in_scope && !start && ops->atom == DW_OP_fbreg
				     : used + 1 == count && ops[used].atom == DW_OP_stack_value)
			search->found = place;
	}
}

static void search_scope(struct pin_search *search, Dwarf_Die *scope, u64 address, int depth)
{
	bool is_in_scope = dwarf_haspc(scope, address) > 0;
	Dwarf_Die child;

	for_each_new_child(&child, scope, &search->furthest) {
		int tag = dwarf_tag(&child);

		if (search->found.base)
			return;
		if (tag == DW_TAG_variable || tag == DW_TAG_formal_parameter)
			look_at_variable(search, &child, is_in_scope);
		else if (depth < MAX_SCOPE_DEPTH)
			search_scope(search, &child, address, depth + 1);
	}
}

static bool find_generic(Dwarf_Die *call, Dwarf_Die *type)
{
	Dwarf_Die declaration = die_declaration(call), child;

	for_each_child(&child, &declaration) {
		if (dwarf_tag(&child) == DW_TAG_template_type_parameter) {
			*type = die_type(&child);
			return type->addr;
		}
	}
	return false;
}

static struct pinned_future search_call(struct future_layouts *layouts, Dwarf_Die *function,
					Dwarf_Die *call, u64 address)
{
	auto_free char *pin = xasprintf("Pin<&mut %s", strchr(die_name(call), '<') + 1);
	struct pin_search search = {pin, frame_base_of(function)};
	Dwarf_Die type;

	if (!find_generic(call, &type))
		return (struct pinned_future){0};
	search_scope(&search, call, address, 0);
	search.found.step = layout_of_type(layouts, &type);
	return search.found;
}

struct pinned_future find_pinned_future(struct future_layouts *layouts, struct dwarf_info *info,
					u64 address, const char *driver, bool is_passed_on)
{
	Dwarf_Die function, calls[MAX_INLINE_DEPTH];
	struct pinned_future found = {0};
	size_t count = rust_function_at(&layouts->scopes, info, address, &function)
			       ? die_calls_at(&function, address, calls)
			       : 0;

	while (count-- && !found.base && (is_passed_on || !found.step))
		if (starts_with(die_name(&calls[count]), driver))
			found = search_call(layouts, &function, &calls[count], address);
	return found;
}
