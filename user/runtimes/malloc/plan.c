#include "runtimes/malloc/plan.h"

#include "planner/function_names.h"

#define RESULT_FLAGS (SITE_TAKES_STACK | SITE_TAKES_LABELS)

static struct leeway keeping(struct allocator_arguments arguments)
{
	static const u32 bits[] = {0, 1U << ARGUMENT_1, 1U << ARGUMENT_2, 1U << ARGUMENT_3,
				   1U << ARGUMENT_4};

	return (struct leeway){bits[arguments.size] | bits[arguments.count] |
				       bits[arguments.block] | bits[arguments.result],
			       .passes_faults = true};
}

/* NULL if it cannot be decoded. */
static struct probe_target *add_function(struct plan *plan, const struct binary *binary, u64 entry,
					 struct function_body *body)
{
	auto_buffer struct buffer storage = {0};
	struct probe_target *target =
		plan_add_target(plan, binary, function_name_at(binary, entry, &storage), entry);

	if (function_body_init(body, binary, entry))
		return target;
	target->refusal = UNDECODABLE;
	return NULL;
}

static void add_exit(struct plan *plan, const struct binary *binary, struct probe_target *target,
		     struct site site, u8 result_place)
{
	struct probe_site *probe =
		&plan_add_site(plan, binary, target, PROBE_ALLOCATED, site)->probe;

	probe->flags = RESULT_FLAGS;
	allocator_arguments_of(probe)->block = result_place;
	target->exit_cost = max_u64(target->exit_cost, site.cost);
}

/* A call through the PLT is taken to stay within the allocator, if that has such a function. */
static void follow_tail_call(struct plan *plan, const struct binary *binary,
			     struct probe_target *target, const struct tail_call *call,
			     address_list *callees)
{
	const struct symbol *symbol = symbols_at(&binary->symbols, call->target);
	const char *import = import_at(binary, call->target), *whole = symbol ? symbol->name : "";
	auto_free char *name = must_exist(strndup(whole, strcspn(whole, "@")));
	u64 callee = import ? function_with_alias(binary, name) : call->target;

	/* These return their first argument. */
	if (strstr(name, "memset") || strstr(name, "memcpy") || strstr(name, "memmove"))
		add_exit(plan, binary, target, site_at_jump(&call->insn), 1);
	else if (callee ? !add_address(callees, callee, MAX_TAIL_CALLEES) : !strstr(name, "alloc"))
		target->refusal = "it can end in a function whose return cannot be seen";
}

static void add_own_exits(struct plan *plan, const struct binary *binary,
			  struct probe_target *target, bool stores_result)
{
	struct leeway leeway = {1U << RESULT_REGISTER, !stores_result, .is_untimed = true};
	address_list callees = {0};
	site_list sites = {0};

	vec_push(&callees, target->address);
	for (size_t i = 0; i < callees.count; i++) {
		auto_body struct function_body body = {0};

		if (!function_body_init(&body, binary, callees.items[i]) ||
		    !find_exits(&body, leeway, &sites))
			target->refusal = "one of its returns cannot be probed";
		vec_for_each(call, &body.tail_calls)
			follow_tail_call(plan, binary, target, call, &callees);
	}
	vec_for_each(site, &sites)
		add_exit(plan, binary, target, *site, 0);
	vec_deinit(&callees);
	vec_deinit(&sites);
}

static void add_return_probe(struct plan *plan, const struct binary *binary,
			     struct probe_target *target, u64 address)
{
	struct planned_site *site =
		plan_add_site(plan, binary, target, PROBE_ALLOCATED, return_probe_site(address));

	site->is_return = true;
	site->probe.flags = RESULT_FLAGS | SITE_IN_CALLER;
	target->ending = ENDS_BY_RETURN_PROBE;
}

void plan_allocating(struct plan *plan, const struct binary *binary, u64 entry,
		     struct allocator_arguments arguments, bool may_probe_return)
{
	auto_body struct function_body body = {0};
	struct probe_target *target = add_function(plan, binary, entry, &body);

	if (!target)
		return;

	struct site start = find_entry(&body, keeping(arguments));
	struct site for_return = find_entry_for_return(&body, keeping(arguments));

	if (may_probe_return && for_return.cost <= start.cost) {
		start = for_return;
		add_return_probe(plan, binary, target, start.address);
	} else {
		add_own_exits(plan, binary, target, arguments.result);
	}
	target->entry_cost = start.cost;
	*allocator_arguments_of(
		&plan_add_site(plan, binary, target, PROBE_ALLOCATING, start)->probe) = arguments;
}

void plan_allocator_entry(struct plan *plan, const struct binary *binary, u64 entry,
			  enum probe_role role)
{
	auto_body struct function_body body = {0};
	struct probe_target *target = add_function(plan, binary, entry, &body);

	if (!target)
		return;

	struct site start = find_entry(
		&body, keeping((struct allocator_arguments){.block = role == PROBE_FREE}));

	target->is_mark = true;
	target->entry_cost = start.cost;
	plan_add_site(plan, binary, target, role, start);
}
