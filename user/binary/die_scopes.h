/* What encloses a declaration in DWARF, whose entries lead only to their children. */
#pragma once

#include "base/map.h"
#include "binary/dwarf_info.h"

/* A zeroed one, given a `dwarf`, is empty. Each unit is indexed on first use. */
struct die_scopes {
	Dwarf *dwarf;
	struct map units;   /* a set of those read */
	struct map parents; /* of the entries that are not directly in their unit */
};

void die_scopes_deinit(struct die_scopes *scopes);

/* The namespace, class, function or unit that declares it. Lexical blocks are skipped. */
Dwarf_Die die_scope_of(struct die_scopes *scopes, Dwarf_Die *die);

typedef VEC(Dwarf_Die) die_list;

/* Appends what a scope declares, and what its blocks do. */
void list_scope(Dwarf_Die *scope, die_list *members);

/* From a copy or a definition to the entry that stands in the proper scope. */
Dwarf_Die die_declaration(Dwarf_Die *die);

/* Unlike an offset, it is unique among all sections and files. */
static inline u64 die_key(const Dwarf_Die *die)
{
	return (uintptr_t)die->addr;
}

static inline u64 declaration_key(Dwarf_Die *function)
{
	Dwarf_Die declaration = die_declaration(function);

	return die_key(&declaration);
}
