#include "model/catalog.h"

#include "base/text.h"

/* Both are interned as bytes, which padding would spoil. */
_Static_assert(sizeof(struct frame) == 32 && sizeof(struct module) == 12, "no padding");

void catalog_init(struct catalog *catalog)
{
	*catalog = (struct catalog){0};
	interner_add(&catalog->strings, "", 0);
	interner_add(&catalog->label_sets, "", 0);
	catalog_add_module(catalog, (struct module){0});
	catalog_add_frame(catalog, (struct frame){0});
	vec_push(&catalog->stacks, {0});
}

void catalog_deinit(struct catalog *catalog)
{
	interner_deinit(&catalog->strings);
	interner_deinit(&catalog->modules);
	interner_deinit(&catalog->frames);
	interner_deinit(&catalog->label_sets);
	vec_deinit(&catalog->stacks);
	map_deinit(&catalog->stack_ids);
	buffer_deinit(&catalog->scratch);
}

u32 catalog_add_text(struct catalog *catalog, const char *text, size_t size)
{
	struct buffer *valid = &catalog->scratch;

	valid->size = 0;
	text_append_valid(valid, text, size, MAX_STRING_SIZE);
	return valid->size ? interner_add(&catalog->strings, valid->data, valid->size) : 0;
}

u32 catalog_add_string(struct catalog *catalog, const char *text)
{
	return text ? catalog_add_text(catalog, text, strlen(text)) : 0;
}

u32 catalog_add_module(struct catalog *catalog, struct module module)
{
	return interner_add(&catalog->modules, &module, sizeof(module));
}

u32 catalog_add_frame(struct catalog *catalog, struct frame frame)
{
	return interner_add(&catalog->frames, &frame, sizeof(frame));
}

u32 catalog_add_stack(struct catalog *catalog, u32 caller, u32 frame)
{
	u32 id = catalog_is_pending(catalog, caller) ? 0
						     : catalog_find_stack(catalog, caller, frame);

	if (id)
		return id;

	u32 depth = catalog_stack(catalog, caller).depth;

	if (depth == MAX_STACK_DEPTH)
		return caller;
	id = catalog->stacks.count;
	vec_push(&catalog->stacks, {caller, frame, depth + 1});
	if (!catalog->first_pending)
		map_put(&catalog->stack_ids, pair_key(caller, frame), id);
	return id;
}

u32 catalog_add_frames(struct catalog *catalog, u32 caller, const u32 *frames, size_t count)
{
	for (size_t i = 0; i < count; i++)
		caller = catalog_add_stack(catalog, caller, frames[i]);
	return caller;
}

u32 catalog_add_mark(struct catalog *catalog, u32 caller, const char *mark)
{
	struct frame frame = {.name = catalog_add_string(catalog, mark)};

	return catalog_add_stack(catalog, caller, catalog_add_frame(catalog, frame));
}

void catalog_keep_pending(struct catalog *catalog)
{
	for (u32 id = catalog->first_pending; id && id < catalog->stacks.count; id++) {
		struct stack stack = catalog_stack(catalog, id);

		map_put(&catalog->stack_ids, pair_key(stack.caller, stack.frame), id);
	}
	catalog->first_pending = 0;
}

void catalog_drop_pending(struct catalog *catalog)
{
	catalog->stacks.count = catalog->first_pending ?: catalog->stacks.count;
	catalog->first_pending = 0;
}

static int compare_pairs(const void *left, const void *right)
{
	const struct label_pair *a = left, *b = right;

	return COMPARE(pair_key(a->key, a->value), pair_key(b->key, b->value));
}

u32 catalog_add_labels(struct catalog *catalog, struct label_pair *pairs, size_t count)
{
	sort_items(pairs, count, sizeof(*pairs), compare_pairs);
	return count ? interner_add(&catalog->label_sets, pairs, count * sizeof(*pairs)) : 0;
}

u32 catalog_copy_string(struct catalog *catalog, const struct catalog *from, u32 string)
{
	return catalog_add_string(catalog, catalog_string(from, string));
}

u32 catalog_copy_frame(struct catalog *catalog, const struct catalog *from, u32 id)
{
	struct frame frame = *catalog_frame(from, id);
	struct module module = *catalog_module(from, frame.module);

	frame.name = catalog_copy_string(catalog, from, frame.name);
	frame.file = catalog_copy_string(catalog, from, frame.file);
	module.name = catalog_copy_string(catalog, from, module.name);
	module.path = catalog_copy_string(catalog, from, module.path);
	module.build_id = catalog_copy_string(catalog, from, module.build_id);
	frame.module = catalog_add_module(catalog, module);
	return catalog_add_frame(catalog, frame);
}

u32 catalog_copy_stack(struct catalog *catalog, const struct catalog *from, u32 stack)
{
	u32 frames[MAX_STACK_DEPTH], copy = 0;
	size_t depth = catalog_stack_frames(from, stack, frames);

	for (size_t i = 0; i < depth; i++)
		copy = catalog_add_stack(catalog, copy,
					 catalog_copy_frame(catalog, from, frames[i]));
	return copy;
}

u32 catalog_copy_labels(struct catalog *catalog, const struct catalog *from, u32 labels)
{
	struct label_pair copies[MAX_LABELS];
	size_t count;
	const struct label_pair *pairs = catalog_labels(from, labels, &count);

	for (size_t i = 0; i < count; i++)
		copies[i] = (struct label_pair){catalog_copy_string(catalog, from, pairs[i].key),
						catalog_copy_string(catalog, from, pairs[i].value)};
	return catalog_add_labels(catalog, copies, count);
}

static size_t interned_size(const struct catalog *catalog)
{
	return INTERNER_CHUNK_SIZE *
	       (catalog->strings.chunks.count + catalog->modules.chunks.count +
		catalog->frames.chunks.count + catalog->label_sets.chunks.count);
}

size_t catalog_memory(const struct catalog *catalog)
{
	return 2 * interned_size(catalog) + catalog->stacks.count * sizeof(struct stack) +
	       catalog->stack_ids.capacity * sizeof(struct map_slot);
}

bool catalog_is_full(const struct catalog *catalog)
{
	return catalog->stacks.count > MAX_CATALOG_STACKS ||
	       interned_size(catalog) > MAX_CATALOG_SIZE;
}

const char *frame_name(const struct catalog *catalog, const struct frame *frame)
{
	return frame->name ? catalog_string(catalog, frame->name) : "[unknown]";
}

size_t catalog_stack_frames(const struct catalog *catalog, u32 stack, u32 frames[MAX_STACK_DEPTH])
{
	struct stack node = catalog_stack(catalog, stack);
	size_t depth = node.depth;

	for (; node.depth; node = catalog_stack(catalog, node.caller))
		frames[node.depth - 1] = node.frame;
	return depth;
}

size_t catalog_stack_names(const struct catalog *catalog, u32 stack,
			   const char *names[MAX_STACK_DEPTH])
{
	size_t depth = catalog_stack(catalog, stack).depth;

	for (size_t i = depth; i--; stack = catalog_stack(catalog, stack).caller)
		names[i] = frame_name(catalog, innermost_frame_of(catalog, stack));
	return depth;
}

void describe_label_set(struct buffer *out, const struct catalog *catalog, u32 labels)
{
	size_t count;
	const struct label_pair *pairs = catalog_labels(catalog, labels, &count);

	for (size_t i = 0; i < count; i++)
		buffer_format(out, "%s%s=%s", i ? ", " : "", catalog_string(catalog, pairs[i].key),
			      catalog_string(catalog, pairs[i].value));
}
