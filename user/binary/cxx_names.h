/*
 * g++ gives no mangled name to a function that other files cannot call: a lambda, a static one, a
 * local class's method, or a template made for one of them. Where it is inlined it has no symbol
 * either. Its name is then reconstructed from DWARF, as demangle() would spell its symbol.
 */
#pragma once

#include "base/interner.h"
#include "binary/cxx_spelling.h"
#include "binary/die_scopes.h"

/* A zeroed one, given the `dwarf` of its scopes, is empty. */
struct cxx_names {
	struct die_scopes scopes;
	struct map symbols;   /* by declaration: that of a copy which is not inlined */
	struct map numbers;   /* by class without a name: its place among those of its scope */
	struct map spellings; /* by declaration */
	struct map ambiguous; /* declarations of one name and scope, and the units searched */
	struct interner texts;
	struct cxx_speller speller; /* for the name that is being made */
};

void cxx_names_deinit(struct cxx_names *names);

/* Records the symbol of a function, which is more reliable than a reconstructed name. */
void cxx_names_add_symbol(struct cxx_names *names, Dwarf_Die *function, const char *symbol);
/* For a function with only a plain name in DWARF. It may be mangled, and `names` owns it. */
const char *cxx_function_name(struct cxx_names *names, Dwarf_Die *function);
