#include "process/fallback_unwinder.h"

#include "abi/unwind_step.h"
#include "binary/cfi_step.h"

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
};

static bool unwind_read(struct unwind_memory *memory, __u64 address, __u64 *value)
{
	size_t count = memory->copy->pages.count;

	for (size_t tried = 0; tried < count; tried++) {
		const struct stack_page_record *page =
			&memory->copy->pages.items[memory->last_page];
		u64 offset = address - page->address;

		if (offset <= sizeof(page->data) - sizeof(*value)) {
			memcpy(value, page->data + offset, sizeof(*value));
			return true;
		}
		memory->last_page = (memory->last_page + 1) % count;
	}
	return false;
}

static bool read_for_cfi(void *context, u64 address, u64 *value)
{
	__u64 word = 0;
	bool found = unwind_read(context, address, &word);

	*value = word;
	return found;
}

/* Turns the registers of a frame into its caller's. */
static enum stack_end step_registers(struct walk *walk, const struct unwind_cursor *cursor,
				     bool *is_signal_frame)
{
	const struct mapping *mapping = address_space_find(walk->space, cursor->pc);
	struct cfi_row row;
	u64 address;

	if (!mapping || !mapping_file_address(mapping, cursor->pc, &address) ||
	    !unwind_table_row(&mapping->binary->table, address, &row))
		return STACK_UNSUPPORTED_RULE;
	*is_signal_frame = row.is_signal_frame;
	register_set_put(&walk->registers, REGISTER_SP, cursor->sp);
	register_set_put(&walk->registers, REGISTER_BP, cursor->bp);
	register_set_put(&walk->registers, REGISTER_PC, cursor->pc);
	return cfi_step(&row, &walk->registers,
			(struct memory_reader){read_for_cfi, &walk->memory});
}

static enum stack_end step_richly(struct walk *walk, size_t frame)
{
	struct unwind_cursor *caller = &walk->cursors[frame + 1];
	enum stack_end end = STACK_END_UNKNOWN;
	bool is_signal_frame = false;

	for (; walk->registers_frame <= frame; walk->registers_frame++) {
		end = step_registers(walk, &walk->cursors[walk->registers_frame], &is_signal_frame);
		if (end)
			walk->registers.known = 0;
	}
	caller->pc = walk->registers.values[REGISTER_PC] - !is_signal_frame;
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

enum stack_end finish_stack(const struct address_space *space, const struct stack_copy *copy,
			    struct user_stack *stack)
{
	struct walk walk;

	walk.space = space;
	walk.memory = (struct unwind_memory){.copy = copy};
	walk.cursors[0] = copy->handover.cursor;
	walk.registers_frame = 0;
	walk.registers.known = stack->count ? 0 : (1ULL << REGISTER_COUNT) - 1;
	memcpy(walk.registers.values, copy->handover.registers, sizeof(walk.registers.values));

	for (size_t frame = 0; stack->count < MAX_USER_FRAMES; frame++) {
		struct unwind_cursor *cursor = &walk.cursors[frame];

		unwind_past_trampoline(cursor, &copy->handover.returns);

		const struct mapping *mapping = address_space_find(space, cursor->pc);

		if (!mapping) {
			/* The innermost address is certain. Any other may be no address at all. */
			if (!stack->count)
				stack->frames[stack->count++] = cursor->pc;
			return STACK_UNKNOWN_CODE;
		}

		u32 rule = rule_in(mapping, cursor->pc);

		stack->frames[stack->count++] = unwind_frame_address(cursor, rule);
		if (mapping->binary && binary_is_unread(mapping->binary))
			return STACK_FILE_NOT_READ;
		walk.cursors[frame + 1] = *cursor;

		enum stack_end end =
			rule_kind(rule) == RULE_RICH
				? step_richly(&walk, frame)
				: unwind_step(&walk.memory, &walk.cursors[frame + 1], rule);

		if (end)
			return end;
	}
	return STACK_TOO_DEEP;
}
