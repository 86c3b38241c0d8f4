#include "base/text.h"
#include "binary/demangle.h"
#include "binary/idioms.h"
#include "features/calls/plan.h"

#define JMP_BUF_SP 48
#define POINTER_GUARD 0x30 /* in glibc's control block of a thread */
#define GUARD_ROTATION 17
#define ADDRESS_BITS 47

static const struct nonlocal_exit c_exits[] = {
	/* The frame that has caught, or has cleaned up, calls these. */
	{"__cxa_begin_catch,_Unwind_Resume,std::panicking::try::cleanup,"
	 "std::panicking::catch_unwind::cleanup",
	 PROBE_CATCH},
	{"longjmp,_longjmp,siglongjmp,__longjmp_chk",
	 PROBE_JUMP,
	 {OPERAND_MEMORY, ARGUMENT_1, JMP_BUF_SP}},
	{NULL},
};

static bool is_planned(const struct plan *plan, u64 address)
{
	return vec_find(site, &plan->sites,
			site->address == address && site->probe.role == PROBE_CATCH);
}

/* It is the jump that follows a change of stacks, here or in a function that this one calls. */
static void add_jump_end(struct plan *plan, const char *name, const struct function_body *body,
			 bool may_be_in_callee)
{
	const struct binary *binary = body->binary;
	bool has_switched = false;

	vec_for_each(insn, &body->parts.items->insns) {
		auto_body struct function_body callee = {0};

		has_switched |= insn->plain.effect == EFFECT_LOSE_SP;
		if (has_switched && insn->plain.flow == FLOW_INDIRECT_JUMP &&
		    !is_planned(plan, insn->plain.address))
			plan_add_site(plan, binary,
				      plan_add_target(plan, binary, name, body->entry), PROBE_CATCH,
				      site_at_jump(insn));
		if (may_be_in_callee && insn->plain.flow == FLOW_CALL && insn->plain.target &&
		    function_body_init(&callee, binary, insn->plain.target))
			add_jump_end(plan, name, &callee, false);
	}
}

static void add_exit(struct plan *plan, const struct binary *binary, const char *name, u64 address,
		     const struct nonlocal_exit *exit)
{
	struct leeway leeway = {exit->target.kind ? 1U << exit->target.base : 0, true};
	auto_body struct function_body body = {0};

	if (!address || !function_body_init(&body, binary, address))
		return;
	if (exit->role == PROBE_JUMP && machine.probes_longjmp_at_end) {
		add_jump_end(plan, name, &body, true);
		return;
	}

	struct site site = find_entry(&body, leeway);

	site.cfa.offset += exit->reach;
	plan_add_site(plan, binary, plan_add_target(plan, binary, name, address), exit->role, site)
		->probe.flags = body.toolchain->has_task_stacks ? SITE_ON_TASK_STACK : 0;
	if (exit->target.kind)
		plan_add_arg(plan, (struct fetch_arg){exit->target});
	if (exit->role == PROBE_JUMP)
		plan_add_arg(plan, (struct fetch_arg){{OPERAND_MEMORY, REGISTER_THREAD_POINTER,
						       POINTER_GUARD}});
}

static void add_if_listed(struct plan *plan, const struct binary *binary, const char *name,
			  u64 address, const struct nonlocal_exit *exits)
{
	for_each_exit(exit, exits)
		if (is_listed(exit->names, name))
			add_exit(plan, binary, name, address, exit);
}

void plan_nonlocal_exits(struct plan *plan, struct binary *binary)
{
	auto_buffer struct buffer storage = {0};

	if (binary->functions) {
		binary_load(binary);
		if (!binary->functions)
			return;
		for_each_exit(exit, binary->toolchain->exits)
			add_exit(plan, binary, exit->names,
				 binary->toolchain->find(binary->functions, exit->names).start,
				 exit);
	}
	/* The function in which longjmp ends has no symbol, so only the unwind table shows it. */
	if (machine.probes_longjmp_at_end && function_with_alias(binary, "siglongjmp"))
		binary_load(binary);
	vec_for_each(symbol, &binary->symbols.sorted) {
		const char *raw = symbol->name;
		bool is_mangled = starts_with(raw, "_Z") || starts_with(raw, "_R");

		if ((is_mangled && !strstr(raw, "panicking")) || strstr(raw, ".cold"))
			continue;

		const char *name = demangle(raw, &storage);

		add_if_listed(plan, binary, name, symbol->address, c_exits);
		for_each_toolchain(toolchain)
			if (!toolchain->open_table)
				add_if_listed(plan, binary, name, symbol->address,
					      toolchain->exits);
	}
}

/* glibc scrambles the pointer, and musl does not. Only the right interpretation is an address. */
u64 jump_target_cfa(u64 saved_sp, u64 pointer_guard)
{
	u64 unscrambled =
		(saved_sp >> GUARD_ROTATION | saved_sp << (64 - GUARD_ROTATION)) ^ pointer_guard;

	return (unscrambled >> ADDRESS_BITS ? saved_sp : unscrambled) - sizeof(u64);
}
