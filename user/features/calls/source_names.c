#include "features/calls/source_names.h"

#include <xxhash.h>

#include "base/text.h"

void source_names_deinit(struct source_names *names)
{
	map_deinit(&names->by_site);
	map_deinit(&names->by_name);
	map_deinit(&names->mark_names);
}

u64 function_address_in(const struct address_space *space, const struct probe_hit *hit)
{
	u64 offset = hit->site->subject->offset;

	vec_for_each(mapping, &space->mappings)
		if (mapping->binary && mapping->binary->source->key == hit->plan->file_key &&
		    offset - mapping->offset < mapping->end - mapping->start)
			return mapping->start + offset - mapping->offset;
	return 0;
}

static struct frame frame_of_site(struct source_names *names, const struct address_space *space,
				  const struct probe_hit *hit)
{
	struct catalog *catalog = names->namer->catalog;
	u64 address = function_address_in(space, hit);
	u32 frames[MAX_STACK_DEPTH];

	if (address &&
	    catalog_stack_frames(catalog, namer_push_user(names->namer, 0, space, address), frames))
		return *catalog_frame(catalog, frames[0]);
	return (struct frame){hit->site->subject->address,
			      .module = namer_module(names->namer, hit->plan->path, "")};
}

static u32 stack_of(struct source_names *names, struct frame frame)
{
	return catalog_add_stack(names->namer->catalog, 0,
				 catalog_add_frame(names->namer->catalog, frame));
}

u32 function_stack(struct source_names *names, const struct address_space *space,
		   const struct probe_hit *hit)
{
	u32 stack = map_get(&names->by_site, hit->record->site);

	if (!stack) {
		struct frame frame = frame_of_site(names, space, hit);

		/* Of its aliases, the one that was asked for. */
		frame.name = catalog_add_string(names->namer->catalog, hit->site->subject->name);
		stack = stack_of(names, frame);
		map_put(&names->by_site, hit->record->site, stack);
	}
	return stack;
}

u32 stack_of_entry(struct source_names *names, const struct stored_plan *plan, u32 site)
{
	const struct subject *function = stored_site(plan, site)->subject;
	u32 known = map_get(&names->by_site, site);
	struct frame frame = {function->address,
			      catalog_add_string(names->namer->catalog, function->name),
			      namer_module(names->namer, plan->path, "")};

	return known ?: stack_of(names, frame);
}

void append_read_text(struct buffer *out, const struct read_value *text)
{
	if (text->text.data)
		buffer_append(out, text->text.data,
			      text->is_cut ? text_whole_characters(text->text) : text->text.size);
	else if (text->value || !text->is_known)
		buffer_text(out, "[unreadable]");
	buffer_text(out, text->is_cut ? "…" : "");
}

u32 mark_name(struct source_names *names, const struct read_value *text, const char *unnamed)
{
	struct catalog *catalog = names->namer->catalog;

	if (!text->text.size)
		return catalog_add_string(catalog, text->value && !text->text.data ? "[unreadable]"
										   : unnamed);

	u64 hash = XXH3_64bits_withSeed(text->text.data, text->text.size, hash_seed);
	u32 name = map_get(&names->mark_names, hash);

	if (name)
		return name;
	if (names->mark_names.count == MAX_MARK_NAMES) {
		namer_note(
			names->namer,
			xasprintf("the program gave more than %u names to zones, frames, plots and "
				  "threads, so later ones are \"[other]\"; put what varies in "
				  "PROFBPF_ZONE_TEXT",
				  MAX_MARK_NAMES));
		return catalog_add_string(catalog, "[other]");
	}

	auto_buffer struct buffer whole = {0};

	append_read_text(&whole, text);
	name = catalog_add_text(catalog, buffer_string(&whole), whole.size);
	map_put(&names->mark_names, hash, name);
	return name;
}

u32 renamed_stack(struct source_names *names, u32 stack, u32 name)
{
	u32 renamed = map_get(&names->by_name, pair_key(stack, name));

	if (!renamed) {
		struct frame frame = *innermost_frame_of(names->namer->catalog, stack);

		frame.name = name;
		renamed = stack_of(names, frame);
		map_put(&names->by_name, pair_key(stack, name), renamed);
	}
	return renamed;
}

u32 mark_stack(struct source_names *names, const struct address_space *space,
	       const struct probe_hit *hit, u32 name)
{
	struct bytes file = hit->values[READING_FILE].text;
	u32 stack = map_get(&names->by_site, hit->record->site);

	/* Only a site's first hits carry the file. */
	if (!stack || file.size) {
		struct frame frame = frame_of_site(names, space, hit);

		if (file.size)
			frame.file = catalog_add_text(names->namer->catalog,
						      (const char *)file.data, file.size);
		else
			frame.file = 0;
		frame.line = hit->values[READING_LINE].value;
		stack = stack_of(names, frame);
		map_put(&names->by_site, hit->record->site, stack);
	}
	return renamed_stack(names, stack, name);
}
