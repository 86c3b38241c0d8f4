/*
 * Turns the types of Rust futures, in DWARF, into the steps that abi/futures.h follows.
 *
 * From an async function they lead only to what it awaits. From any other type they lead through
 * fields, the variant that an enum holds, boxes and mutable references, all of which Rust keeps
 * alive. They never lead through a raw pointer, a shared one or a union.
 */
#pragma once

#include "abi/future_steps.h"
#include "binary/rust_scopes.h"

/* What is not looked into. A leaf's kind is the index of its rule. */
struct leaf_rule {
	const char *path; /* of a type; with "::" at its end, of all async functions below it */
	const char *word;
	int awaited;
	/*
	 * If not 0, the type is a pointer, and the leaf is what it points to. That is of the next
	 * rule's kind if its word at this offset is 0.
	 */
	u32 telling_offset;
};

struct future_rules {
	const struct leaf_rule *leaves;
	size_t leaf_count;
	const char *const *skipped; /* members, as "path::Type.member". Ended by NULL */
};

/* A zeroed one, given `rules`, is empty. It does not point into the DWARF. */
struct future_layouts {
	const struct future_rules *rules;
	struct rust_scopes scopes;
	VEC(struct future_step) steps;
	struct map types;  /* by entry */
	struct map awaits; /* by step: a struct source_frame, with the line of its await */
	struct interner texts;
	u32 depth, async_depth;
};

void future_layouts_deinit(struct future_layouts *layouts);

/* These return a first step, or 0 if there is nothing to find. `info` may be NULL. */

/* Of a type that comes from the layouts' scopes. */
u32 layout_of_type(struct future_layouts *layouts, Dwarf_Die *type);
/* Of the future that the function polls, if it is of that size. */
u32 layout_of_polled(struct future_layouts *layouts, struct dwarf_info *info, u64 poll, u64 size);
/* Of the type of that path which the scopes seek, with the generics of the function. */
u32 layout_of_instance(struct future_layouts *layouts, struct dwarf_info *info, u64 function,
		       const char *path);
