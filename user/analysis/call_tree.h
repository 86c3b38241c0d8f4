/*
 * A profile by function rather than by address: the tree of call paths, and each function's sums.
 * A function is its name and its module's name, so it stays the same across builds.
 */
#pragma once

#include "analysis/profile.h"
#include "model/catalog.h"

struct function {
	const char *name, *module; /* the catalog's */
	bool is_kernel;
	u32 least_depth;
	struct weight self;
	struct weight total; /* a stack that holds it twice counts once */
};

/* Node 0 is the root, which has no function. A caller comes before its callees. */
struct call_node {
	u32 caller, first_callee, next_sibling; /* 0 for none */
	u32 function;
	u32 depth;
	bool is_inlined;
	struct weight self, total;
};

struct call_tree {
	VEC(struct function) functions;
	VEC(struct call_node) nodes;
};

void call_tree_init(struct call_tree *tree, const struct profile *profile,
		    const struct catalog *catalog);
/* For one that is made by hand: from each node's caller, function and self, it finds the rest. */
void call_tree_sum(struct call_tree *tree);
void call_tree_deinit(struct call_tree *tree);

static inline const struct function *call_node_function(const struct call_tree *tree, u32 node)
{
	return &tree->functions.items[tree->nodes.items[node].function];
}

/* The names of a path's functions, outermost first. Returns how many there are. */
size_t call_tree_names(const struct call_tree *tree, u32 node, const char *names[MAX_STACK_DEPTH]);
