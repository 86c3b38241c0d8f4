/* Whether DWARF shows a function inlined in another. */
#pragma once

#include "base/interner.h"
#include "base/map.h"
#include "binary/dwarf_info.h"

/* Zero it, and give it the first two members. Each unit is searched once. */
struct inlining_search {
	struct dwarf_info *info;
	bool may_search_all; /* and not just the function's own unit */
	bool has_searched_all;
	struct map units;	 /* a set of those searched */
	struct map declarations; /* a set of those that are inlined */
	struct interner symbols; /* the same, for those that any unit may hold a copy of */
};

void inlining_search_deinit(struct inlining_search *search);

/* Of the function at the address. Its own recursion and its own parts do not count. */
bool is_also_inlined(struct inlining_search *search, u64 address);

/* `caller` is the declaration_key() of the function whose code holds it. */
typedef void inlined_call_visitor(void *context, Dwarf_Die *call, u64 caller);

void visit_inlined_calls(struct dwarf_info *info, inlined_call_visitor *visit, void *context);
