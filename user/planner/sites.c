#include "planner/sites.h"

#define MAX_SLIDE 32		  /* instructions */
#define MAX_STACK_CHECK 8	  /* the same */
#define MAX_SEARCHED_INSNS 131072 /* for all returns of a function together */
#define MAX_CONDITIONAL_EXITS 6	  /* each costs a hit, whichever way it goes */
#define WORD 8

static struct site site_on(const struct insn *insn, struct operand cfa, u8 condition)
{
	return (struct site){insn->plain.address, cfa, insn->traits.cost, condition};
}

static bool can_pass(const struct insn *insn, struct leeway leeway)
{
	return insn->plain.flow <= FLOW_PADDING && insn->traits.is_brief &&
	       insn->plain.effect != EFFECT_LOSE_SP &&
	       !(insn->traits.written & leeway.kept_registers) &&
	       (leeway.passes_faults || !insn->traits.may_fault);
}

static i32 growth_of(const struct insn *insn)
{
	enum stack_effect effect = insn->plain.effect;

	return effect == EFFECT_GROW || effect == EFFECT_PUSH_BP || effect == EFFECT_POP_BP
		       ? insn->plain.amount
		       : 0;
}

static bool sets_sp_from_bp(const struct insn *insn)
{
	return insn->plain.effect == EFFECT_LEAVE || insn->plain.effect == EFFECT_SP_FROM_BP;
}

enum slide_rule { PASSES_JOINS = 1, KEEPS_SP = 2 };

/* The first cheap site from `insn` on, or else the first that can be stepped. */
static struct site slide(const struct code_part *part, const struct insn *insn, i32 height,
			 struct leeway leeway, enum slide_rule rules)
{
	const struct insn *end = insn + min_u64(MAX_SLIDE, vec_last(&part->insns) + 1 - insn);
	struct site best = {.cost = COST_REFUSED};
	bool has_passed_fault = false;

	for (const struct insn *first = insn; insn < end; insn++) {
		if (insn > first && insn->is_target && !(rules & PASSES_JOINS))
			break;

		struct site site = site_on(insn, cfa_at_height(height), CONDITION_ALWAYS);
		/* A step after the entry would count as the call's time; one at the end not. */
		bool is_end = insn->plain.flow == FLOW_RETURN && !has_passed_fault;

		if (site.cost == COST_EMULATED)
			return site;
		if (site.cost == COST_STEPPED && (!best.address || is_end))
			best = site;
		if (!can_pass(insn, leeway) || sets_sp_from_bp(insn) ||
		    (rules & KEEPS_SP && growth_of(insn)) ||
		    __builtin_add_overflow(height, growth_of(insn), &height))
			break;
		has_passed_fault |= insn->traits.may_fault;
	}
	return best;
}

struct site find_site_from(const struct function_body *body, const struct insn *insn,
			   struct leeway leeway)
{
	const struct code_part *part = body->parts.items;

	while (insn_at(part, insn->plain.address) != insn)
		part++;
	return slide(part, insn, 0, leeway, 0);
}

struct site find_entry_for_return(const struct function_body *body, struct leeway leeway)
{
	return slide(body->parts.items, insn_at(body->parts.items, body->entry), 0, leeway,
		     KEEPS_SP);
}

/* That code saves the arguments, calls morestack, and starts the function over. */
static bool grows_stack(const struct function_body *body, const struct insn *branch)
{
	const struct code_part *part = body->parts.items;
	const struct insn *insn = insn_at(part, branch->plain.target);

	while (insn && insn < vec_last(&part->insns) && insn->plain.flow <= FLOW_CALL)
		insn++;
	return insn && insn->plain.flow == FLOW_JUMP && insn->plain.target == body->entry;
}

/* The last branch of the check for room on the stack, which runs again once that has grown. */
static const struct insn *find_stack_check(const struct function_body *body)
{
	const struct code_part *part = body->parts.items;
	const struct insn *insn = part->insns.items, *check = NULL;

	for (; insn < part->insns.items + min_u64(part->insns.count, MAX_STACK_CHECK); insn++) {
		if (insn->plain.flow == FLOW_BRANCH && grows_stack(body, insn))
			check = insn;
		else if (insn->plain.flow > FLOW_PADDING || insn->plain.effect)
			break;
	}
	return check;
}

struct site find_entry(const struct function_body *body, struct leeway leeway)
{
	const struct insn *check =
		body->toolchain->has_split_stacks ? find_stack_check(body) : NULL;

	if (check)
		return site_on(check, cfa_at_height(0), check->traits.condition ^ 1);
	leeway.kept_registers |= KEEPS_RETURN_ADDRESS;
	return slide(body->parts.items, insn_at(body->parts.items, body->entry), 0, leeway,
		     leeway.passes_joins ? PASSES_JOINS : 0);
}

/* The search, backwards from one return, for cheap sites on all the ways there. */
struct exit_search {
	struct leeway leeway;
	bool restarts; /* a jump back to its entry follows stack growth, and is no loop */
	site_list *exits;
	size_t conditions_left, insns_left;
	const struct code_part *part;
};

static bool is_in_loop(const struct exit_search *search, const struct insn *branch)
{
	const struct code_part *part = search->part;
	auto_free bool *is_seen = xcalloc(part->insns.count, sizeof(bool));
	auto_vec VEC(const struct insn *) pending = {0};

	vec_push(&pending, branch);
	while (pending.count) {
		const struct insn *insn = pending.items[--pending.count];
		const struct insn *next[] = {
			falls_through(insn) && insn < vec_last(&part->insns) ? insn + 1 : NULL,
			is_direct_jump(insn) ? insn_at(part, insn->plain.target) : NULL};

		for (size_t i = 0; i < ARRAY_SIZE(next); i++) {
			if (!next[i] || is_seen[next[i] - part->insns.items] ||
			    (search->restarts && next[i] == part->insns.items))
				continue;
			if (next[i] == branch)
				return true;
			is_seen[next[i] - part->insns.items] = true;
			vec_push(&pending, next[i]);
		}
	}
	return false;
}

static bool cover_edge(struct exit_search *search, const struct insn *from, struct operand cfa,
		       bool is_taken)
{
	u8 condition = from->traits.condition;

	if (from->traits.cost != COST_EMULATED)
		return false;
	if (from->plain.flow == FLOW_BRANCH) {
		if (condition == CONDITION_ALWAYS || !search->conditions_left ||
		    is_in_loop(search, from))
			return false;
		search->conditions_left--;
		condition ^= !is_taken;
	}
	vec_push(search->exits, site_on(from, cfa, condition));
	return true;
}

/* Turns the operand for the CFA after an instruction into that before it. */
static bool undo(const struct insn *insn, struct operand *cfa)
{
	i32 change = insn->plain.effect == EFFECT_LEAVE ? WORD : insn->plain.amount;

	if (cfa->base == REGISTER_BP)
		return !(insn->traits.written & 1 << REGISTER_BP);
	if (!sets_sp_from_bp(insn))
		return !__builtin_sub_overflow(cfa->offset, growth_of(insn), &cfa->offset);
	cfa->base = REGISTER_BP;
	return !__builtin_add_overflow(cfa->offset, change, &cfa->offset);
}

static bool cover_jumps_to(struct exit_search *search, const struct insn *insn, struct operand cfa)
{
	size_t before = search->exits->count;

	vec_for_each(jump, &search->part->insns)
		if (is_direct_jump(jump) && jump->plain.target == insn->plain.address &&
		    !cover_edge(search, jump, cfa, true))
			return false;
	return search->exits->count > before;
}

static bool cover(struct exit_search *search, const struct insn *insn)
{
	struct operand cfa = cfa_at_height(0);

	for (size_t i = 0; i < MAX_SLIDE && insn > search->part->insns.items; i++, insn--) {
		const struct insn *before = insn - 1;

		if (insn->is_target && !cover_jumps_to(search, insn, cfa))
			return false;
		/* Only jumps lead past the padding that follows a jump. */
		while (before->plain.flow == FLOW_PADDING && !before->is_target &&
		       before > search->part->insns.items)
			before--;
		if (!falls_through(before))
			return insn->is_target;
		before = insn - 1;
		if (before->plain.flow == FLOW_BRANCH)
			return cover_edge(search, before, cfa, false);
		if (!can_pass(before, search->leeway) || !undo(before, &cfa))
			return false;
		if (before->traits.cost == COST_EMULATED)
			return cover_edge(search, before, cfa, false);
	}
	return false;
}

static bool is_jumped_to_from_afar(const struct function_body *body, const struct code_part *part,
				   u64 from, u64 to)
{
	vec_for_each(other, &body->parts)
		if (other != part && vec_find(jump, &other->insns,
					      is_direct_jump(jump) && jump->plain.target >= from &&
						      jump->plain.target <= to))
			return true;
	return false;
}

/* All the ways to the return must be known, and none may begin after the sites. */
static bool find_cheap_exits(const struct function_body *body, struct exit_search *search,
			     const struct insn *ret)
{
	const struct code_part *part = search->part;
	const struct insn *earliest = ret - min_u64(MAX_SLIDE, ret - part->insns.items);
	size_t count = search->exits->count, conditions = search->conditions_left;
	bool is_entered_midway = body->entry > earliest->plain.address &&
				 part == body->parts.items && body->entry != part->range.start;

	if (!body->has_indirect_jump && !is_entered_midway &&
	    search->insns_left >= part->insns.count &&
	    !is_jumped_to_from_afar(body, part, earliest->plain.address, ret->plain.address)) {
		search->insns_left -= part->insns.count;
		if (cover(search, ret))
			return true;
	}
	search->exits->count = count;
	search->conditions_left = conditions;
	return false;
}

bool find_exits(const struct function_body *body, struct leeway leeway, site_list *exits)
{
	struct exit_search search = {leeway, body->toolchain->has_split_stacks, exits,
				     MAX_CONDITIONAL_EXITS, MAX_SEARCHED_INSNS};

	search.leeway.passes_faults &= leeway.is_untimed;
	vec_for_each(part, &body->parts) {
		search.part = part;
		vec_for_each(insn, &part->insns) {
			if (insn->plain.flow != FLOW_RETURN || !insn->is_reached ||
			    (insn->traits.cost != COST_EMULATED &&
			     find_cheap_exits(body, &search, insn)))
				continue;
			if (insn->traits.cost == COST_REFUSED)
				return false;
			vec_push(exits, site_on(insn, cfa_at_height(0), CONDITION_ALWAYS));
		}
	}
	return true;
}

struct return_site find_return_site(const struct binary *binary, u64 return_address,
				    struct leeway leeway)
{
	struct return_site return_site = {{.cost = COST_REFUSED}, return_address};
	auto_body struct function_body caller = {0};
	const struct insn *call = insn_ending_at(&caller, binary, return_address);
	const struct code_part *part = caller.parts.items;

	if (!call || call->plain.flow != FLOW_CALL || call == vec_last(&part->insns))
		return return_site;
	/* Other paths to the site find no call open at this CFA, so a join costs only time. */
	return_site.site = slide(part, call + 1, -WORD - PROBE_CFA_FROM_SP, leeway, PASSES_JOINS);
	return_site.is_exclusive = call->traits.has_fixed_target && !caller.has_indirect_jump;
	for (const struct insn *insn = call + 1;
	     insn <= vec_last(&part->insns) && insn->plain.address <= return_site.site.address;
	     insn++)
		return_site.is_exclusive &= !insn->is_target;
	return return_site;
}
