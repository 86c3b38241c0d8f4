/* C++'s types, parameters and template arguments from DWARF, as the demangler would print them. */
#pragma once

#include "binary/die_scopes.h"

struct cxx_speller {
	/* The whole name of a class or an enum. */
	const char *(*name_type)(struct cxx_speller *speller, Dwarf_Die *type);
	size_t steps_left;
	int depth;
};

/* Around each recursive step. False once the work, the depth or the text has grown too large. */
bool speller_enter(struct cxx_speller *speller, const struct buffer *out);
void speller_leave(struct cxx_speller *speller);

/* Without its scope. False if DWARF omits template arguments, so the compiler's text is used. */
bool spell_own_name(struct cxx_speller *speller, struct buffer *out, Dwarf_Die *die);
/* As in "(int, char const*) const". */
void spell_parameters(struct cxx_speller *speller, struct buffer *out, Dwarf_Die *function);
/* As in "(int, auto:1&)", by its call operator. */
void spell_lambda_parameters(struct cxx_speller *speller, struct buffer *out, Dwarf_Die *call);

/* The size of a name, less the template arguments that it ends in. */
size_t name_without_arguments(const char *name, size_t size);
