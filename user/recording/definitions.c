#include "recording/definitions.h"

#define UNKNOWN_DEFERRED_STACK 1 /* after the empty one */

static u32 local_id(const struct definition_writer *writer, enum section_kind kind, u32 id)
{
	return id < writer->local_ids[kind].count ? writer->local_ids[kind].items[id] : 0;
}

static u32 assign_id(struct definition_writer *writer, enum section_kind kind, u32 id)
{
	while (writer->local_ids[kind].count <= id)
		vec_push(&writer->local_ids[kind], 0);
	writer->pending_counts[kind]++;
	return writer->local_ids[kind].items[id] = ++writer->counts[kind];
}

u32 define_string(struct definition_writer *writer, u32 id)
{
	if (!id || local_id(writer, SECTION_STRINGS, id))
		return local_id(writer, SECTION_STRINGS, id);

	const char *text = catalog_string(writer->catalog, id);

	buffer_counted(&writer->pending[SECTION_STRINGS], text, strlen(text));
	return assign_id(writer, SECTION_STRINGS, id);
}

static u32 define_module(struct definition_writer *writer, u32 id)
{
	if (!id || local_id(writer, SECTION_MODULES, id))
		return local_id(writer, SECTION_MODULES, id);

	const struct module *module = catalog_module(writer->catalog, id);
	struct buffer *out = &writer->pending[SECTION_MODULES];

	buffer_varint(out, define_string(writer, module->name));
	buffer_varint(out, define_string(writer, module->path));
	buffer_varint(out, define_string(writer, module->build_id));
	return assign_id(writer, SECTION_MODULES, id);
}

static u32 define_frame(struct definition_writer *writer, u32 id)
{
	if (!id || local_id(writer, SECTION_FRAMES, id))
		return local_id(writer, SECTION_FRAMES, id);

	struct frame frame = *catalog_frame(writer->catalog, id),
		     *previous = &writer->previous_frame;
	struct buffer *out = &writer->pending[SECTION_FRAMES];

	frame.name = define_string(writer, frame.name);
	frame.module = define_module(writer, frame.module);
	frame.file = define_string(writer, frame.file);
	buffer_varint(out, (u64)frame.kind << FRAME_FLAG_BITS | frame.flags);
	buffer_varint(out, frame.module);
	buffer_zigzag(out, (i32)(frame.name - previous->name));
	buffer_zigzag(out, (i32)(frame.file - previous->file));
	buffer_zigzag(out, (i32)(frame.line - previous->line));
	buffer_zigzag(out, (i64)(frame.address - previous->address));
	*previous = frame;
	return assign_id(writer, SECTION_FRAMES, id);
}

u32 define_stack(struct definition_writer *writer, u32 id)
{
	const struct catalog *catalog = writer->catalog;
	struct buffer *out = &writer->pending[SECTION_STACKS];
	u32 missing[MAX_STACK_DEPTH];
	size_t count = 0;

	for (; id && !local_id(writer, SECTION_STACKS, id); id = catalog_stack(catalog, id).caller)
		missing[count++] = id;

	u32 caller = local_id(writer, SECTION_STACKS, id);

	while (count--) {
		u32 frame = define_frame(writer, catalog_stack(catalog, missing[count]).frame);
		u32 own = assign_id(writer, SECTION_STACKS, missing[count]);

		buffer_varint(out, own - caller);
		buffer_zigzag(out, (i32)(frame - writer->previous_stack_frame));
		writer->previous_stack_frame = frame;
		caller = own;
	}
	return caller;
}

u32 define_labels(struct definition_writer *writer, u32 id)
{
	if (!id || local_id(writer, SECTION_LABEL_SETS, id))
		return local_id(writer, SECTION_LABEL_SETS, id);

	size_t count;
	const struct label_pair *pairs = catalog_labels(writer->catalog, id, &count);
	struct buffer *out = &writer->pending[SECTION_LABEL_SETS];

	buffer_varint(out, count);
	for (size_t i = 0; i < count; i++) {
		buffer_varint(out, define_string(writer, pairs[i].key));
		buffer_varint(out, define_string(writer, pairs[i].value));
	}
	return assign_id(writer, SECTION_LABEL_SETS, id);
}

void definition_writer_flush(struct definition_writer *writer, struct buffer *out)
{
	auto_buffer struct buffer section = {0};

	for (enum section_kind kind = 0; kind < DEFINITION_KINDS; kind++) {
		if (!writer->pending_counts[kind])
			continue;
		section.size = 0;
		buffer_varint(&section, writer->counts[kind] - writer->pending_counts[kind] + 1);
		buffer_append(&section, writer->pending[kind].data, writer->pending[kind].size);
		buffer_varint(out, kind);
		buffer_counted(out, section.data, section.size);
		writer->pending[kind].size = writer->pending_counts[kind] = 0;
	}
	writer->previous_frame = (struct frame){0};
	writer->previous_stack_frame = 0;
}

void definition_writer_deinit(struct definition_writer *writer)
{
	for (enum section_kind kind = 0; kind < DEFINITION_KINDS; kind++) {
		vec_deinit(&writer->local_ids[kind]);
		buffer_deinit(&writer->pending[kind]);
	}
	*writer = (struct definition_writer){.catalog = writer->catalog};
}

void definition_reader_defer_stacks(struct definition_reader *reader)
{
	reader->deferred = NEW(struct deferred_stacks);
	reader->deferred->users = 1;
	while (reader->deferred->list.count <= UNKNOWN_DEFERRED_STACK)
		vec_push(&reader->deferred->list, {0});
}

u32 deferred_stack_id(struct deferred_stacks *stacks, struct catalog *catalog, u32 index)
{
	struct deferred_stack *list = stacks->list.items;
	u32 missing[MAX_STACK_DEPTH];
	size_t count = 0;

	for (; index && !list[index].id && count < MAX_STACK_DEPTH; index = list[index].caller)
		missing[count++] = index;

	u32 id = list[index].id;

	while (count--) {
		id = catalog_add_stack(catalog, id, list[missing[count]].frame);
		if (!catalog_is_pending(catalog, id))
			list[missing[count]].id = id;
	}
	return id;
}

void deferred_stacks_release(struct deferred_stacks *stacks)
{
	if (!stacks || --stacks->users)
		return;
	vec_deinit(&stacks->list);
	free(stacks);
}

u32 defined_id_after_gap(const struct definition_reader *reader, enum section_kind kind, u64 id)
{
	u32 found = id > MAX_SEGMENT_IDS ? 0 : map_get(&reader->ids_after_gap, pair_key(kind, id));

	if (found || kind != SECTION_STACKS)
		return found;
	/* An unknown stack is one unknown frame, so that known ones can be called from it. */
	return reader->deferred ? UNKNOWN_DEFERRED_STACK : catalog_add_stack(reader->catalog, 0, 0);
}

static void keep_id(struct definition_reader *reader, enum section_kind kind, u32 catalog_id)
{
	u32 id = ++reader->last_ids[kind];

	if (id == reader->catalog_ids[kind].count + 1)
		vec_push(&reader->catalog_ids[kind], catalog_id);
	else if (catalog_id)
		map_put(&reader->ids_after_gap, pair_key(kind, id), catalog_id);
}

static u32 read_string_id(const struct definition_reader *reader, struct bytes *in)
{
	return defined_id(reader, SECTION_STRINGS, bytes_varint(in));
}

static u32 read_module(struct definition_reader *reader, struct bytes *in)
{
	struct module module;

	module.name = read_string_id(reader, in);
	module.path = read_string_id(reader, in);
	module.build_id = read_string_id(reader, in);
	return catalog_add_module(reader->catalog, module);
}

/* `coded` is the frame before, with the segment's IDs, and becomes this one. */
static u32 read_frame(struct definition_reader *reader, struct bytes *in, struct frame *coded)
{
	u64 kind_and_flags = bytes_varint(in);

	coded->kind = kind_and_flags >> FRAME_FLAG_BITS;
	coded->flags = kind_and_flags % (1 << FRAME_FLAG_BITS);
	coded->module = bytes_varint(in);
	coded->name += (u32)bytes_zigzag(in);
	coded->file += (u32)bytes_zigzag(in);
	coded->line += (u32)bytes_zigzag(in);
	coded->address += bytes_zigzag(in);

	struct frame frame = *coded;

	frame.module = defined_id(reader, SECTION_MODULES, frame.module);
	frame.name = defined_id(reader, SECTION_STRINGS, frame.name);
	frame.file = defined_id(reader, SECTION_STRINGS, frame.file);
	return catalog_add_frame(reader->catalog, frame);
}

static u32 read_stack(struct definition_reader *reader, struct bytes *in, u32 *frame)
{
	u64 own = reader->last_ids[SECTION_STACKS] + 1, distance = bytes_varint(in);

	*frame += (u32)bytes_zigzag(in);
	if (!distance || distance > own)
		bytes_fail(in);

	struct deferred_stack stack = {defined_id(reader, SECTION_STACKS, own - distance),
				       defined_id(reader, SECTION_FRAMES, *frame)};

	if (!reader->deferred)
		return catalog_add_stack(reader->catalog, stack.caller, stack.frame);
	vec_push(&reader->deferred->list, stack);
	return reader->deferred->list.count - 1;
}

static u32 read_labels(struct definition_reader *reader, struct bytes *in)
{
	struct label_pair pairs[MAX_LABELS];
	u64 count = bytes_varint(in);

	if (count > MAX_LABELS) {
		bytes_fail(in);
		return 0;
	}
	for (size_t i = 0; i < count; i++) {
		pairs[i].key = read_string_id(reader, in);
		pairs[i].value = read_string_id(reader, in);
	}
	return catalog_add_labels(reader->catalog, pairs, count);
}

bool read_definitions(struct definition_reader *reader, enum section_kind kind, struct bytes in)
{
	u64 first = bytes_varint(&in);
	struct frame coded_frame = {0};
	u32 stack_frame = 0;

	if (first <= reader->last_ids[kind] || first > MAX_SEGMENT_IDS)
		return false;
	reader->last_ids[kind] = first - 1;
	while (in.size && reader->last_ids[kind] < MAX_SEGMENT_IDS) {
		struct bytes text;
		u32 id;

		switch (kind) {
		case SECTION_STRINGS:
			text = bytes_counted(&in);
			id = catalog_add_text(reader->catalog, (const char *)text.data, text.size);
			break;
		case SECTION_MODULES:
			id = read_module(reader, &in);
			break;
		case SECTION_FRAMES:
			id = read_frame(reader, &in, &coded_frame);
			break;
		case SECTION_STACKS:
			id = read_stack(reader, &in, &stack_frame);
			break;
		default:
			id = read_labels(reader, &in);
		}
		if (!in.failed)
			keep_id(reader, kind, id);
	}
	return !in.failed && !in.size;
}

void definition_reader_deinit(struct definition_reader *reader)
{
	for (enum section_kind kind = 0; kind < DEFINITION_KINDS; kind++)
		vec_deinit(&reader->catalog_ids[kind]);
	map_deinit(&reader->ids_after_gap);
	deferred_stacks_release(reader->deferred);
	*reader = (struct definition_reader){.catalog = reader->catalog};
}
