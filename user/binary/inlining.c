#include "binary/inlining.h"

#include "binary/die_scopes.h"

void inlining_search_deinit(struct inlining_search *search)
{
	map_deinit(&search->units);
	map_deinit(&search->declarations);
	interner_deinit(&search->symbols);
}

static void note_call(void *context, Dwarf_Die *call, u64 caller)
{
	struct inlining_search *search = context;
	u64 callee = declaration_key(call);

	if (callee == caller || map_get(&search->declarations, callee))
		return;

	const char *symbol = die_mangled_name(call);

	map_put(&search->declarations, callee, true);
	if (symbol)
		interner_add(&search->symbols, symbol, strlen(symbol));
}

/* Linkers leave the functions that they dropped at address 0 or 1. */
static bool has_code(Dwarf_Die *function)
{
	Dwarf_Addr base, start, end;

	return dwarf_ranges(function, 0, &base, &start, &end) > 0 && start > 1;
}

/* `caller` is the declaration of the function whose code this is, or 0. */
static void search_scope(inlined_call_visitor *visit, void *context, Dwarf_Die *scope, u64 caller,
			 int depth, const void **furthest)
{
	Dwarf_Die child;

	if (depth == MAX_SCOPE_DEPTH)
		return;
	for_each_new_child(&child, scope, furthest) {
		int tag = dwarf_tag(&child);

		if (tag == DW_TAG_inlined_subroutine && caller)
			visit(context, &child, caller);
		if (tag == DW_TAG_subprogram)
			search_scope(visit, context, &child,
				     has_code(&child) ? declaration_key(&child) : 0, depth + 1,
				     furthest);
		else if (dwarf_haschildren(&child) > 0)
			search_scope(visit, context, &child, caller, depth + 1, furthest);
	}
}

static void search_unit(struct inlining_search *search, Dwarf_Die *unit)
{
	if (!unit->addr || map_get(&search->units, die_key(unit)))
		return;
	map_put(&search->units, die_key(unit), true);
	search_scope(note_call, search, unit, 0, 0, &(const void *){NULL});
}

bool is_also_inlined(struct inlining_search *search, u64 address)
{
	Dwarf_Die *function = dwarf_info_function(search->info, address), unit;

	if (!function || !dwarf_diecu(function, &unit, NULL, NULL))
		return false;

	const char *symbol = die_mangled_name(function);

	search_unit(search, &unit);
	/* Other units have its body by a header, or by link-time optimization. */
	if (search->may_search_all && !search->has_searched_all &&
	    (symbol || die_declaration(function).cu != function->cu ||
	     dwarf_hasattr(function, DW_AT_abstract_origin))) {
		Dwarf *dwarf = dwarf_cu_getdwarf(function->cu);
		Dwarf_CU *next = NULL;

		search->has_searched_all = true;
		while (!dwarf_get_units(dwarf, next, &next, NULL, NULL, &unit, NULL))
			search_unit(search, &unit);
	}
	return map_get(&search->declarations, declaration_key(function)) ||
	       (symbol && interner_find(&search->symbols, symbol, strlen(symbol)) != NOT_INTERNED);
}

void visit_inlined_calls(struct dwarf_info *info, inlined_call_visitor *visit, void *context)
{
	Dwarf_CU *next = NULL;
	Dwarf_Die unit;

	while (!dwarf_get_units(dwarf_info_handle(info), next, &next, NULL, NULL, &unit, NULL))
		if (unit.addr)
			search_scope(visit, context, &unit, 0, 0, &(const void *){NULL});
}
