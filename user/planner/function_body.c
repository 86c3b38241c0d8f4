#include "planner/function_body.h"

#include "base/text.h"

#define MAX_PART_SIZE MIB
#define MAX_PARTS 16
#define TABLE_LOOKBACK 4 /* instructions from the load of a switch's target to its jump */

struct address_range function_around(const struct binary *binary, u64 address)
{
	const struct symbol *symbol = symbols_covering(&binary->symbols, address);
	const struct address_range *known = vec_range_at(&binary->table.functions, address);

	if (symbol)
		return (struct address_range){symbol->address, symbol->address + symbol->size};
	return known ? *known : (struct address_range){0};
}

struct insn *insn_at(const struct code_part *part, u64 address)
{
	struct insn *insn = vec_floor(&part->insns, address);

	return insn && insn->plain.address == address ? insn : NULL;
}

bool add_address(address_list *list, u64 address, size_t limit)
{
	if (vec_contains(list, address))
		return true;
	if (list->count >= limit)
		return false;
	vec_push(list, address);
	return true;
}

u32 rule_at(const struct binary *binary, u64 address)
{
	return binary->is_loaded ? unwind_table_rule(&binary->table, address) : RULE_NONE;
}

const char *import_at(const struct binary *binary, u64 address)
{
	const struct symbol *symbol = symbols_at(&binary->symbols, address);

	return symbol && ends_with(symbol->name, "@plt") ? symbol->name : NULL;
}

static struct code_part *part_holding(const struct function_body *body, u64 address)
{
	return vec_find(part, &body->parts,
			address >= part->range.start && address < part->range.end);
}

static bool add_part(struct function_body *body, u64 address)
{
	struct address_range range = function_around(body->binary, address);
	auto_buffer struct buffer storage = {0};
	u64 size = range.end - range.start;

	if (!size || size > MAX_PART_SIZE || body->parts.count == MAX_PARTS)
		return false;
	vec_push(&body->parts, {range});

	struct code_part *part = vec_last(&body->parts);
	struct bytes code = elf_file_read(body->binary->elf, range.start, size, &storage);
	bool has_usdts = elf_file_section(body->binary->elf, ".probes");

	if (code.size != size)
		return false;
	while (code.size) {
		struct insn insn = {0};

		insn.plain = decode_with_traits(&code, part->range.end - code.size, &insn.traits);
		if (insn.traits.is_invalid)
			return false;
		/*
		 * The kernel refuses a USDT's probe where another is that has no semaphore. Nor may
		 * a probe move past it, or a marked span would seem to outlast its function.
		 */
		if (has_usdts && insn.plain.flow == FLOW_PADDING &&
		    insn.traits.cost == COST_EMULATED) {
			insn.traits.cost = COST_REFUSED;
			insn.traits.is_brief = false;
		}
		/* Constants that stand within a function follow all its code. */
		if (insn.traits.constants_at > insn.plain.address &&
		    insn.traits.constants_at < part->range.end) {
			code.size -= min_u64(code.size, part->range.end - insn.traits.constants_at);
			part->range.end = insn.traits.constants_at;
		}
		vec_push(&part->insns, insn);
	}
	return true;
}

/* Older C libraries jump over a lock prefix while there is only one thread. */
static struct insn *insn_jumped_to(const struct code_part *part, u64 address)
{
	struct insn *locked = insn_at(part, address - 1);

	return insn_at(part, address) ?: locked && locked->traits.is_locked ? locked : NULL;
}

/* With anything of its own on the stack, a function cannot be making a tail call. */
static bool has_own_frame(const struct function_body *body, const struct insn *insn)
{
	u32 rule = rule_at(body->binary, insn->plain.address);
	bool is_empty = rule_kind(rule) == RULE_SP && rule_offset(rule) == 8 + PROBE_CFA_FROM_SP;

	return rule_kind(rule) != RULE_NONE && !is_empty;
}

static bool follow_jump(struct function_body *body, struct insn jump, address_list *pending)
{
	u64 target = jump.plain.target;

	if (!part_holding(body, target)) {
		const struct symbol *symbol = symbols_covering(&body->binary->symbols, target);
		bool is_own_part =
			symbol ? !!strstr(symbol->name, ".cold") : has_own_frame(body, &jump);

		if (!is_own_part) {
			vec_push(&body->tail_calls, {target, jump});
			return true;
		}
		if (!add_part(body, target))
			return false;
	}

	struct insn *reached = insn_jumped_to(part_holding(body, target), target);

	if (!reached)
		return false;
	reached->is_target = true;
	vec_push(pending, reached->plain.address);
	return true;
}

/* A table of whole addresses may as well hold functions, but one of offsets is a switch's. */
static bool is_switch(const struct code_part *part, const struct insn *jump)
{
	for (size_t back = 2; back <= TABLE_LOOKBACK && jump >= part->insns.items + back; back++)
		if ((jump - back)->traits.loads_offset && !jump->traits.may_fault)
			return true;
	return false;
}

/* Follows the code from one address, and adds the others that it leads to. */
static bool follow(struct function_body *body, u64 address, address_list *pending)
{
	struct code_part *part = part_holding(body, address);
	struct insn *insn = insn_at(part, address), *last = vec_last(&part->insns);
	bool hides_paths = false;
	auto_vec VEC(struct insn) jumps = {0};
	bool is_sound = insn;

	for (; insn && insn <= last && !insn->is_reached; insn++) {
		insn->is_reached = true;
		if (is_direct_jump(insn))
			vec_push(&jumps, *insn);
		if (insn->plain.flow == FLOW_INDIRECT_JUMP) {
			insn->may_leave = !has_own_frame(body, insn) && !is_switch(part, insn);
			body->has_indirect_jump = true;
			body->has_indirect_tail_call |= insn->may_leave;
		}
		hides_paths |=
			insn->plain.flow == FLOW_CALL || insn->plain.flow == FLOW_INDIRECT_JUMP;
		if (!falls_through(insn))
			break;
	}
	/* No jump that we can see leads to a case of a switch, or to a handler of exceptions. */
	if (hides_paths && !part->is_all_reached) {
		part->is_all_reached = true;
		for (insn = part->insns.items; insn < last; insn++)
			if (!falls_through(insn))
				vec_push(pending, insn[1].plain.address);
	}
	/* This moves the parts. */
	vec_for_each(jump, &jumps)
		is_sound = is_sound && follow_jump(body, *jump, pending);
	return is_sound;
}

bool function_body_init(struct function_body *body, const struct binary *binary, u64 entry)
{
	static const struct toolchain plain_c;
	auto_vec address_list pending = {0};

	*body = (struct function_body){binary, entry,
				       binary_toolchain_at(binary, entry) ?: &plain_c};

	bool is_sound = binary->elf->is_native && add_part(body, entry);

	vec_push(&pending, entry);
	while (is_sound && pending.count)
		is_sound = follow(body, pending.items[--pending.count], &pending);
	return is_sound;
}

void function_body_deinit(struct function_body *body)
{
	vec_for_each(part, &body->parts)
		vec_deinit(&part->insns);
	vec_deinit(&body->parts);
	vec_deinit(&body->tail_calls);
}

const struct insn *insn_ending_at(struct function_body *body, const struct binary *binary, u64 end)
{
	if (!function_body_init(body, binary, function_around(binary, end - 1).start))
		return NULL;

	const struct insn *insn = vec_floor(&body->parts.items->insns, end - 1);

	return insn && insn->plain.address + insn->plain.size == end ? insn : NULL;
}

struct data_flow data_flow_of(const struct function_body *body, const struct insn *insn)
{
	auto_buffer struct buffer storage = {0};

	return decode_data_flow(
		elf_file_read(body->binary->elf, insn->plain.address, DATA_FLOW_REACH, &storage),
		insn->plain.address);
}
