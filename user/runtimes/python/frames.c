/* Puts a thread's Python frames in the places of the calls of the evaluator that run them. */
#include "base/text.h"
#include "binary/instruction.h"
#include "runtimes/python/code_objects.h"
#include "runtimes/python/unwinder.h"

#define BYTECODE_HANDLER "_TAIL_CALL_"
#define MAX_EVALUATOR_SIZE MIB
#define MAX_EVALUATOR_PARTS 8
#define MAX_KNOWN_FILES 4096

/* A compiler moves its rare paths far away, and there a stripped file has no name for them. */
struct evaluator {
	size_t count;
	struct address_range parts[MAX_EVALUATOR_PARTS];
};

struct python_stacks {
	struct python_codes codes;
	struct map evaluators; /* by a file's key */
};

static void deinit(void *state)
{
	struct python_stacks *stacks = state;

	python_codes_deinit(&stacks->codes);
	map_destroy(&stacks->evaluators, free);
}

static void restart(void *state)
{
	python_codes_restart(&((struct python_stacks *)state)->codes);
}

static void take_record(void *state, const void *record, u64 now)
{
	python_codes_add(&((struct python_stacks *)state)->codes, record, now);
}

struct python_codes *unwound_python_codes(const struct namer *namer)
{
	struct python_stacks *stacks = namer->unwinder_states[PYTHON_FRAMES];

	return stacks ? &stacks->codes : NULL;
}

static bool is_within(const struct evaluator *evaluator, u64 address)
{
	for (size_t i = 0; i < evaluator->count; i++)
		if (address >= evaluator->parts[i].start && address < evaluator->parts[i].end)
			return true;
	return false;
}

/* They are where it jumps to with its frame still in place. */
static void find_parts(struct evaluator *evaluator, const struct binary *binary,
		       const struct symbol *symbol)
{
	auto_buffer struct buffer storage = {0};
	struct bytes code = elf_file_read(binary->elf, symbol->address,
					  min_u64(symbol->size, MAX_EVALUATOR_SIZE), &storage);
	u32 on_entry = unwind_table_rule(&binary->table, symbol->address);

	evaluator->parts[evaluator->count++] =
		(struct address_range){symbol->address, symbol->address + symbol->size};
	for (u64 address = symbol->address; code.size && evaluator->count < MAX_EVALUATOR_PARTS;) {
		struct instruction jump = decode_instruction(&code, address);
		const struct address_range *part =
			jump.flow == FLOW_BRANCH || jump.flow == FLOW_JUMP
				? vec_range_at(&binary->table.functions, jump.target)
				: NULL;

		if (part && !is_within(evaluator, jump.target) &&
		    unwind_table_rule(&binary->table, jump.target) != on_entry)
			evaluator->parts[evaluator->count++] = *part;
		address += jump.size;
	}
}

static const struct evaluator *evaluator_of(struct python_stacks *stacks,
					    const struct binary *binary)
{
	struct evaluator *evaluator = map_get_pointer(&stacks->evaluators, binary->source->key);

	if (evaluator)
		return evaluator;
	if (stacks->evaluators.count >= MAX_KNOWN_FILES)
		map_destroy(&stacks->evaluators, free);
	evaluator = map_get_or_new(&stacks->evaluators, binary->source->key, struct evaluator);
	vec_for_each(symbol, &binary->symbols.sorted)
		if (!evaluator->count && !strcmp(symbol->name, PYTHON_EVALUATOR))
			find_parts(evaluator, binary, symbol);
	return evaluator;
}

/* Returns how many calls of it there are. */
static size_t mark_evaluators(struct python_stacks *stacks, const struct native_stack *native,
			      struct placed_frames *placed, struct python_file *interpreter)
{
	size_t calls = 0;

	for (size_t i = 0; i < native->user.count; i++) {
		u64 pc = native->user.frames[i], address;
		const struct mapping *mapping = address_space_find(native->space, pc);

		placed->roles[i] = NATIVE_KEPT;
		if (!mapping || !mapping_file_address(mapping, pc, &address) ||
		    !is_within(evaluator_of(stacks, mapping->binary), address))
			continue;
		placed->roles[i] = NATIVE_REPLACED;
		*interpreter = (struct python_file){mapping->binary->elf, pc - address};
		calls++;
	}
	return calls;
}

/*
 * What only serves a Python function counts as that function: its trampoline, the handlers of its
 * bytecodes in a tail-calling build, and the interpreter's helpers that have no names.
 */
static enum native_role role_of(const struct mapping *mapping, u64 pc,
				struct python_file interpreter, bool has_frames)
{
	u64 address;

	if (mapping_is_trampolines(mapping))
		return has_frames ? NATIVE_REPLACED : NATIVE_KEPT;
	if (!mapping || !mapping->binary || mapping->binary->elf != interpreter.file ||
	    !mapping_file_address(mapping, pc, &address))
		return NATIVE_KEPT;

	const struct symbol *symbol = symbols_covering(&mapping->binary->symbols, address);

	if (!symbol)
		return NATIVE_HELPER;
	return starts_with(symbol->name, BYTECODE_HANDLER) ? NATIVE_REPLACED : NATIVE_KEPT;
}

/* A call of the evaluator that is left without frames is like any other native frame. */
static void assign_frames(const __u64 *frames, const struct native_stack *native,
			  struct python_file interpreter, bool skips_first,
			  struct placed_frames *placed)
{
	size_t next = 0;

	placed->ends[0] = 0;
	for (size_t i = 0; i < native->user.count; i++) {
		u64 pc = native->user.frames[i];
		bool is_call = placed->roles[i] == NATIVE_REPLACED;

		if (is_call && (skips_first || next == placed->count))
			is_call = skips_first = false;
		while (is_call && next < placed->count && !(frames[next++] & PYTHON_ENTRY))
			;
		placed->ends[i + 1] = next;
		if (!is_call)
			placed->roles[i] = role_of(address_space_find(native->space, pc), pc,
						   interpreter, placed->count);
	}
}

/* A generator that yields lets go of its caller a moment before the thread does of it. */
static bool is_unlinked(const struct frame_list *list)
{
	return list->count && !(list->state & FRAMES_CUT) &&
	       !(frame_list_words(list)[list->count - 1] & PYTHON_ENTRY);
}

static enum stack_end place_frames(void *state, struct namer *namer, const struct frame_list *list,
				   const struct native_stack *native, struct placed_frames *placed)
{
	struct python_stacks *stacks = state;
	const __u64 *frames = frame_list_words(list);
	struct python_file interpreter = {0};
	bool is_read = !(list->state & FRAMES_UNREAD) && !is_unlinked(list);
	bool is_whole = native->end == STACK_COMPLETE && !(list->state & FRAMES_CUT);
	size_t calls = mark_evaluators(stacks, native, placed, &interpreter), entries = 0;

	for (size_t i = 0; i < list->count && is_read; i++) {
		is_read = python_codes_frame(&stacks->codes, namer, interpreter, frames[i],
					     &placed->frames[i]);
		entries += frames[i] & PYTHON_ENTRY;
	}
	placed->count = is_read ? list->count : 0;
	/* The innermost call has yet to link its frame, or has unlinked it. */
	assign_frames(frames, native, interpreter, is_whole && calls == entries + 1, placed);
	if (!placed->count && calls > is_read)
		return STACK_RUNTIME_NOT_READ;
	return is_whole ? STACK_COMPLETE : STACK_TOO_DEEP;
}

const struct unwinder python_unwinder = {
	.kind = PYTHON_FRAMES,
	.reader = &python_thread_reader,
	.state_size = sizeof(struct python_stacks),
	.deinit = deinit,
	.restart = restart,
	.take_record = take_record,
	.place_frames = place_frames,
	.arena_size = TRAMPOLINE_ARENA_SIZE,
	.find_arena = find_trampoline_arena,
};
