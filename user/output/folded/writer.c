/* Folded stacks: `root;...;leaf COUNT` for each call path, in samples, µs or the type's unit. */
#include "analysis/label_groups.h"
#include "base/text.h"
#include "output/format.h"

/* Functions of different modules can share a name, and then their paths share a line. */
struct folded {
	bool counts_samples; /* and not time */
	struct interner names;
	struct map line_ids; /* by (the caller's line, name), to the index + 1 */
	VEC(struct folded_line {
		u32 caller; /* index + 1 */
		const char *name;
		u64 count;
	}) lines;
};

static u32 add_name(struct folded *folded, const struct call_tree *tree, u32 node,
		    struct buffer *text)
{
	const struct function *function = call_node_function(tree, node);

	text->size = 0;
	text_append_printable(text, function->name);
	for (char *at = buffer_string(text); (at = strchr(at, ';')); at++)
		*at = ':';
	if (function->is_kernel)
		buffer_text(text, "_[k]");
	else if (tree->nodes.items[node].is_inlined)
		buffer_text(text, "_[i]");
	return interner_add(&folded->names, text->data, text->size);
}

static void fold(struct folded *folded, const struct call_tree *tree)
{
	auto_free u32 *line_of_node = xcalloc(tree->nodes.count, sizeof(u32));
	auto_buffer struct buffer text = {0};

	for (u32 node = 1; node < tree->nodes.count; node++) {
		u32 caller = line_of_node[tree->nodes.items[node].caller];
		u32 name = add_name(folded, tree, node, &text);
		u32 line = map_get(&folded->line_ids, pair_key(caller, name));

		if (!line) {
			vec_push(&folded->lines, {caller, interner_data(&folded->names, name), 0});
			line = folded->lines.count;
			map_put(&folded->line_ids, pair_key(caller, name), line);
		}
		line_of_node[node] = line;

		struct weight self = tree->nodes.items[node].self;
		u64 *count = &folded->lines.items[line - 1].count;

		*count = add_saturating(*count, folded->counts_samples ? self.count : self.amount);
	}
}

static void print_line(FILE *out, const struct folded *folded, const struct folded_line *line)
{
	const char *names[MAX_STACK_DEPTH];
	size_t depth = 0;

	for (u32 at = line - folded->lines.items + 1; at; at = folded->lines.items[at - 1].caller)
		names[depth++] = folded->lines.items[at - 1].name;
	while (depth--) {
		fputs(names[depth], out);
		fputc(depth ? ';' : ' ', out);
	}
	fprintf(out, "%" PRIu64 "\n", line->count);
}

static void write_folded(const struct export_request *request)
{
	const struct weight_type *type = results_weight(request->results);
	struct folded folded = {.counts_samples = weighs_samples(type)};
	struct call_tree tree;

	grouped_tree_init(&tree, request->results, request->options->group_by);
	fold(&folded, &tree);
	vec_for_each(line, &folded.lines) {
		if (!folded.counts_samples && type->is_time)
			line->count = add_saturating(line->count, NS_PER_US / 2) / NS_PER_US;
		if (line->count)
			print_line(request->file->stream, &folded, line);
	}
	call_tree_deinit(&tree);
	interner_deinit(&folded.names);
	map_deinit(&folded.line_ids);
	vec_deinit(&folded.lines);
}

const struct output_format folded_format = {
	"folded", {".folded"}, .write = write_folded, .groups_stacks = true};
