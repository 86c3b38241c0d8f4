#include "analysis/call_tree.h"

struct tree_builder {
	struct call_tree *tree;
	const struct catalog *catalog;
	struct map function_ids; /* by (name, module's name), to the index + 1 */
	struct map node_ids;	 /* by (caller, function and whether it is inlined) */
	u32 *node_of_stack;	 /* 0 until it is known */
};

static u32 function_of(struct tree_builder *builder, const struct frame *frame)
{
	u32 module = catalog_module(builder->catalog, frame->module)->name;
	u64 key = pair_key(frame->name, module), found = map_get(&builder->function_ids, key);

	if (found)
		return found - 1;
	vec_push(&builder->tree->functions, {.name = frame_name(builder->catalog, frame),
					     .module = catalog_string(builder->catalog, module),
					     .is_kernel = frame->flags & FRAME_KERNEL,
					     .least_depth = UINT32_MAX});
	map_put(&builder->function_ids, key, builder->tree->functions.count);
	return builder->tree->functions.count - 1;
}

static u32 callee_of(struct tree_builder *builder, u32 caller, u32 frame_id)
{
	struct call_tree *tree = builder->tree;
	const struct frame *frame = catalog_frame(builder->catalog, frame_id);
	u32 function = function_of(builder, frame);
	bool is_inlined = frame->flags & FRAME_INLINED;
	u64 key = pair_key(caller, function << 1 | is_inlined);
	u32 node = map_get(&builder->node_ids, key);

	if (!node) {
		node = tree->nodes.count;
		vec_push(&tree->nodes, {.caller = caller,
					.function = function,
					.depth = tree->nodes.items[caller].depth + 1,
					.is_inlined = is_inlined});
		map_put(&builder->node_ids, key, node);
	}
	return node;
}

static u32 node_of(struct tree_builder *builder, u32 stack)
{
	struct stack top = catalog_stack(builder->catalog, stack);
	u32 *node = &builder->node_of_stack[stack];

	/* A sample with no stack at all is still time, and goes to the unknown function. */
	if (!*node)
		*node = callee_of(builder, top.caller ? node_of(builder, top.caller) : 0,
				  top.frame);
	return *node;
}

/* One walk of the tree, counting how often each function is on the current path. */
static void sum_functions(struct call_tree *tree)
{
	auto_free u32 *on_path = xcalloc(tree->functions.count, sizeof(u32));
	const struct call_node *nodes = tree->nodes.items;

	for (u32 at = nodes[0].first_callee; at;) {
		struct function *function = &tree->functions.items[nodes[at].function];

		function->least_depth = min_u64(function->least_depth, nodes[at].depth);
		weight_add(&function->self, nodes[at].self);
		if (!on_path[nodes[at].function]++)
			weight_add(&function->total, nodes[at].total);
		if (nodes[at].first_callee) {
			at = nodes[at].first_callee;
			continue;
		}
		for (; at; at = nodes[at].caller) {
			on_path[nodes[at].function]--;
			if (nodes[at].next_sibling)
				break;
		}
		at = nodes[at].next_sibling;
	}
}

void call_tree_sum(struct call_tree *tree)
{
	struct call_node *nodes = tree->nodes.items;

	for (u32 at = 1; at < tree->nodes.count; at++) {
		nodes[at].next_sibling = nodes[nodes[at].caller].first_callee;
		nodes[nodes[at].caller].first_callee = at;
	}
	for (u32 at = tree->nodes.count; --at;) {
		weight_add(&nodes[at].total, nodes[at].self);
		weight_add(&nodes[nodes[at].caller].total, nodes[at].total);
	}
	sum_functions(tree);
}

void call_tree_init(struct call_tree *tree, const struct profile *profile,
		    const struct catalog *catalog)
{
	struct tree_builder builder = {
		tree, catalog, .node_of_stack = xcalloc(catalog->stacks.count, sizeof(u32))};

	*tree = (struct call_tree){0};
	vec_push(&tree->nodes, {0});
	vec_for_each(entry, &profile->entries) {
		u32 node = node_of(&builder, entry->stack);

		weight_add(&tree->nodes.items[node].self, entry->weight);
	}
	call_tree_sum(tree);
	map_deinit(&builder.function_ids);
	map_deinit(&builder.node_ids);
	free(builder.node_of_stack);
}

void call_tree_deinit(struct call_tree *tree)
{
	vec_deinit(&tree->functions);
	vec_deinit(&tree->nodes);
}

size_t call_tree_names(const struct call_tree *tree, u32 node, const char *names[MAX_STACK_DEPTH])
{
	size_t depth = tree->nodes.items[node].depth;

	for (size_t i = depth; i--; node = tree->nodes.items[node].caller)
		names[i] = call_node_function(tree, node)->name;
	return depth;
}
