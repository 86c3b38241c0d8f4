/*
 * A call's end is seen in the cheaper of two ways:
 *   - sites at the function's own returns, and at those of the functions that it tail-calls;
 *   - return sites, which are in its callers, after their calls. Only these see the end of a tail
 *     call to another file or through a pointer. Callers that the file does not show are learned
 *     as they call.
 *
 * It is never seen by a return probe. A signal can interrupt any function, and a handler that
 * throws or runs on another stack then meets the kernel's trampoline, which kills the program.
 */
#include "features/calls/plan.h"

#include "binary/inlining.h"
#include "features/calls/events.h"
#include "planner/callers.h"

#define MAX_OPTIONAL_RETURN_SITES 64
#define MAX_KNOWN_RETURN_SITES 1024 /* the others are learned */

/* Of .debug_info. The run waits for this, so a large one is searched in part, or not at all. */
#define MAX_SIZE_TO_SEARCH (64 * MIB)
#define MAX_SIZE_TO_UNPACK (16 * MIB) /* which is about as much */

struct planned_exit {
	struct site site;
	bool is_foreign;
};

struct traced_function {
	struct binary *binary;
	u32 counters;
	struct probe_target *target;
	bool has_task_stack; /* which moves, so its calls never end at return sites */
	struct site entry;
	VEC(struct planned_exit) exits;
	struct callers callers;
	VEC(struct return_site) return_sites;
};

static u32 register_bit(struct operand operand)
{
	return operand.kind == OPERAND_REGISTER ? 1U << operand.base : 0;
}

static struct leeway leeway_for(const value_list *values, u32 counters)
{
	struct leeway leeway = {.passes_faults = !(counters & KERNEL_COUNTERS)};

	vec_for_each(value, values)
		leeway.kept_registers |=
			register_bit(value->place) | register_bit(value->size_place);
	return leeway;
}

static struct operand seen_from(struct operand place, i32 height)
{
	if (place.kind == OPERAND_MEMORY &&
	    __builtin_add_overflow(place.offset, height, &place.offset))
		place.kind = OPERAND_NONE;
	return place;
}

static void add_args(struct plan *plan, const value_list *values, i32 height)
{
	vec_for_each(value, values)
		plan_add_arg(plan, (struct fetch_arg){seen_from(value->place, height),
						      seen_from(value->size_place, height),
						      value->type.kind == VALUE_STRING ? READ_STRING
						      : value->type.kind == VALUE_SIZED_STRING
							      ? READ_SIZED_TEXT
							      : READ_VALUE});
}

static bool add_returns(struct traced_function *function, const struct function_body *body)
{
	auto_vec site_list sites = {0};
	bool is_whole = find_exits(
		body, leeway_for(&function->target->signature.results, function->counters), &sites);

	vec_for_each(site, &sites)
		vec_push(&function->exits, {*site, body->entry != function->target->address});
	function->target->needs_return_sites |=
		body->has_indirect_tail_call && !body->toolchain->has_no_tail_calls;
	return is_whole;
}

static void note_tail_calls(struct traced_function *function, const struct function_body *body,
			    address_list *callees)
{
	vec_for_each(call, &body->tail_calls)
		if (import_at(function->binary, call->target) ||
		    !add_address(callees, call->target, MAX_TAIL_CALLEES))
			function->target->needs_return_sites = true;
}

static void find_all_exits(struct traced_function *function, const struct function_body *body)
{
	auto_vec address_list callees = {0};

	vec_push(&callees, body->entry);
	function->target->needs_return_sites |= !add_returns(function, body);
	note_tail_calls(function, body, &callees);
	for (size_t i = 1; i < callees.count; i++) {
		auto_body struct function_body callee = {0};

		if (function_body_init(&callee, function->binary, callees.items[i]) &&
		    add_returns(function, &callee))
			note_tail_calls(function, &callee, &callees);
		else
			function->target->needs_return_sites = true;
	}
}

static u8 worst_exit_cost(const struct traced_function *function)
{
	vec_for_each(exit, &function->exits)
		if (exit->site.cost == COST_STEPPED &&
		    exit->site.address != function->entry.address)
			return COST_STEPPED;
	if (vec_find(each, &function->return_sites, each->site.cost == COST_STEPPED) ||
	    (function->target->needs_return_sites && function->callers.has_others))
		return COST_STEPPED;
	return COST_EMULATED;
}

static void analyze_function(struct traced_function *function, const struct named_function *match)
{
	struct probe_target *target = function->target;
	auto_body struct function_body body = {0};

	target->refusal = match->refusal;
	if (!target->refusal && !function_body_init(&body, function->binary, match->address))
		target->refusal = UNDECODABLE;
	if (target->refusal)
		return;
	if (function->counters & COUNTER_STATEMENT)
		signature_init(&target->signature, binary_dwarf(function->binary), match->address,
			       body.toolchain, match->is_clone);

	struct leeway leeway = leeway_for(&target->signature.parameters, function->counters);

	function->has_task_stack = body.toolchain->has_task_stacks;
	function->entry = find_entry(&body, leeway);
	target->is_part = match->is_part;
	target->resolver = match->resolver;
	target->is_reentered =
		jumps_to_entry(&body) && function->entry.condition == CONDITION_ALWAYS;
	target->has_tail_calls = body.tail_calls.count || body.has_indirect_tail_call;
	find_all_exits(function, &body);
}

static bool could_use_return_sites(const struct traced_function *function)
{
	return !function->target->refusal && !function->has_task_stack &&
	       (function->target->needs_return_sites || worst_exit_cost(function) == COST_STEPPED);
}

/* Optional return sites are used only if all its callers are known, and no call costs more. */
static void choose_return_sites(struct traced_function *function)
{
	struct probe_target *target = function->target;
	const struct callers *callers = &function->callers;
	size_t count = callers->return_addresses.count;
	struct leeway leeway = leeway_for(&target->signature.results, function->counters);
	bool are_better = count && count <= MAX_OPTIONAL_RETURN_SITES && !callers->has_others;
	bool has_cheap_exit = vec_find(exit, &function->exits, exit->site.cost != COST_STEPPED);
	u8 worst_cost = has_cheap_exit ? COST_EMULATED : COST_STEPPED, best_cost = COST_STEPPED;

	for (size_t i = 0; i < min_u64(count, MAX_KNOWN_RETURN_SITES); i++) {
		if (!are_better && !target->needs_return_sites)
			break;

		struct return_site return_site = find_return_site(
			function->binary, callers->return_addresses.items[i], leeway);

		are_better &= return_site.site.cost <= worst_cost && return_site.is_exclusive;
		best_cost = min_u64(best_cost, return_site.site.cost);
		if (return_site.site.cost != COST_REFUSED)
			vec_push(&function->return_sites, return_site);
	}
	if (are_better && best_cost == COST_EMULATED) {
		target->needs_return_sites = true;
		function->exits.count = 0;
	} else if (!target->needs_return_sites) {
		function->return_sites.count = 0;
	}
	if (target->needs_return_sites)
		target->ending = ENDS_IN_CALLERS;
}

static void add_return_site(struct plan *plan, const struct binary *binary,
			    struct probe_target *callee, const struct return_site *return_site)
{
	struct planned_site *site =
		plan_add_site(plan, binary, callee, PROBE_RETURN_SITE, return_site->site);

	site->probe.flags = SITE_IN_CALLER;
	site->return_address = return_site->return_address;
	site->is_exclusive = return_site->is_exclusive;
	add_args(plan, &callee->signature.results, 0);
}

static void add_sites(struct plan *plan, const struct traced_function *function)
{
	struct probe_target *target = function->target;
	u32 flags = function->has_task_stack ? SITE_ON_TASK_STACK : 0;
	bool learns_callers = target->needs_return_sites && !function->has_task_stack;

	target->entry_cost = function->entry.cost;
	target->exit_cost = worst_exit_cost(function);
	plan_add_site(plan, function->binary, target, PROBE_ENTER, function->entry)->probe.flags =
		learns_callers ? SITE_NEEDS_RETURN_SITES : flags;
	add_args(plan, &target->signature.parameters,
		 function->entry.cfa.offset - PROBE_CFA_FROM_SP);
	vec_for_each(exit, &function->exits) {
		struct planned_site *site =
			plan_add_site(plan, function->binary, target, PROBE_EXIT, exit->site);

		site->is_foreign = exit->is_foreign;
		site->probe.flags = flags;
		add_args(plan, &target->signature.results, 0);
	}
	vec_for_each(return_site, &function->return_sites)
		add_return_site(plan, function->binary, target, return_site);
}

static void add_name(void *context, const char *name)
{
	interner_add(context, name, strlen(name));
}

static void mark_inlined_by_table(struct plan *plan, const struct binary *binary)
{
	SCOPED(interner) inlined = {0};

	binary->toolchain->visit_inlined(binary->functions, add_name, &inlined);
	vec_for_each(target, &plan->targets)
		(*target)->is_also_inlined = !(*target)->refusal &&
					     interner_find(&inlined, (*target)->name,
							   strlen((*target)->name)) != NOT_INTERNED;
}

static void mark_inlined_by_dwarf(struct plan *plan, struct binary *binary)
{
	const struct elf_section *section =
		elf_file_section(binary->debug ?: binary->elf, ".debug_info");

	if (!section || (section->header.sh_flags & SHF_COMPRESSED &&
			 section->header.sh_size > MAX_SIZE_TO_UNPACK))
		return;

	struct dwarf_info *dwarf = binary_dwarf(binary);
	SCOPED(inlining_search) search = {dwarf, section->header.sh_size <= MAX_SIZE_TO_SEARCH};

	vec_for_each(target, &plan->targets)
		if (dwarf && !(*target)->refusal)
			(*target)->is_also_inlined |= is_also_inlined(&search, (*target)->address);
}

void plan_calls(struct plan *plan, struct binary *binary, const match_list *matches, u32 counters)
{
	auto_free struct traced_function *functions = xcalloc(matches->count, sizeof(*functions));
	auto_map struct map callers = {0};

	for (size_t i = 0; i < matches->count; i++) {
		const struct named_function *match = &matches->items[i];

		functions[i] = (struct traced_function){binary, counters};
		functions[i].target = plan_add_target(plan, binary, match->name, match->address);
		analyze_function(&functions[i], match);
		if (could_use_return_sites(&functions[i]))
			map_put_pointer(&callers, match->address, &functions[i].callers);
	}
	if (callers.count)
		find_callers(binary, &callers);
	for (struct traced_function *function = functions; function < functions + matches->count;
	     function++) {
		if (map_get(&callers, function->target->address))
			choose_return_sites(function);
		if (!function->target->refusal)
			add_sites(plan, function);
		vec_deinit(&function->exits);
		vec_deinit(&function->return_sites);
		callers_deinit(&function->callers);
	}
	/* No probe sees the calls of a function where it is inlined. */
	if (plan->targets.count && binary->functions)
		mark_inlined_by_table(plan, binary);
	else if (plan->targets.count)
		mark_inlined_by_dwarf(plan, binary);
}

void plan_return_site(struct plan *plan, const struct binary *binary, u64 return_address,
		      struct probe_target *callee, u32 counters)
{
	struct return_site return_site = find_return_site(
		binary, return_address, leeway_for(&callee->signature.results, counters));

	if (return_site.site.cost != COST_REFUSED)
		add_return_site(plan, binary, callee, &return_site);
}
