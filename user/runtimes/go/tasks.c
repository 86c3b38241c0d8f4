/* Reads goroutines from the runtime's list of all. One that is parked has saved its registers. */
#include <string.h>
#include <xxhash.h>

#include "abi/unwind_step.h"
#include "base/text.h"
#include "binary/instruction.h"
#include "features/awaits/hooks.h"
#include "runtimes/go/idioms.h"
#include "runtimes/go/pclntab.h"
#include "runtimes/go/scheduler.h"
#include "runtimes/go/task_labels.h"

#define G_SIZE 384	      /* of the part that is read */
#define GO_PC_BEFORE_START 16 /* the address after the go statement */
#define IS_SCANNED 0x1000     /* in its status, by the collector */
#define MAX_ITERATOR_SIZE 128
#define MAX_REMEMBERED 65536

struct go_file {
	const struct g_layout *layout;
	u32 release;
	u64 count_at, array_at; /* of the goroutines */
	wait_reason_list reasons;
};

struct go_process {
	struct map rules;  /* by address, + 1 */
	struct map places; /* locations and spawners, by address */
	struct map chains; /* by a hash of addresses and wait reason: chain and reason */
};

struct unwind_memory {
	struct page_cache *pages;
};

static bool unwind_read(struct unwind_memory *memory, __u64 address, __u64 *value)
{
	return page_cache_read(memory->pages, value, sizeof(*value), address);
}

/* The function that visits all goroutines without a lock loads their count, and then their array.
 */
static void find_list(struct go_file *file, const struct binary *binary)
{
	struct address_range iterator = go_table_find(binary->functions, "runtime.forEachGRace");
	auto_buffer struct buffer storage = {0};
	struct bytes code =
		elf_file_read(binary->elf, iterator.start,
			      min_u64(iterator.end - iterator.start, MAX_ITERATOR_SIZE), &storage);

	for (u64 address = iterator.start; code.size && !file->array_at;) {
		u64 variable = go_variable_used_by(code, address);

		if (variable)
			*(file->count_at ? &file->array_at : &file->count_at) = variable;
		address += decode_instruction(&code, address).size;
	}
}

static bool open_file(void *state, struct binary *binary, struct error *error)
{
	struct go_file *file = state;

	file->release = go_release(binary->elf);
	file->layout = g_layout_of(file->release);
	if (!file->layout || !go_table_of(binary))
		return error_set(error,
				 "its goroutines are not read, as " UNKNOWN_RELEASE(file->release));
	find_list(file, binary);
	file->reasons = go_wait_reasons(binary->elf);
	return file->array_at ||
	       error_set(error,
			 "its goroutines are not read, as its runtime is unlike that of Go 1.%u",
			 file->release);
}

/* The runtime raises the count only after it has published a larger array. */
static void list_goroutines(struct task_reading *reading, size_t wanted, struct task_list *list)
{
	const struct go_file *file = reading->file;
	u64 count = page_cache_word(reading->memory, reading->bias + file->count_at);
	u64 array = page_cache_word(reading->memory, reading->bias + file->array_at);
	u64 sound = count > MAX_TASKS ? 0 : count;
	size_t kept = 0;

	/* No entry is null, so a count that the array does not bear out is not worth a long walk.
	 */
	while (sound && !page_cache_word(reading->memory, array + (sound - 1) * sizeof(u64)))
		sound /= 2;
	list->unread = count > MAX_TASKS ? 1 : count - sound;
	thin_out(reading, sound, wanted, list);
	vec_for_each(index, &list->ids) {
		u64 g = page_cache_word(reading->memory, array + *index * sizeof(u64));

		list->unread += !g;
		if (g)
			list->ids.items[kept++] = g;
	}
	list->ids.count = kept;
}

static void remember(struct map *map, u64 key, u64 value)
{
	if (map->count == MAX_REMEMBERED)
		map_deinit(map);
	map_put(map, key, value);
}

static u32 rule_at(const struct task_reading *reading, u64 pc)
{
	struct go_process *process = reading->process;
	u64 known = map_get(&process->rules, pc), address;

	if (known)
		return known - 1;

	const struct mapping *mapping = address_space_find(reading->space, pc);
	u32 rule = mapping && mapping_file_address(mapping, pc, &address)
			   ? unwind_table_rule(&mapping->binary->table, address)
			   : RULE_NONE;

	remember(&process->rules, pc, (u64)rule + 1);
	return rule;
}

static u64 word_of(struct bytes g, i32 offset)
{
	return bytes_uint_at(g, offset, sizeof(u64));
}

/* Returns how many addresses there are, or 0 if they lead nowhere. */
static size_t unwind(const struct task_reading *reading, struct bytes g, u64 pcs[MAX_CHAIN_DEPTH])
{
	const struct g_layout *layout = ((const struct go_file *)reading->file)->layout;
	u64 pc = word_of(g, GO_G_SCHED_PC);
	struct unwind_cursor cursor = {.pc = pc - (pc != word_of(g, layout->start_pc)),
				       .sp = word_of(g, GO_G_SCHED_SP),
				       .bp = word_of(g, layout->saved_bp)};
	struct unwind_memory memory = {reading->memory};
	enum stack_end end = STACK_END_UNKNOWN;
	size_t count = 0;

	set_link(&cursor, word_of(g, layout->saved_bp - (i32)sizeof(u64)));
	while (!end && count < MAX_CHAIN_DEPTH) {
		pcs[count++] = cursor.pc;
		end = unwind_step(&memory, &cursor, rule_at(reading, cursor.pc));
	}
	return !end || end == STACK_COMPLETE ? count : 0;
}

static bool is_of_network(const struct catalog *catalog, u32 chain)
{
	while (chain &&
	       !starts_with(frame_name(catalog, innermost_frame_of(catalog, chain)), "net."))
		chain = catalog_stack(catalog, chain).caller;
	return chain;
}

static enum awaited awaited_for(const struct catalog *catalog, const char *word, u32 chain)
{
	const char *function = frame_name(catalog, innermost_frame_of(catalog, chain));

	if (!strcmp(word, "sleep"))
		return AWAITS_TIMER;
	if (!strcmp(word, "IO wait"))
		return is_of_network(catalog, chain) ? AWAITS_SOCKET : AWAITS_OTHER;
	if (starts_with(word, "chan ") || !strcmp(word, "select"))
		return AWAITS_CHANNEL;
	if (starts_with(word, "sync.Cond"))
		return AWAITS_EVENT;
	/* Older releases have one word for a WaitGroup and a lock. */
	if (starts_with(word, "sync.WaitGroup") || !strcmp(word, "coroutine") ||
	    !strcmp(function, "sync.runtime_Semacquire"))
		return AWAITS_TASK;
	return starts_with(word, "sync.") || !strcmp(word, "semacquire") ? AWAITS_LOCK
									 : AWAITS_OTHER;
}

static void read_chain(const struct task_reading *reading, struct bytes g, bool is_ready,
		       struct task_view *view)
{
	const struct go_file *file = reading->file;
	struct go_process *process = reading->process;
	struct catalog *catalog = reading->namer->catalog;
	u64 pcs[MAX_CHAIN_DEPTH],
		number = is_ready ? UINT64_MAX : bytes_uint_at(g, file->layout->wait_reason, 1);
	size_t count = unwind(reading, g, pcs);
	u64 key = XXH3_64bits_withSeed(pcs, count * sizeof(*pcs), number),
	    known = map_get(&process->chains, key);

	if (count && !known) {
		u32 chain = goroutine_chain(reading->namer, reading->space, pcs, count);
		const char *word =
			is_ready ? NULL
				 : file->reasons.items[number < file->reasons.count ? number : 0];

		known = pair_key(chain,
				 add_reason(catalog,
					    word ? awaited_for(catalog, word, chain) : AWAITS_TURN,
					    word));
		remember(&process->chains, key, known);
	}
	view->state = known ? TASK_PARKED : TASK_UNREAD;
	view->chain = known >> 32;
	view->reason = (u32)known;
}

static u32 location_at(const struct task_reading *reading, u64 start)
{
	struct go_process *process = reading->process;
	struct catalog *catalog = reading->namer->catalog;
	u64 known = map_get(&process->places, start);

	if (!known) {
		u32 location = goroutine_location(catalog, reading->space, start);

		known = is_system_goroutine(frame_name(catalog, catalog_frame(catalog, location)))
				? 1
				: (u64)location + 1;
		remember(&process->places, start, known);
	}
	return known - 1;
}

/* The first goroutine has none. */
static u32 spawner_at(const struct task_reading *reading, u64 return_address)
{
	static const char *const first_spawners[] = {"runtime.rt0", "runtime.newproc", NULL};
	struct go_process *process = reading->process;
	struct catalog *catalog = reading->namer->catalog;
	u64 known = map_get(&process->places, ~return_address);

	if (!known) {
		u32 frame =
			catalog_stack(catalog, namer_push_user(reading->namer, 0, reading->space,
							       return_address - 1))
				.frame;

		known = starts_with_any(frame_name(catalog, catalog_frame(catalog, frame)),
					first_spawners)
				? 1
				: (u64)frame + 1;
		remember(&process->places, ~return_address, known);
	}
	return known - 1;
}

static void read_goroutine(struct task_reading *reading, u64 id, struct task_view *view)
{
	const struct go_file *file = reading->file;
	const struct g_layout *layout = file->layout;
	u8 copy[G_SIZE];
	struct bytes g = bytes_of(copy, sizeof(copy));

	if (!page_cache_read(reading->memory, copy, layout->labels + sizeof(u64), id))
		return;

	enum status status = bytes_uint_at(g, layout->status, sizeof(u32)) & ~IS_SCANNED;
	u64 start = word_of(g, layout->start_pc);
	bool is_alive = status != IDLE && status != DEAD && status != DEAD_EXTRA;

	if (status > DEAD_EXTRA || (is_alive && !address_space_find(reading->space, start)))
		return;
	view->location = is_alive ? location_at(reading, start) : 0;
	view->state = view->location ? TASK_RUNNING : TASK_ABSENT;
	if (!view->location)
		return;
	view->spawner = spawner_at(reading, word_of(g, layout->start_pc - GO_PC_BEFORE_START));
	view->labels = read_goroutine_labels(reading, word_of(g, layout->labels), file->release);
	if (status == SYSCALL)
		view->reason = catalog_add_string(reading->namer->catalog, "system call");
	else if (status != RUNNING && status != COPYSTACK)
		read_chain(reading, g, status == RUNNABLE || status == PREEMPTED, view);
}

static u32 running_stack(struct task_reading *reading, u32 stack)
{
	struct catalog *catalog = reading->namer->catalog;

	stack = goroutine_stack(catalog, reading->binary, stack);
	return is_system_goroutine(frame_name(
		       catalog, catalog_frame(catalog, outermost_frame_id(catalog, stack))))
		       ? 0
		       : stack;
}

static void deinit_file(void *file)
{
	vec_free_all(&((struct go_file *)file)->reasons);
}

static void deinit_process(void *state)
{
	struct go_process *process = state;

	map_deinit(&process->rules);
	map_deinit(&process->places);
	map_deinit(&process->chains);
}

static void forget_ids(struct task_reading *reading)
{
	deinit_process(reading->process);
}

static bool recognizes(const struct elf_file *file)
{
	return go_toolchain.has_built(file);
}

const struct task_reader go_tasks = {
	.name = "go",
	.file_size = sizeof(struct go_file),
	.process_size = sizeof(struct go_process),
	.recognizes = recognizes,
	.open = open_file,
	.list = list_goroutines,
	.read = read_goroutine,
	.running_stack = running_stack,
	.deinit_file = deinit_file,
	.forget_ids = forget_ids,
	.deinit_process = deinit_process,
};
