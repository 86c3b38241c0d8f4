/*
 * g++ gives no mangled name to a function that other files cannot call: a lambda, a static
 * function, a method of a local class, or a template that is made for one of them. Where it is
 * inlined it has no symbol either. Its name is then put together from DWARF, as demangle() would
 * spell its symbol.
 */
#pragma once

#include "base/interner.h"
#include "binary/die_scopes.h"

/* A zeroed one, given the `dwarf` of its scopes, is empty. */
struct cxx_names {
	struct die_scopes scopes;
	struct map symbols;   /* by declaration: that of a copy which is not inlined */
	struct map numbers;   /* by class without a name: its place among those of its scope */
	struct map spellings; /* by declaration */
	struct map namesakes; /* a set of declarations that no scope tells apart, and of the units
				 searched for them */
	struct interner texts;
};

void cxx_names_deinit(struct cxx_names *names);

/* Tells it the symbol of a function, which is surer than anything put together. */
void cxx_names_add_symbol(struct cxx_names *names, Dwarf_Die *function, const char *symbol);
/* Of a function that has only a plain name in DWARF. It lasts as long as `names`, and may be
 * mangled. */
const char *cxx_function_name(struct cxx_names *names, Dwarf_Die *function);
