/*
 * The paths of Rust's types and async functions in DWARF. Units are indexed on first use. Only
 * offsets are kept, so the DWARF may be closed and opened again between two calls.
 */
#pragma once

#include "base/interner.h"
#include "binary/die_scopes.h"

/* A zeroed one is empty. */
struct rust_scopes {
	/* The type whose instances rust_find() is to know, such as "Cell<". May be NULL. */
	const char *sought;
	struct dwarf_info *info; /* these two are as of rust_function_at() */
	Dwarf *dwarf;
	struct interner texts;
	struct map units;   /* a set of those read */
	struct map paths;   /* by entry: its namespace's text + 1 */
	struct map entries; /* offsets, by the text of their path and name */
	struct map crates;  /* by a text: the offset of the next unit to look at, + 1 */
};

void rust_scopes_deinit(struct rust_scopes *scopes);

/* The entries given to the functions below must come from the latest call. `info` may be NULL. */
bool rust_function_at(struct rust_scopes *scopes, struct dwarf_info *info, u64 address,
		      Dwarf_Die *function);
/* Unlike die_key(), it outlasts the DWARF. */
u64 rust_key(const struct rust_scopes *scopes, Dwarf_Die *die);
/* Of the namespace that holds a type or an async function's body, or "". */
const char *rust_path_of(struct rust_scopes *scopes, Dwarf_Die *die);
/* An async function's body, or a sought type, in any unit of the crate that `near` is in. */
bool rust_find(struct rust_scopes *scopes, Dwarf_Die *near, const char *path, const char *name,
	       Dwarf_Die *found);
/* The function that polls the state of an async function or block. */
bool rust_find_body(struct rust_scopes *scopes, Dwarf_Die *state, Dwarf_Die *body);

/* Whether it is such a state, or such a body. */
bool is_rust_async(Dwarf_Die *die);
/* Of either: "app::Shop::order", or "app::main::{async_block#0}". The caller frees it. */
char *rust_async_name(struct rust_scopes *scopes, Dwarf_Die *die);
/* The type in the demangled name of a method, as those names have it; or NULL. `rest` is "::NAME".
 */
char *owner_of_method(const char *symbol, const char *rest);
/* Takes each "::{async_fn#0}" out of a path. */
void drop_async_fn_scopes(char *path);

/*
 * For each function at an address, outermost first: its name if it is an async body, and else NULL.
 * Returns how many there are. The caller frees the names.
 */
size_t rust_async_names_at(struct rust_scopes *scopes, struct dwarf_info *info, u64 address,
			   char *names[MAX_INLINE_DEPTH]);
