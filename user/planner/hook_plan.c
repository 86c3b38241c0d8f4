#include "planner/hook_plan.h"

bool load_for_hooks(struct hook_planning *planning)
{
	binary_load(planning->binary);
	return planning->binary->elf && planning->binary->is_loaded;
}

static struct leeway leeway_for(const struct hook *hook)
{
	struct leeway leeway = {.passes_faults = true, .passes_joins = hook->may_repeat};

	for (const struct fetch_arg *arg = hook->args; arg < hook->args + MAX_SITE_ARGS; arg++)
		if (arg->value.kind >= OPERAND_REGISTER && arg->value.base < REGISTER_PC)
			leeway.kept_registers |= 1U << arg->value.base;
	leeway.kept_registers |= hook->selector.kind ? 1U << hook->selector.base : 0;
	return leeway;
}

static struct probe_target *add_mark(struct hook_planning *planning, u64 code, u64 key)
{
	auto_free char *name = function_name_at(planning->binary, code);
	struct probe_target *target = plan_add_target(planning->plan, planning->binary, name, key);

	target->is_mark = true;
	return target;
}

static void add_site(struct hook_planning *planning, struct probe_target *target,
		     enum probe_role role, struct site site, const struct hook *hook)
{
	if (hook->selector.kind)
		site.cfa = hook->selector;

	struct planned_site *planned =
		plan_add_site(planning->plan, planning->binary, target, role, site);

	planned->owner = planning->owner;
	planned->hook = hook->number;
	planned->is_optional = hook->is_optional;
	planned->probe.flags = hook->flags;
	planned->probe.ignored_when = hook->ignored_when;
	planned->probe.unlabelled_when = hook->unlabelled_when;
	target->entry_cost = max_u64(target->entry_cost,
				     site.cost == COST_STEPPED ? COST_STEPPED : COST_EMULATED);
	for (size_t i = 0; i < MAX_SITE_ARGS && hook->args[i].value.kind; i++)
		plan_add_arg(planning->plan, hook->args[i]);
}

void plan_entry_hook(struct hook_planning *planning, u64 entry, const struct hook *hook)
{
	if (!entry || !load_for_hooks(planning))
		return;

	struct probe_target *target = add_mark(planning, entry, entry);
	auto_body struct function_body body = {0};

	if (function_body_init(&body, planning->binary, entry))
		add_site(planning, target, PROBE_HOOK, find_entry(&body, leeway_for(hook)), hook);
	else
		target->refusal = UNDECODABLE;
}

void plan_hook_at(struct hook_planning *planning, const struct function_body *body,
		  const struct insn *insn, u64 key, const struct hook *hook)
{
	add_site(planning, add_mark(planning, body->entry, key), PROBE_HOOK,
		 find_site_from(body, insn, leeway_for(hook)), hook);
}

bool plan_call_site_hooks(struct hook_planning *planning, u64 caller, u64 callee, bool is_after,
			  const struct hook *hook)
{
	auto_body struct function_body body = {0};
	size_t before = planning->plan->targets.count;

	if (caller && callee && function_body_init(&body, planning->binary, caller))
		for_each_insn(insn, &body)
			if (insn->plain.flow == FLOW_CALL && insn->plain.target == callee &&
			    insn < vec_last(&body.parts.items->insns))
				plan_hook_at(planning, &body, insn + is_after, caller, hook);
	return planning->plan->targets.count > before;
}

static void add_returns(struct hook_planning *planning, struct probe_target *target,
			const struct function_body *body, enum probe_role role,
			const struct hook *hook)
{
	auto_vec site_list sites = {0};

	if (!find_exits(body, leeway_for(hook), &sites))
		target->refusal = "one of its returns cannot be probed";
	vec_for_each(site, &sites)
		add_site(planning, target, role, *site, hook);
}

void plan_return_hook(struct hook_planning *planning, u64 entry, const struct hook *hook)
{
	auto_body struct function_body body = {0};

	if (function_body_init(&body, planning->binary, entry))
		add_returns(planning, add_mark(planning, entry, entry), &body, PROBE_HOOK, hook);
}

/* The kernel would put a breakpoint, and raise a counter, wherever a note said. */
static bool is_sound(const struct elf_file *file, const struct usdt *usdt, u64 *semaphore_offset)
{
	const struct elf_segment *code = elf_file_segment_at(file, usdt->address);
	const struct elf_segment *data = elf_file_segment_at(file, usdt->semaphore);

	return code && code->is_code && data && data->is_writable &&
	       elf_file_uint(file, usdt->address, machine.mark.size) == machine.mark.value &&
	       usdt->semaphore % sizeof(u16) == 0 &&
	       elf_file_offset_of(file, usdt->semaphore, semaphore_offset);
}

struct planned_site *plan_usdt(struct plan *plan, const struct binary *binary,
			       const struct usdt *usdt, const char *arguments, enum probe_role role)
{
	struct probe_target *target = plan_add_target(plan, binary, usdt->name, usdt->address);
	bool has_variable = *arguments == 'V';
	struct operand cfa = has_variable ? usdt->arguments[0] : register_plus(REGISTER_SP, 0);
	struct site site = {usdt->address, cfa, COST_EMULATED, CONDITION_ALWAYS};
	u64 semaphore_offset;

	target->is_mark = true;
	if (usdt->argument_count != strlen(arguments) || cfa.kind != OPERAND_REGISTER ||
	    !is_sound(binary->elf, usdt, &semaphore_offset)) {
		target->refusal =
			"its note is damaged, or was made by another version of profbpf.h";
		return NULL;
	}

	struct planned_site *planned = plan_add_site(plan, binary, target, role, site);

	planned->semaphore_offset = semaphore_offset;
	for (size_t i = has_variable; i < usdt->argument_count; i++)
		plan_add_arg(plan,
			     (struct fetch_arg){usdt->arguments[i],
						.form = arguments[i] == 'T'   ? READ_STRING
							: arguments[i] == 'F' ? READ_STRING_ONCE
									      : READ_VALUE});
	return planned;
}

u32 plan_usdt_hooks(struct hook_planning *planning, const struct usdt_hook *hooks, int first,
		    int end)
{
	u32 found = 0;

	for_each_usdt(usdt, planning->binary->elf, MARK_PROVIDER) {
		for (int number = first; number < end; number++) {
			if (strcmp(usdt.name, hooks[number].name) != 0)
				continue;

			struct planned_site *site =
				plan_usdt(planning->plan, planning->binary, &usdt,
					  hooks[number].arguments, PROBE_HOOK);

			found |= 1U << number;
			if (!site)
				continue;
			site->owner = planning->owner;
			site->hook = number;
			site->probe.flags = hooks[number].flags;
		}
	}
	return found;
}

static bool can_follow(const struct binary *binary, u64 target, address_list *callees)
{
	auto_body struct function_body body = {0};

	return !import_at(binary, target) && function_body_init(&body, binary, target) &&
	       add_address(callees, target, MAX_TAIL_CALLEES);
}

static void add_ends(struct hook_planning *planning, struct probe_target *target,
		     const struct function_body *body, const struct span_hooks *hooks,
		     address_list *callees)
{
	add_returns(planning, target, body, PROBE_SPAN_END, &hooks->end);
	if (body->toolchain->has_no_tail_calls)
		return;
	vec_for_each(call, &body->tail_calls)
		if (!hooks->follows_tail_calls ||
		    !can_follow(planning->binary, call->target, callees))
			add_site(planning, target, PROBE_SPAN_END, site_at_jump(&call->insn),
				 &hooks->end);
	/* With an index, it is rather a switch. */
	for_each_insn(insn, body)
		if (insn->may_leave && !data_flow_of(body, insn).has_index)
			add_site(planning, target, PROBE_SPAN_END, site_at_jump(insn), &hooks->end);
}

static struct site within_frame(const struct binary *binary, struct site site)
{
	u32 rule = rule_at(binary, site.address);

	site.cfa = register_plus(rule_kind(rule) == RULE_SP ? REGISTER_SP : REGISTER_BP,
				 (i32)(rule_offset(rule) - sizeof(u64)));
	if (rule_kind(rule) != RULE_SP && rule_kind(rule) != RULE_BP)
		site.cost = COST_REFUSED;
	return site;
}

void plan_span(struct hook_planning *planning, const struct function_body *body,
	       const struct insn *insn, u64 key, const struct span_hooks *hooks)
{
	struct probe_target *target = add_mark(planning, body->entry, key);
	struct leeway leeway = leeway_for(&hooks->begin);
	auto_vec address_list callees = {0};

	add_site(planning, target, PROBE_SPAN_BEGIN,
		 insn ? within_frame(planning->binary, find_site_from(body, insn, leeway))
		      : find_entry(body, leeway),
		 &hooks->begin);
	vec_push(&callees, body->entry);
	add_ends(planning, target, body, hooks, &callees);
	for (size_t i = 1; i < callees.count; i++) {
		auto_body struct function_body callee = {0};

		function_body_init(&callee, planning->binary, callees.items[i]);
		add_ends(planning, target, &callee, hooks, &callees);
	}
}

bool plan_call_span(struct hook_planning *planning, u64 entry, const struct span_hooks *hooks)
{
	auto_body struct function_body body = {0};

	if (!entry || !load_for_hooks(planning) ||
	    !function_body_init(&body, planning->binary, entry))
		return false;
	plan_span(planning, &body, NULL, entry, hooks);
	return true;
}

void plan_triggers(struct plan *plan, const struct binary *binary, const match_list *matches,
		   enum site_flag flag)
{
	vec_for_each(match, matches) {
		struct probe_target *target =
			plan_add_target(plan, binary, match->name, match->address);
		auto_body struct function_body body = {0};

		target->refusal = match->refusal;
		if (!target->refusal && !function_body_init(&body, binary, match->address))
			target->refusal = UNDECODABLE;
		if (target->refusal)
			continue;

		struct site entry = find_entry(&body, (struct leeway){.passes_faults = true});

		target->is_mark = true;
		target->entry_cost = entry.cost;
		plan_add_site(plan, binary, target, PROBE_TRIGGER, entry)->probe.flags = flag;
	}
}

const char *callee_of(const struct function_body *body, const struct insn *insn)
{
	bool is_call = insn->plain.flow == FLOW_CALL || insn->plain.flow == FLOW_JUMP;
	const struct symbol *symbol =
		is_call ? symbols_at(&body->binary->symbols, insn->plain.target) : NULL;

	return symbol ? symbol->name : NULL;
}

bool elf_file_has_text(const struct elf_file *file, const char *text)
{
	auto_vec address_list places = {0};

	find_bytes(file, bytes_of(text, strlen(text)), &places);
	return places.count;
}
