#include "runtimes/python/frames.h"

#include "binary/instruction.h"

#define MAX_EVALUATOR_SIZE MIB
#define MAX_EVALUATOR_PARTS 8
#define MAX_KNOWN_FILES 4096

/* A compiler moves its rare paths far away, and there a stripped file has no name for them. */
struct evaluator {
	size_t count;
	struct address_range parts[MAX_EVALUATOR_PARTS];
};

static void forget_evaluators(struct python_stacks *stacks)
{
	map_for_each(slot, &stacks->evaluators)
		free(map_slot_pointer(slot));
	map_deinit(&stacks->evaluators);
}

void python_stacks_deinit(struct python_stacks *stacks)
{
	python_codes_deinit(&stacks->codes);
	forget_evaluators(stacks);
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
				? find_range(&binary->table.functions, jump.target)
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
		forget_evaluators(stacks);
	evaluator = NEW(struct evaluator);
	vec_for_each(symbol, &binary->symbols.sorted)
		if (!evaluator->count && !strcmp(symbol->name, PYTHON_EVALUATOR))
			find_parts(evaluator, binary, symbol);
	map_put_pointer(&stacks->evaluators, binary->source->key, evaluator);
	return evaluator;
}

/* Returns how many calls of it there are. */
static size_t mark_evaluators(struct python_stacks *stacks, const struct address_space *space,
			      const struct user_stack *native, struct python_stack *placed,
			      struct python_file *file)
{
	size_t calls = 0;

	for (size_t i = 0; i < native->count; i++) {
		const struct mapping *mapping = address_space_find(space, native->frames[i]);
		u64 address;

		placed->is_evaluator[i] =
			mapping && mapping_file_address(mapping, native->frames[i], &address) &&
			is_within(evaluator_of(stacks, mapping->binary), address);
		if (!placed->is_evaluator[i])
			continue;
		calls++;
		placed->interpreter = mapping->binary;
		*file = (struct python_file){mapping->binary->elf, native->frames[i] - address};
	}
	return calls;
}

/* A call of the evaluator that is left without frames stays as it is. */
static void share_out(const __u64 *frames, size_t native_count, bool skips_first,
		      struct python_stack *placed)
{
	size_t next = 0;

	placed->ends[0] = 0;
	for (size_t i = 0; i < native_count; i++) {
		if (placed->is_evaluator[i] && (skips_first || next == placed->count))
			placed->is_evaluator[i] = skips_first = false;
		while (placed->is_evaluator[i] && next < placed->count &&
		       !(frames[next++] & PYTHON_ENTRY))
			;
		placed->ends[i + 1] = next;
	}
}

/* A generator that yields lets go of its caller a moment before the thread does of it. */
static bool is_unlinked(const struct frame_list *list, const __u64 *frames)
{
	return list->count && !(list->state & FRAMES_CUT) &&
	       !(frames[list->count - 1] & PYTHON_ENTRY);
}

enum stack_end place_python_frames(struct python_stacks *stacks, struct namer *namer,
				   const struct sample_record *sample,
				   const struct address_space *space,
				   const struct user_stack *native, enum stack_end end,
				   struct python_stack *placed)
{
	const struct frame_list *list =
		(const void *)(sample->frames + sample->kernel_frames + sample->user_frames);
	const __u64 *frames = frame_list_words(list);
	struct python_file file = {0};
	bool is_read = !(list->state & FRAMES_UNREAD) && !is_unlinked(list, frames);
	size_t entries = 0;

	placed->interpreter = NULL;

	size_t calls = mark_evaluators(stacks, space, native, placed, &file);

	for (size_t i = 0; i < list->count && is_read; i++) {
		is_read = python_codes_frame(&stacks->codes, namer, file, frames[i],
					     &placed->frames[i]);
		entries += frames[i] & PYTHON_ENTRY;
	}
	placed->count = is_read ? list->count : 0;

	bool is_whole = end == STACK_COMPLETE && !(list->state & FRAMES_CUT);

	/* The innermost call has yet to link its frame, or has unlinked it. */
	share_out(frames, native->count, is_whole && calls == entries + 1, placed);
	if (end == STACK_COMPLETE && !placed->count && calls > is_read)
		return STACK_PYTHON_NOT_READ;
	return end == STACK_COMPLETE && !is_whole ? STACK_TOO_DEEP : end;
}
