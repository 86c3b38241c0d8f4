#include "process/fallback_unwinder.h"

#include "abi/unwind_step.h"
#include "binary/cfi_step.h"

#define SUSPECT_FRAMES 4 /* assembly is at the inner end of a stack */

struct unwind_memory {
	const struct stack_copy *copy;
	size_t last_page; /* where the next read most likely is */
};

struct walk {
	const struct address_space *space;
	struct unwind_memory memory;
	struct unwind_cursor cursors[MAX_USER_FRAMES + 1]; /* of each frame walked here */
	/* Only a rich rule needs the other registers, so they trail behind until one does. */
	struct register_set registers;
	size_t registers_frame;
	size_t suspect_frame; /* is unwound by its instructions, not its CFI; or SIZE_MAX */
};

static const u8 *find_byte(struct unwind_memory *memory, u64 address)
{
	size_t count = memory->copy->pages.count;

	for (size_t tried = 0; tried < count; tried++) {
		const struct stack_page_record *page =
			&memory->copy->pages.items[memory->last_page];

		if (address - page->address < sizeof(page->data))
			return page->data + (address - page->address);
		memory->last_page = (memory->last_page + 1) % count;
	}
	return NULL;
}

/* Assembly may leave its stack unaligned, so a word can lie across two pages. */
static bool unwind_read(struct unwind_memory *memory, __u64 address, __u64 *value)
{
	size_t size = min_u64(sizeof(*value), STACK_PAGE_SIZE - address % STACK_PAGE_SIZE);
	const u8 *first = find_byte(memory, address);
	const u8 *rest = size < sizeof(*value) ? find_byte(memory, address + size) : first;

	if (!first || !rest)
		return false;
	memcpy(value, first, size);
	memcpy((u8 *)value + size, rest, sizeof(*value) - size);
	return true;
}

static bool read_for_cfi(void *context, u64 address, u64 *value)
{
	__u64 word = 0;
	bool found = unwind_read(context, address, &word);

	*value = word;
	return found;
}

/* NULL unless the address is in a binary that has been read. */
static struct binary *binary_at(const struct walk *walk, u64 pc, u64 *address)
{
	const struct mapping *mapping = address_space_find(walk->space, pc);

	return mapping && mapping_file_address(mapping, pc, address) ? mapping->binary : NULL;
}

static bool find_row(const struct walk *walk, size_t frame, struct cfi_row *row)
{
	u64 address;
	const struct binary *binary = binary_at(walk, walk->cursors[frame].pc, &address);

	return binary && frame != walk->suspect_frame &&
	       unwind_table_row(&binary->table, address, row);
}

/* Turns the registers of a frame into its caller's. */
static enum stack_end step_registers(struct walk *walk, const struct cfi_row *row)
{
	const struct unwind_cursor *cursor = &walk->cursors[walk->registers_frame];

	register_set_put(&walk->registers, REGISTER_SP, cursor->sp);
	register_set_put(&walk->registers, REGISTER_BP, cursor->bp);
	register_set_put(&walk->registers, REGISTER_PC, cursor->pc);
	return cfi_step(row, &walk->registers, (struct memory_reader){read_for_cfi, &walk->memory});
}

/* For a frame that was left without unwind data. What it has not saved, it has left alone. */
static void restore_saved_registers(struct walk *walk, const struct unwind_cursor *cursor, u64 cfa)
{
	u64 address;
	const struct binary *binary = binary_at(walk, cursor->pc, &address);
	const struct address_range *function =
		binary ? vec_range_at(&binary->table.functions, address) : NULL;
	i32 below_cfa[REGISTER_COUNT];

	walk->registers.known &= function ? ~(u64)KEEPS_RETURN_ADDRESS : 0;
	if (!function || cfa - cursor->sp <= sizeof(u64))
		return;
	find_saved_registers(binary->elf, function->start, address, below_cfa);
	for (enum machine_register number = 0; number < REGISTER_COUNT; number++) {
		u64 value;

		if (below_cfa[number] &&
		    read_for_cfi(&walk->memory, cfa - below_cfa[number], &value))
			register_set_put(&walk->registers, number, value);
		else if (below_cfa[number])
			walk->registers.known &= ~(1ULL << number);
	}
}

static void catch_up_registers(struct walk *walk, size_t frame)
{
	for (; walk->registers_frame < frame; walk->registers_frame++) {
		const struct unwind_cursor *cursor = &walk->cursors[walk->registers_frame];
		struct cfi_row row;

		if (!find_row(walk, walk->registers_frame, &row))
			restore_saved_registers(walk, cursor, cursor[1].sp);
		else if (step_registers(walk, &row))
			walk->registers.known = 0;
	}
}

static bool returns_to_a_call(const struct walk *walk, size_t frame)
{
	struct unwind_cursor caller = walk->cursors[frame + 1];
	u64 address;

	unwind_past_trampoline(&caller, &walk->memory.copy->handover.returns);

	const struct binary *binary = binary_at(walk, caller.pc, &address);

	return !binary || follows_call(binary->elf, address + 1) ||
	       rule_kind(unwind_table_rule(&binary->table, address)) == RULE_SIGNAL;
}

static enum stack_end step_with_registers(struct walk *walk, size_t frame, u32 rule)
{
	struct unwind_cursor *caller = &walk->cursors[frame + 1];
	u64 needed = rule_register(rule);
	struct cfi_row row;

	catch_up_registers(walk, frame);
	if (needed != REGISTER_COUNT) {
		if (!(walk->registers.known >> needed & 1))
			return STACK_UNSUPPORTED_RULE;

		enum stack_end end = leave_aligned_frame(&walk->memory, caller, rule,
							 walk->registers.values[needed]);

		/* A callee may have changed it without saying so. */
		return frame && (end || !returns_to_a_call(walk, frame)) ? STACK_UNSUPPORTED_RULE
									 : end;
	}
	if (!find_row(walk, frame, &row))
		return STACK_UNSUPPORTED_RULE;

	enum stack_end end = step_registers(walk, &row);

	walk->registers_frame++;
	caller->pc = walk->registers.values[REGISTER_PC] - !row.is_signal_frame;
	caller->sp = walk->registers.values[REGISTER_SP];
	caller->bp = walk->registers.values[REGISTER_BP];
	set_link(caller, 0);
	return end;
}

u32 rule_without_table(const struct mapping *mapping)
{
	/* A JIT keeps frame pointers as a rule. A binary that we cannot read probably does not. */
	const struct binary *binary = mapping->binary;

	return !binary || (!binary->elf && !binary_is_unread(binary) &&
			   mapped_file_is_intact(binary->source))
		       ? GUESSED_RULE
		       : RULE_NONE;
}

static u32 rule_in(const struct mapping *mapping, u64 pc)
{
	u64 address;

	if (!mapping_file_address(mapping, pc, &address))
		return rule_without_table(mapping);
	return unwind_table_rule(&mapping->binary->table, address);
}

static u32 rule_by_code(const struct walk *walk, size_t frame)
{
	u64 address;
	struct binary *binary = binary_at(walk, walk->cursors[frame].pc, &address);

	return binary ? unwind_table_inferred_rule(&binary->table, binary->elf, address)
		      : RULE_NONE;
}

static enum stack_end walk_stack(struct walk *walk, struct user_stack *stack)
{
	const struct handover_record *handover = &walk->memory.copy->handover;

	walk->cursors[0] = handover->cursor;
	walk->registers_frame = 0;
	walk->registers.known = stack->count ? 0 : (1ULL << REGISTER_COUNT) - 1;
	memcpy(walk->registers.values, handover->registers, sizeof(walk->registers.values));

	for (size_t frame = 0; stack->count < MAX_USER_FRAMES; frame++) {
		struct unwind_cursor *cursor = &walk->cursors[frame];

		unwind_past_trampoline(cursor, &handover->returns);

		const struct mapping *mapping = address_space_find(walk->space, cursor->pc);

		if (!mapping) {
			/* The innermost address is certain. Any other may be no address at all. */
			if (!stack->count)
				stack->frames[stack->count++] = cursor->pc;
			return STACK_UNKNOWN_CODE;
		}

		u32 rule = frame == walk->suspect_frame ? rule_by_code(walk, frame)
							: rule_in(mapping, cursor->pc);

		stack->frames[stack->count++] = unwind_frame_address(cursor, rule);
		if (mapping->binary && binary_is_unread(mapping->binary))
			return STACK_FILE_NOT_READ;
		walk->cursors[frame + 1] = *cursor;

		enum stack_end end =
			rule_kind(rule) == RULE_RICH || rule_register(rule) != REGISTER_COUNT
				? step_with_registers(walk, frame, rule)
				: unwind_step(&walk->memory, &walk->cursors[frame + 1], rule);

		if (end)
			return end;
	}
	return STACK_TOO_DEEP;
}

/* Whether the instructions of a frame that was just walked lead elsewhere than its unwind data. */
static bool is_suspect(struct walk *walk, size_t frame)
{
	struct unwind_cursor caller = walk->cursors[frame];
	u32 rule = rule_by_code(walk, frame);

	if (rule == RULE_NONE ||
	    rule == rule_in(address_space_find(walk->space, caller.pc), caller.pc))
		return false;
	return rule_register(rule) != REGISTER_COUNT ||
	       (!unwind_step(&walk->memory, &caller, rule) &&
		(caller.sp != walk->cursors[frame + 1].sp ||
		 caller.bp != walk->cursors[frame + 1].bp));
}

enum stack_end finish_stack(const struct address_space *space, const struct stack_copy *copy,
			    struct user_stack *stack)
{
	size_t found_by_bpf = stack->count;
	struct walk walk;

	walk.space = space;
	walk.memory = (struct unwind_memory){.copy = copy};
	walk.suspect_frame = SIZE_MAX;

	enum stack_end end = walk_stack(&walk, stack);

	if (end == STACK_COMPLETE || end == STACK_TOO_DEEP || end == STACK_FILE_NOT_READ)
		return end;

	size_t frame = 0, count = min_u64(stack->count - found_by_bpf, SUSPECT_FRAMES);

	while (frame < count && !is_suspect(&walk, frame))
		frame++;
	if (frame == count)
		return end;
	walk.suspect_frame = frame;

	struct user_stack second = *stack;

	second.count = found_by_bpf;
	if (walk_stack(&walk, &second) != STACK_COMPLETE || !returns_to_a_call(&walk, frame))
		return end;
	*stack = second;
	return STACK_COMPLETE;
}
