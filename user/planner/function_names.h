/* A binary's functions, by the names that people know them by. Its names must have been loaded. */
#pragma once

#include "model/pattern.h"
#include "process/binary.h"

struct named_function {
	u64 address;
	const char *name; /* demangled */
	const char *symbol;
	u32 rank;	     /* of several names for one address, the lowest is best known */
	const char *refusal; /* why it cannot be traced, or NULL */
	u64 resolver;	     /* if it is a variant of an indirect function (an ifunc) */
	/* Only in a match_list. */
	bool is_clone; /* the compiler made it from the function of that name */
	bool is_part;  /* a clone that holds the rest of that function, after its first checks */
};

typedef void function_visitor(void *context, const struct named_function *function);
/* Once for each of a function's names, which last only for the visit. */
void visit_functions(const struct binary *binary, function_visitor *visit, void *context);

/* They own their names, and have no symbols. */
typedef VEC(struct named_function) match_list;

struct pattern_state {
	bool is_matched;
	bool is_awaited; /* a name may yet match as the target runs: see site_store_note_match() */
};

/* In order of address. There is a state for each pattern, whose flags are only ever set. */
void match_functions(const struct binary *binary, const pattern_list *patterns,
		     const pattern_list *excluded, struct pattern_state *states,
		     match_list *matches);
void match_list_deinit(match_list *matches);

/* Whether it calls any of the library functions in a list that commas separate. */
bool uses_any(const struct binary *binary, const char *list);
bool may_run_programs(const struct binary *binary);
/* Whether it may load a library, or run a program. */
bool may_load_code(const struct binary *binary);

/* The address of an exported function, or of one in a program, by its symbol; or 0. */
u64 function_named(const struct binary *binary, const char *symbol);
/* The same by any of its names, which takes longer. */
u64 function_with_alias(const struct binary *binary, const char *symbol);
/* Demangled, or "[unknown]". The caller frees it. */
char *function_name_at(const struct binary *binary, u64 address);
