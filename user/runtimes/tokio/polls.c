#include "runtimes/tokio/polls.h"

#include "base/text.h"
#include "binary/pointers.h"
#include "planner/hook_plan.h"

#define MAX_INSNS_TO_STATE 64
#define MAX_CASES 4096

/* Which arguments the registers hold. Unoptimized code passes them through the stack. */
struct origins {
	u8 of_registers[REGISTER_COUNT]; /* a register + 1, or 0 */
	struct map of_slots;
};

static u8 origin_of(const struct origins *origins, struct data_flow flow)
{
	if (!flow.is_copy || flow.has_index || flow.constant)
		return 0;
	if (flow.read_from.kind)
		return flow.read_from.base == REGISTER_SP || flow.read_from.base == REGISTER_BP
			       ? map_get(&origins->of_slots, (u32)flow.read_from.offset)
			       : 0;
	return __builtin_popcountll(flow.reads) == 1 && __builtin_ctzll(flow.reads) < REGISTER_COUNT
		       ? origins->of_registers[__builtin_ctzll(flow.reads)]
		       : 0;
}

static void follow_origins(struct origins *origins, const struct insn *insn, struct data_flow flow)
{
	u8 origin = origin_of(origins, flow);

	for (size_t i = 0; i < REGISTER_COUNT; i++)
		if (insn->traits.written >> i & 1)
			origins->of_registers[i] = i == REGISTER_SP ? 0 : origin;
	if (flow.stored_to.kind && origin)
		map_put(&origins->of_slots, (u32)flow.stored_to.offset, origin);
}

bool find_state_byte(const struct binary *binary, u64 entry, struct state_byte *found)
{
	auto_body struct function_body body = {0};
	struct origins origins = {{[ARGUMENT_1] = ARGUMENT_1 + 1, [ARGUMENT_2] = ARGUMENT_2 + 1}};
	size_t count = 0;

	*found = (struct state_byte){0};
	if (!function_body_init(&body, binary, entry))
		return false;
	vec_for_each(insn, &body.parts.items->insns) {
		struct data_flow flow = data_flow_of(&body, insn);
		u8 origin = flow.read_from.kind ? origins.of_registers[flow.read_from.base] : 0;
		/* A large frame is first touched page by page, in a loop. */
		bool is_loop =
			insn->plain.flow == FLOW_BRANCH && insn->plain.target < insn->plain.address;

		if (origin && flow.memory_size == 1)
			*found = (struct state_byte){entry, origin - 1, flow.read_from.offset};
		if (found->entry || ++count == MAX_INSNS_TO_STATE ||
		    (insn->plain.flow > FLOW_PADDING && !is_loop))
			break;
		follow_origins(&origins, insn, flow);
	}
	map_deinit(&origins.of_slots);
	return found->entry;
}

/* Counts the function's calls, and those of them whose callee's symbol has any of the words. */
static size_t count_calls(const struct binary *binary, u64 entry, const char *const *words,
			  size_t *others)
{
	SCOPED(pointers) pointers = pointers_of(binary->elf);
	auto_map struct map imports = {0};
	auto_body struct function_body body = {0};
	size_t count = 0;

	for_each_relocation(relocation, binary->elf)
		if (*relocation.symbol)
			map_put_pointer(&imports, relocation.place, relocation.symbol);
	*others = !function_body_init(&body, binary, entry) + body.tail_calls.count;
	for_each_insn(insn, &body) {
		if (insn->plain.flow != FLOW_CALL)
			continue;

		u64 slot = data_flow_of(&body, insn).loaded_from;
		const struct symbol *callee = symbols_at(
			&binary->symbols, slot ? pointer_at(&pointers, slot) : insn->plain.target);
		const char *name = map_get_pointer(&imports, slot) ?: callee ? callee->name : "";
		const char *const *word = words;

		while (*word && !strstr(name, *word))
			word++;
		++*(*word ? &count : others);
	}
	return count;
}

bool checks_resumption(const struct binary *binary, u64 entry)
{
	size_t others;

	return count_calls(binary, entry, (const char *const[]){"async_fn_resumed", NULL}, &others);
}

bool only_makes_future(const struct binary *binary, u64 entry)
{
	static const char *const words[] = {
		"memcpy",	    "memmove",	      "alloc", "drop_in_place",
		"panic_in_cleanup", "_Unwind_Resume", NULL};
	size_t others;

	count_calls(binary, entry, words, &others);
	return !others;
}

static bool is_within(const struct inlined_poll *poll, const struct insn *insn)
{
	return vec_find(range, &poll->ranges,
			insn->plain.address >= range->start && insn->plain.address < range->end);
}

/* Whether it is of the poll itself, and not of what is inlined into that. */
static bool is_own(const struct inlined_poll *poll, const struct insn *insn)
{
	Dwarf_Die copy = poll->copy, calls[MAX_INLINE_DEPTH];

	return is_within(poll, insn) && die_calls_at(&copy, insn->plain.address, calls) == 1;
}

static bool is_at_first_line(struct binary *binary, const struct inlined_poll *poll,
			     const struct insn *insn)
{
	struct source_frames found;

	return is_own(poll, insn) &&
	       dwarf_info_locate(binary_dwarf(binary), insn->plain.address, &found) &&
	       found.frames[0].line == poll->definition.line;
}

static bool stores_state(struct data_flow flow, enum future_state state)
{
	return flow.stored_to.kind && flow.memory_size == 1 && flow.is_copy && !flow.reads &&
	       flow.constant == state;
}

/*
 * The branch on the state has the function's first line, and the stores are at the same offset from
 * the caller's own future. One through another register is told by its address, as it runs.
 */
bool find_state_stores(struct binary *binary, const struct inlined_poll *poll,
		       state_store_list *stores)
{
	auto_body struct function_body body = {0};
	auto_vec VEC(i32) offsets = {0};
	bool has_return = false;

	if (!poll->ranges.count ||
	    !function_body_init(&body, binary,
				function_around(binary, poll->ranges.items->start).start))
		return false;
	for_each_insn(insn, &body) {
		struct data_flow flow =
			is_within(poll, insn) ? data_flow_of(&body, insn) : (struct data_flow){0};

		if (flow.read_from.kind && flow.memory_size == 1 &&
		    is_at_first_line(binary, poll, insn))
			vec_push(&offsets, flow.read_from.offset);
	}
	for_each_insn(insn, &body) {
		struct data_flow flow = data_flow_of(&body, insn);
		struct operand future =
			register_plus(flow.stored_to.base,
				      (i32)((u32)flow.stored_to.offset - poll->state_offset));
		bool is_state = vec_contains(&offsets, flow.stored_to.offset);
		bool returns = stores_state(flow, RETURNED) && is_own(poll, insn) &&
			       (is_state || flow.stored_to.base != REGISTER_SP);

		if (returns ||
		    (stores_state(flow, UNRESUMED) && is_state && !is_within(poll, insn)))
			vec_push(stores, {insn->plain.address, future, flow.constant, is_state});
		has_return |= returns;
	}
	return has_return;
}

/* A table has offsets from its own start. Its length is not known, so this may mark too many. */
static bool mark_cases(struct function_body *body, u64 table)
{
	size_t count = 0;

	for (; count < MAX_CASES; count++) {
		i32 offset = (i32)elf_file_uint(body->binary->elf, table + count * sizeof(i32),
						sizeof(i32));
		struct insn *insn = NULL;

		vec_for_each(part, &body->parts)
			insn = insn ?: insn_at(part, table + offset);
		if (!insn)
			break;
		insn->is_target = true;
	}
	return count;
}

void mark_resumptions(struct function_body *body)
{
	bool has_table = false;

	if (!body->has_indirect_jump)
		return;
	for_each_insn(insn, body)
		if (insn->plain.flow == FLOW_NEXT && insn->plain.target)
			has_table |= mark_cases(body, insn->plain.target);
	for_each_insn(insn, body)
		insn->is_target |= !has_table;
}
