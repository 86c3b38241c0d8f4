/* Follows the code of processes. A file's code stays in place where a copy of it is mapped. */
#include "pipeline/live_tasks.h"
#include "process/moved_text.h"

#define MAX_DISPLACED 16
#define MAX_COPYING_TIME (2 * NS_PER_SECOND) /* well within the time for which a binary is kept */

struct live_code {
	struct address_space *space;
	displaced_list *displaced;
	u32 tid;
	u64 time;
};

static struct mapping part_of(const struct mapping *mapping, u64 start, u64 end)
{
	start = max_u64(mapping->start, start);
	return (struct mapping){start, min_u64(mapping->end, end),
				mapping->offset + start - mapping->start, mapping->binary};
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
				 {part_of(old, over->start, over->end), code->time});
		}
	}
}

/* Appends the parts of `over` that are a copy. Returns false if it is too early to know. */
static bool find_copies(const struct live_code *code, const struct mapping *over,
			const struct mapping *old, struct address_space *found)
{
	struct mapping shared = part_of(over, old->start, old->end);
	auto_vec range_list parts = {0};
	u64 address;

	binary_load_names(old->binary);
	if (!binary_address_of(old->binary, old->offset, old->end - old->start, &address))
		return true;

	auto_close int file = over->binary ? mapped_file_open(over->binary->source) : -1;
	bool is_known = find_copied_code(
		&(struct text_copy){code->tid, {shared.start, shared.end}, file, shared.offset},
		old->binary->elf, old->start - address, &parts);

	vec_for_each(part, &parts)
		address_space_map(found, part_of(old, part->start, part->end), code->time);
	return is_known || parts.count;
}

/* All is decided before any of it is mapped, so that code which stays is never seen as replaced. */
static void map_examined(const struct live_code *code, struct mapping mapping)
{
	SCOPED(address_space) found = {0};
	size_t kept = 0;

	address_space_map(&found, mapping, code->time);
	vec_for_each(displaced, code->displaced) {
		const struct mapping *old = &displaced->mapping;

		if (old->start >= mapping.end || old->end <= mapping.start ||
		    (!is_file_of_its_own(mapping.binary) &&
		     !find_copies(code, &mapping, old, &found)))
			code->displaced->items[kept++] = *displaced;
	}
	code->displaced->count = kept;
	vec_for_each(part, &found.mappings)
		address_space_map(code->space, *part, code->time);
}

static void forget_old(const struct live_code *code)
{
	vec_keep_if(displaced, code->displaced, code->time < displaced->since + MAX_COPYING_TIME);
}

/* No record reports when a copy has been filled. */
static void look_again(const struct live_code *code)
{
	u64 starts[MAX_DISPLACED];
	size_t count = 0;

	forget_old(code);
	vec_for_each(displaced, code->displaced)
		starts[count++] = displaced->mapping.start;
	while (count--) {
		const struct mapping *found = address_space_find(code->space, starts[count]);

		if (found)
			map_examined(code, *found);
	}
}

void live_tasks_publish(struct live_tasks *tasks, const struct record_header *record,
			const struct address_space *space)
{
	vec_for_each(mapping, &space->mappings)
		if (mapping->binary)
			binary_load(mapping->binary);
	table_store_publish(tasks->tables, record->pid, space, record->time,
			    &live_process_of(tasks, record)->published);
}

void live_tasks_prepare(struct live_tasks *tasks, const record_list *records, bool are_in_place)
{
	SCOPED(address_space) space = {0};
	const struct record_header *last = NULL;

	vec_for_each(header, records) {
		const struct mapping_record *record = (const struct mapping_record *)*header;

		if (record->header.kind != RECORD_MAPPING || !record->file)
			continue;

		struct binary *binary = binary_set_get(&tasks->binaries, record->file);
		struct mapping mapping = {record->start, record->end, record->offset, binary};

		binary->last_mapped = record->header.time;
		binary_load(binary);
		table_store_admit(tasks->tables, &binary->table);
		if (last && last->pid != record->header.pid)
			address_space_clear(&space, record->header.time);
		last = &record->header;
		address_space_map(&space, mapping, last->time);
		if (are_in_place)
			live_tasks_publish(tasks, last, &space);
	}
	tasks->publishes_at_once = true;
}

/* BPF stops using a list of code by itself only when a file has been mapped. */
static void renew_code_list(struct live_tasks *tasks, u32 pid, struct live_process *process,
			    u64 time)
{
	if (!process->published.as_of || time <= process->published.as_of)
		return;
	process->published.digest = 0;
	table_store_publish(tasks->tables, pid, &process->space, time, &process->published);
}

void live_tasks_map(struct live_tasks *tasks, const struct mapping_record *record)
{
	const struct record_header *header = &record->header;
	struct live_process *process = live_process_of(tasks, header);
	struct live_code code = {&process->space, &process->displaced, header->tid, header->time};
	struct binary *binary =
		record->file ? binary_set_get(&tasks->binaries, record->file) : NULL;
	struct mapping mapping = {record->start, record->end, record->offset, binary};
	size_t replacements = process->space.replacement_count;

	if (binary)
		binary->last_mapped = header->time;
	if (record->may_be_copy && mapping.start < mapping.end) {
		forget_old(&code);
		note_displaced(&code, &mapping);
		map_examined(&code, mapping);
	} else {
		address_space_map(&process->space, mapping, header->time);
	}
	tasks->has_displaced_code |= process->displaced.count;
	/* BPF would walk a copy as generated code, until it has learned what that has become. */
	if (process->displaced.count)
		table_store_withdraw(tasks->tables, header->pid, &process->published);
	else if (record->file && tasks->publishes_at_once &&
		 header->time > process->published.as_of)
		live_tasks_publish(tasks, header, &process->space);
	else if (!record->file && process->space.replacement_count != replacements)
		renew_code_list(tasks, header->pid, process, header->time);
}

void live_tasks_look_for_copies(struct live_tasks *tasks, u64 now)
{
	if (!tasks->has_displaced_code)
		return;
	tasks->has_displaced_code = false;
	map_for_each(slot, &tasks->processes) {
		struct live_process *process = map_slot_pointer(slot);
		struct live_code code = {&process->space, &process->displaced, slot->key, now};
		size_t replacements = process->space.replacement_count;

		look_again(&code);
		tasks->has_displaced_code |= process->displaced.count;
		if (process->space.replacement_count != replacements)
			renew_code_list(tasks, slot->key, process, now);
	}
}
