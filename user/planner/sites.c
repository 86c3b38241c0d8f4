#include "planner/sites.h"

#define MAX_SLIDE 32		  /* instructions */
#define MAX_STACK_CHECK 8	  /* the same */
#define MAX_SEARCHED_STEPS 131072 /* for all returns of a function together */
#define MAX_CONDITIONAL_EXITS 6	  /* each costs a hit, whichever way it goes */
#define WORD 8

static struct site site_on(const struct step *step, struct operand level, u8 condition)
{
	return (struct site){step->plain.address, level, step->traits.cost, condition};
}

static bool can_pass(const struct step *step, struct leeway leeway)
{
	return step->plain.flow <= FLOW_PADDING && step->traits.is_brief &&
	       step->plain.effect != EFFECT_LOSE_SP &&
	       !(step->traits.written & leeway.kept_registers) &&
	       (leeway.passes_faults || !step->traits.may_fault);
}

static i32 growth_of(const struct step *step)
{
	enum stack_effect effect = step->plain.effect;

	return effect == EFFECT_GROW || effect == EFFECT_PUSH_BP || effect == EFFECT_POP_BP
		       ? step->plain.amount
		       : 0;
}

static bool sets_sp_from_bp(const struct step *step)
{
	return step->plain.effect == EFFECT_LEAVE || step->plain.effect == EFFECT_SP_FROM_BP;
}

enum slide_rule { PASSES_JOINS = 1, KEEPS_SP = 2 };

/* The first cheap site from `step` on, or else the first that can be stepped. */
static struct site slide(const struct code_part *part, const struct step *step, i32 height,
			 struct leeway leeway, enum slide_rule rules)
{
	const struct step *end = step + min_u64(MAX_SLIDE, vec_last(&part->steps) + 1 - step);
	struct site best = {.cost = COST_REFUSED};
	bool has_passed_fault = false;

	for (const struct step *first = step; step < end; step++) {
		if (step > first && step->is_target && !(rules & PASSES_JOINS))
			break;

		struct site site = site_on(step, level_at_height(height), CONDITION_ALWAYS);
		/* A step after the entry would count as the call's time; one at the end not. */
		bool is_end = step->plain.flow == FLOW_RETURN && !has_passed_fault;

		if (site.cost == COST_EMULATED)
			return site;
		if (site.cost == COST_STEPPED && (!best.address || is_end))
			best = site;
		if (!can_pass(step, leeway) || sets_sp_from_bp(step) ||
		    (rules & KEEPS_SP && growth_of(step)) ||
		    __builtin_add_overflow(height, growth_of(step), &height))
			break;
		has_passed_fault |= step->traits.may_fault;
	}
	return best;
}

struct site find_site_from(const struct function_body *body, const struct step *step,
			   struct leeway leeway)
{
	const struct code_part *part = body->parts.items;

	while (step_at(part, step->plain.address) != step)
		part++;
	return slide(part, step, 0, leeway, 0);
}

struct site find_entry_for_return(const struct function_body *body, struct leeway leeway)
{
	return slide(body->parts.items, step_at(body->parts.items, body->entry), 0, leeway,
		     KEEPS_SP);
}

/* That code saves the arguments, calls morestack, and starts the function over. */
static bool grows_stack(const struct function_body *body, const struct step *branch)
{
	const struct code_part *part = body->parts.items;
	const struct step *step = step_at(part, branch->plain.target);

	while (step && step < vec_last(&part->steps) && step->plain.flow <= FLOW_CALL)
		step++;
	return step && step->plain.flow == FLOW_JUMP && step->plain.target == body->entry;
}

/* The last branch of the check for room on the stack, which runs again once that has grown. */
static const struct step *find_stack_check(const struct function_body *body)
{
	const struct code_part *part = body->parts.items;
	const struct step *step = part->steps.items, *check = NULL;

	for (; step < part->steps.items + min_u64(part->steps.count, MAX_STACK_CHECK); step++) {
		if (step->plain.flow == FLOW_BRANCH && grows_stack(body, step))
			check = step;
		else if (step->plain.flow > FLOW_PADDING || step->plain.effect)
			break;
	}
	return check;
}

struct site find_entry(const struct function_body *body, struct leeway leeway)
{
	const struct step *check =
		body->toolchain->has_split_stacks ? find_stack_check(body) : NULL;

	if (check)
		return site_on(check, level_at_height(0), check->traits.condition ^ 1);
	leeway.kept_registers |= KEEPS_RETURN_ADDRESS;
	return slide(body->parts.items, step_at(body->parts.items, body->entry), 0, leeway,
		     leeway.passes_joins ? PASSES_JOINS : 0);
}

/* The search, backwards from one return, for cheap sites on all the ways there. */
struct exit_search {
	const struct code_part *part;
	struct leeway leeway;
	bool restarts; /* a jump back to its entry follows stack growth, and is no loop */
	site_list *exits;
	size_t conditions_left, steps_left;
};

static bool is_in_loop(const struct exit_search *search, const struct step *branch)
{
	const struct code_part *part = search->part;
	auto_free bool *is_seen = xcalloc(part->steps.count, sizeof(bool));
	auto_vec VEC(const struct step *) pending = {0};
	bool comes_back = false;

	vec_push(&pending, branch);
	while (pending.count && !comes_back) {
		const struct step *step = pending.items[--pending.count];
		const struct step *next[] = {
			falls_through(step) && step < vec_last(&part->steps) ? step + 1 : NULL,
			is_direct_jump(step) ? step_at(part, step->plain.target) : NULL};

		for (size_t i = 0; i < ARRAY_SIZE(next); i++) {
			if (!next[i] || is_seen[next[i] - part->steps.items] ||
			    (search->restarts && next[i] == part->steps.items))
				continue;
			is_seen[next[i] - part->steps.items] = true;
			comes_back |= next[i] == branch;
			vec_push(&pending, next[i]);
		}
	}
	return comes_back;
}

static bool cover_edge(struct exit_search *search, const struct step *from, struct operand level,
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
	vec_push(search->exits, site_on(from, level, condition));
	return true;
}

/* From the level as it is after an instruction, to what it is before. */
static bool undo(const struct step *step, struct operand *level)
{
	i32 change = step->plain.effect == EFFECT_LEAVE ? WORD : step->plain.amount;

	if (level->base == REGISTER_BP)
		return !(step->traits.written & 1 << REGISTER_BP);
	if (!sets_sp_from_bp(step))
		return !__builtin_sub_overflow(level->offset, growth_of(step), &level->offset);
	level->base = REGISTER_BP;
	return !__builtin_add_overflow(level->offset, change, &level->offset);
}

static bool cover_jumps_to(struct exit_search *search, const struct step *step,
			   struct operand level)
{
	size_t before = search->exits->count;

	vec_for_each(jump, &search->part->steps)
		if (is_direct_jump(jump) && jump->plain.target == step->plain.address &&
		    !cover_edge(search, jump, level, true))
			return false;
	return search->exits->count > before;
}

static bool cover(struct exit_search *search, const struct step *step)
{
	struct operand level = level_at_height(0);

	for (size_t i = 0; i < MAX_SLIDE && step > search->part->steps.items; i++, step--) {
		const struct step *before = step - 1;

		if (step->is_target && !cover_jumps_to(search, step, level))
			return false;
		/* Only jumps lead past the padding that follows a jump. */
		while (before->plain.flow == FLOW_PADDING && !before->is_target &&
		       before > search->part->steps.items)
			before--;
		if (!falls_through(before))
			return step->is_target;
		before = step - 1;
		if (before->plain.flow == FLOW_BRANCH)
			return cover_edge(search, before, level, false);
		if (!can_pass(before, search->leeway) || !undo(before, &level))
			return false;
		if (before->traits.cost == COST_EMULATED)
			return cover_edge(search, before, level, false);
	}
	return false;
}

static bool is_jumped_to_from_afar(const struct function_body *body, const struct code_part *part,
				   u64 from, u64 to)
{
	vec_for_each(other, &body->parts) {
		for (size_t i = 0; other != part && i < other->steps.count; i++) {
			const struct step *jump = &other->steps.items[i];

			if (is_direct_jump(jump) && jump->plain.target >= from &&
			    jump->plain.target <= to)
				return true;
		}
	}
	return false;
}

/* All the ways to the return must be known, and none may begin after the sites. */
static bool find_cheap_exits(const struct function_body *body, struct exit_search *search,
			     const struct step *ret)
{
	const struct code_part *part = search->part;
	const struct step *earliest = ret - min_u64(MAX_SLIDE, ret - part->steps.items);
	size_t count = search->exits->count, conditions = search->conditions_left;
	bool is_entered_midway = body->entry > earliest->plain.address &&
				 part == body->parts.items && body->entry != part->range.start;

	if (!body->has_indirect_jump && !is_entered_midway &&
	    search->steps_left >= part->steps.count &&
	    !is_jumped_to_from_afar(body, part, earliest->plain.address, ret->plain.address)) {
		search->steps_left -= part->steps.count;
		if (cover(search, ret))
			return true;
	}
	search->exits->count = count;
	search->conditions_left = conditions;
	return false;
}

bool find_exits(const struct function_body *body, struct leeway leeway, site_list *exits)
{
	struct exit_search search = {NULL,
				     leeway,
				     body->toolchain->has_split_stacks,
				     exits,
				     MAX_CONDITIONAL_EXITS,
				     MAX_SEARCHED_STEPS};

	search.leeway.passes_faults &= leeway.is_untimed;
	vec_for_each(part, &body->parts) {
		search.part = part;
		vec_for_each(step, &part->steps) {
			if (step->plain.flow != FLOW_RETURN || !step->is_reached ||
			    (step->traits.cost != COST_EMULATED &&
			     find_cheap_exits(body, &search, step)))
				continue;
			if (step->traits.cost == COST_REFUSED)
				return false;
			vec_push(exits, site_on(step, level_at_height(0), CONDITION_ALWAYS));
		}
	}
	return true;
}

struct landing find_landing(const struct binary *binary, u64 return_address, struct leeway leeway)
{
	struct landing landing = {{.cost = COST_REFUSED}, return_address};
	auto_body struct function_body caller = {0};

	if (!function_body_init(&caller, binary, function_around(binary, return_address - 1).start))
		return landing;

	const struct code_part *part = caller.parts.items;
	const struct step *step = step_at(part, return_address);

	if (!step || step == part->steps.items || step[-1].plain.flow != FLOW_CALL)
		return landing;
	/* Whoever else comes by finds no call open at this level, so joins cost only time. */
	landing.site = slide(part, step, -WORD - LEVEL_FROM_SP, leeway, PASSES_JOINS);
	landing.is_exclusive = step[-1].traits.has_fixed_target && !caller.has_indirect_jump;
	for (; step <= vec_last(&part->steps) && step->plain.address <= landing.site.address;
	     step++)
		landing.is_exclusive &= !step->is_target;
	return landing;
}
