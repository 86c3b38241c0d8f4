#include "binary/die_scopes.h"

#define MAX_REFERENCES 8

void die_scopes_deinit(struct die_scopes *scopes)
{
	map_deinit(&scopes->units);
	map_deinit(&scopes->parents);
}

static void index_scope(struct die_scopes *scopes, Dwarf_Die *holder, const Dwarf_Die *scope,
			int depth, const void **furthest)
{
	Dwarf_Die child;

	if (depth == MAX_SCOPE_DEPTH)
		return;
	for_each_new_child(&child, holder, furthest) {
		int tag = dwarf_tag(&child);

		if (tag == DW_TAG_lexical_block) {
			index_scope(scopes, &child, scope, depth + 1, furthest);
		} else if (tag == DW_TAG_subprogram || tag == DW_TAG_namespace ||
			   tag == DW_TAG_enumeration_type || is_class_tag(tag)) {
			/* Most are methods, whose mangled names include their scopes. */
			if (scope && (tag != DW_TAG_subprogram || !die_mangled_name(&child)))
				map_put(&scopes->parents, die_key(&child), die_key(scope));
			index_scope(scopes, &child, &child, depth + 1, furthest);
		}
	}
}

Dwarf_Die die_scope_of(struct die_scopes *scopes, Dwarf_Die *die)
{
	Dwarf_Die unit = {0}, parent;

	if (dwarf_diecu(die, &unit, NULL, NULL) && !map_get(&scopes->units, die_key(&unit))) {
		map_put(&scopes->units, die_key(&unit), true);
		index_scope(scopes, &unit, NULL, 0, &(const void *){NULL});
	}

	void *address = map_get_pointer(&scopes->parents, die_key(die));

	return address && dwarf_die_addr_die(scopes->dwarf, address, &parent) ? parent : unit;
}

static void list_within(Dwarf_Die *holder, die_list *members, int depth, const void **furthest)
{
	Dwarf_Die child;

	for_each_new_child(&child, holder, furthest) {
		if (dwarf_tag(&child) != DW_TAG_lexical_block)
			vec_push(members, child);
		else if (depth < MAX_SCOPE_DEPTH)
			list_within(&child, members, depth + 1, furthest);
	}
}

void list_scope(Dwarf_Die *scope, die_list *members)
{
	list_within(scope, members, 0, &(const void *){NULL});
}

Dwarf_Die die_declaration(Dwarf_Die *die)
{
	Dwarf_Die declaration = *die;

	for (int i = 0; i < MAX_REFERENCES; i++)
		if (!die_follow(&declaration, DW_AT_abstract_origin) &&
		    !die_follow(&declaration, DW_AT_specification) &&
		    !die_follow(&declaration, DW_AT_signature))
			break;
	return declaration;
}
