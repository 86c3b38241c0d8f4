#include "pipeline/live_code.h"

#include "process/moved_text.h"

#define MAX_DISPLACED 16
#define MAX_COPYING_TIME (2 * NS_PER_SECOND) /* well within the time for which a binary is kept */

static struct mapping part_of(const struct mapping *mapping, struct address_range range)
{
	u64 start = max_u64(mapping->start, range.start);

	return (struct mapping){start, min_u64(mapping->end, range.end),
				mapping->offset + start - mapping->start, mapping->binary};
}

static struct binary *binary_of(const struct live_code *code, const struct mapped_file *file)
{
	struct binary *binary = file ? binary_set_get(code->binaries, file) : NULL;

	if (binary)
		binary->last_mapped = code->time;
	return binary;
}

/* A copy may begin with its file's header, but it lacks the sections at that one's end. */
static bool is_file_of_its_own(struct binary *binary)
{
	if (!binary)
		return false;
	binary_load_names(binary);
	return binary_is_unread(binary) || (binary->elf && binary->elf->sections.count);
}

static void note_displaced(const struct live_code *code, const struct mapping *over)
{
	const struct address_space *space = code->space;

	for (size_t i = vec_count_at_most(&space->mappings, over->end - 1);
	     i-- && space->mappings.items[i].end > over->start;) {
		const struct mapping *old = &space->mappings.items[i];

		if (old->binary && old->binary != over->binary &&
		    code->displaced->count < MAX_DISPLACED && !is_file_of_its_own(over->binary)) {
			old->binary->last_mapped = code->time;
			vec_push(code->displaced,
				 {part_of(old, (struct address_range){over->start, over->end}),
				  code->time});
		}
	}
}

/* Appends the parts of `over` that are a copy. Returns false if it is too early to tell. */
static bool find_copies(const struct live_code *code, const struct mapping *over,
			const struct mapping *old, struct address_space *found)
{
	struct mapping shared = part_of(over, (struct address_range){old->start, old->end});
	range_list parts = {0};
	u64 address;

	binary_load_names(old->binary);
	if (!binary_address_of(old->binary, old->offset, old->end - old->start, &address))
		return true;

	auto_close int file = over->binary ? mapped_file_open(over->binary->source) : -1;
	bool is_known = find_copied_code(
		&(struct text_copy){code->tid, {shared.start, shared.end}, file, shared.offset},
		old->binary->elf, old->start - address, &parts);

	vec_for_each(part, &parts)
		address_space_map(found, part_of(old, *part), code->time);
	is_known |= parts.count;
	vec_deinit(&parts);
	return is_known;
}

/* All is settled before any of it is mapped, so that code which stays is never seen as replaced. */
static void map_examined(const struct live_code *code, const struct mapping *mapping)
{
	struct address_space found = {0};
	size_t kept = 0;

	address_space_map(&found, *mapping, code->time);
	vec_for_each(displaced, code->displaced) {
		const struct mapping *old = &displaced->mapping;

		if (old->start >= mapping->end || old->end <= mapping->start ||
		    (!is_file_of_its_own(mapping->binary) &&
		     !find_copies(code, mapping, old, &found)))
			code->displaced->items[kept++] = *displaced;
	}
	code->displaced->count = kept;
	vec_for_each(part, &found.mappings)
		address_space_map(code->space, *part, code->time);
	address_space_deinit(&found);
}

static void forget_old(const struct live_code *code)
{
	vec_keep_if(displaced, code->displaced, code->time < displaced->since + MAX_COPYING_TIME);
}

void live_code_map(const struct live_code *code, const struct mapping_record *record)
{
	struct mapping mapping = {record->start, record->end, record->offset,
				  binary_of(code, record->file)};

	if (!record->may_be_copy || mapping.start >= mapping.end) {
		address_space_map(code->space, mapping, code->time);
		return;
	}
	forget_old(code);
	note_displaced(code, &mapping);
	map_examined(code, &mapping);
}

void live_code_look_again(const struct live_code *code)
{
	u64 starts[MAX_DISPLACED];
	size_t count = 0;

	forget_old(code);
	vec_for_each(displaced, code->displaced)
		starts[count++] = displaced->mapping.start;
	while (count--) {
		const struct mapping *found = address_space_find(code->space, starts[count]);
		struct mapping mapping = found ? *found : (struct mapping){0};

		if (found)
			map_examined(code, &mapping);
	}
}
