/*
 * The future that is given to tokio's block_on is no task, and its poll is mostly inlined into the
 * loop that drives it. But tokio fills the thread's budget just before each poll. The run lasts
 * until that loop parks or turns to the tasks, and the future has finished once the loop is left.
 */
#include "base/text.h"
#include "planner/function_names.h"
#include "runtimes/tokio/block_on_code.h"
#include "runtimes/tokio/pauses.h"

#define MAX_WRAPPERS 3
#define MAX_NESTING 1024

enum { HOOK_ENTERS, HOOK_POLLS, HOOK_PAUSES, HOOK_LEAVES, HOOK_UNWINDS };

struct search {
	struct hook_planning *planning;
	struct pointers pointers;
	struct map roles, left_out; /* by function */
	bool is_used, has_polls, has_loops, misses_polls;
	bool polls_in_scheduler; /* so no return separates a poll from what follows it */
};

/* Link-time optimization can inline all of block_on but the end into the program's function. */
static void add_callers_of_ends(struct search *search)
{
	const struct binary *binary = search->planning->binary;
	SCOPED(callers) callers = {0};
	auto_map struct map ends = {0};

	map_for_each(slot, &search->roles)
		if (slot->value == LEAVES_RUNTIME)
			map_put_pointer(&ends, slot->key, &callers);
	if (ends.count)
		find_callers(binary, &ends);
	vec_for_each(address, &callers.return_addresses) {
		u64 caller = function_around(binary, *address - 1).start;

		if (caller && !map_get(&search->roles, caller))
			map_put(&search->roles, caller, DRIVES);
	}
}

/* What it blocks on is none of the program's. */
static void leave_out_callees(struct search *search, u64 function, int depth)
{
	auto_body struct function_body body = {0};

	if (!depth || !function_body_init(&body, search->planning->binary, function))
		return;
	for_each_insn(insn, &body) {
		u64 callee = function_used_by(&search->pointers, &body, insn);

		if (map_get(&search->roles, callee) == DRIVES &&
		    !map_get(&search->left_out, callee)) {
			map_put(&search->left_out, callee, true);
			leave_out_callees(search, callee, depth - 1);
		}
	}
}

static void plan_function(struct search *search, u64 entry, bool holds_loop)
{
	struct hook_planning *planning = search->planning;
	auto_body struct function_body body = {0};
	auto_vec VEC(const struct insn *) polls = {0}, task_polls = {0};
	bool is_scheduler = false, parks = false;

	if (holds_loop)
		plan_entry_hook(planning, entry, &(struct hook){HOOK_ENTERS});
	if (!function_body_init(&body, planning->binary, entry))
		return;
	vec_for_each(part, &body.parts) {
		vec_for_each(insn, &part->insns) {
			enum role used = role_used_by(&search->pointers, &body, insn);

			is_scheduler |= used == RUNS_TASK || used == PARKS_SCHEDULER;
			parks |= used == PARKS_THREAD || used == PARKS_SCHEDULER;
			if (!fills_budget(&search->pointers, &body, insn, vec_last(&part->insns)))
				continue;
			if (is_for_task(&search->pointers, &body, insn, vec_last(&part->insns)))
				vec_push(&task_polls, insn);
			else
				vec_push(&polls, insn);
		}
	}
	search->has_loops |= parks;
	if (!polls.count) {
		auto_free char *name = rust_path_at(planning->binary, entry);

		/* Whatever has been inlined, this one has a poll. */
		search->misses_polls |= ends_with(name, "::CachedParkThread::block_on");
		return;
	}
	search->has_polls = true;
	search->polls_in_scheduler |= is_scheduler;
	vec_for_each(insn, &polls) {
		add_blocked_on_location(planning->plan, planning->binary, (*insn)->plain.address);
		plan_hook_at(planning, &body, *insn, (*insn)->plain.address,
			     &(struct hook){HOOK_POLLS, SITE_BEGINS_RUN});
	}
	vec_for_each(insn, &task_polls)
		plan_hook_at(planning, &body, *insn, entry,
			     &(struct hook){HOOK_PAUSES, SITE_TAKES_LABELS});
	plan_return_hook(planning, entry,
			 holds_loop || parks
				 ? &(struct hook){HOOK_LEAVES, SITE_TAKES_LABELS}
				 : &(struct hook){HOOK_PAUSES, SITE_TAKES_LABELS | SITE_ENDS_RUN});
}

static void plan_ends(struct search *search)
{
	static const struct hook hooks[ROLES] = {
		[PARKS_THREAD] = {HOOK_PAUSES, SITE_TAKES_LABELS},
		[PARKS_SCHEDULER] = {HOOK_PAUSES, SITE_TAKES_LABELS | SITE_ENDS_RUN},
		[RUNS_TASK] = {HOOK_PAUSES, SITE_TAKES_LABELS},
		[LEAVES_RUNTIME] = {HOOK_LEAVES, SITE_TAKES_LABELS},
		[UNWINDS] = {HOOK_UNWINDS},
	};

	map_for_each(slot, &search->roles) {
		/* These are hit often, and so are probed only where they are needed. */
		bool is_of_scheduler = slot->value == RUNS_TASK || slot->value == PARKS_SCHEDULER;

		if (hooks[slot->value].number && (!is_of_scheduler || search->polls_in_scheduler))
			plan_entry_hook(search->planning, slot->key, &hooks[slot->value]);
	}
}

/* Returns whether there is anything to plan. */
static bool find_roles(struct search *search)
{
	struct binary *binary = search->planning->binary;

	vec_for_each(symbol, &binary->symbols.sorted) {
		enum role role = role_of(binary, symbol);

		if (role)
			map_put(&search->roles, symbol->address, role);
		search->is_used |= role == DRIVES || role == LEAVES_RUNTIME;
	}
	if (!search->is_used || !load_for_hooks(search->planning))
		return false;
	search->pointers = pointers_of(binary->elf);
	add_callers_of_ends(search);
	map_for_each(slot, &search->roles)
		if (slot->value == SHUTS_DOWN)
			leave_out_callees(search, slot->key, MAX_WRAPPERS);
	return true;
}

static void search_deinit(struct search *search)
{
	pointers_deinit(&search->pointers);
	map_deinit(&search->roles);
	map_deinit(&search->left_out);
}

static bool may_hold_loop(const struct search *search, const struct map_slot *role)
{
	return (role->value == DRIVES || role->value == MAY_POLL) &&
	       !map_get(&search->left_out, role->key);
}

static void add_parks_in(struct search *search, u64 function, struct future_layouts *layouts,
			 park_list *parks)
{
	struct binary *binary = search->planning->binary;
	auto_body struct function_body body = {0};

	if (!function_body_init(&body, binary, function))
		return;
	for_each_insn(insn, &body) {
		if (insn->plain.flow != FLOW_CALL ||
		    map_get(&search->roles, callee_at(&search->pointers, &body, insn)) !=
			    PARKS_THREAD)
			continue;

		u64 end = insn->plain.address + insn->plain.size;
		struct pinned_future future =
			find_driven_future(layouts, binary, &search->pointers, end, true);

		if (future.step && future.base)
			vec_push(parks, {end, future});
	}
}

void find_parks(struct hook_planning *planning, struct future_layouts *layouts, park_list *parks)
{
	SCOPED(search) search = {planning};

	if (!binary_dwarf(planning->binary) || !find_roles(&search))
		return;
	map_for_each(slot, &search.roles)
		if (may_hold_loop(&search, slot))
			add_parks_in(&search, slot->key, layouts, parks);
}

void plan_park(const struct hook_planning *planning, const struct park *park, i32 table)
{
	struct hook_planning own = {planning->plan, planning->binary, &block_on_coroutines};
	struct hook hook = {HOOK_PAUSES, SITE_TAKES_LABELS};
	auto_body struct function_body body = {0};
	const struct insn *call = insn_ending_at(&body, own.binary, park->return_address);
	u32 rule = rule_at(own.binary, park->return_address - 1);
	bool is_from_cfa = park->future.base == BASE_CFA;
	bool is_from_bp = is_from_cfa ? rule_kind(rule) == RULE_BP : park->future.base == BASE_BP;

	if (!call || (rule_kind(rule) != RULE_SP && rule_kind(rule) != RULE_BP))
		return;
	add_chain_args(&hook,
		       (struct operand){
			       park->future.is_pointer ? OPERAND_MEMORY : OPERAND_REGISTER,
			       is_from_bp ? REGISTER_BP : REGISTER_SP,
			       (i32)(park->future.offset + (is_from_cfa ? rule_offset(rule) : 0))},
		       table);
	plan_hook_at(&own, &body, call, body.entry, &hook);
}

static bool plan_block_on(struct hook_planning *planning)
{
	SCOPED(search) search = {planning};

	if (find_roles(&search)) {
		map_for_each(slot, &search.roles)
			if (may_hold_loop(&search, slot))
				plan_function(&search, slot->key, slot->value == DRIVES);
		if (search.has_polls)
			plan_ends(&search);
		if (search.misses_polls || (search.has_loops && !search.has_polls))
			note_unseen(planning, "some futures that it gives to tokio's block_on are "
					      "not followed, as their polls were not found; "
					      "spawn them as tasks");
	}
	return search.is_used;
}

/* Each is known by the CFA of its poll, so those that are nested in it have lower ones. */
static void end_up_to(struct hooked_process *process, const struct probe_hit *hit, u64 cfa)
{
	struct tokio_thread *thread = tokio_thread_of(process, hit);

	while (thread->blocked_on.count && *vec_last(&thread->blocked_on) <= cfa) {
		bool is_unwound = thread->blocked_on.count <= thread->unwound_count;

		emit_change(process, hit, is_unwound ? TRANSITION_FAILED : TRANSITION_COMPLETED,
			    blocked_on_id(hit->at.tid, --thread->blocked_on.count));
		thread->unwound_count = min_u64(thread->unwound_count, thread->blocked_on.count);
	}
}

static void begin_poll(struct hooked_process *process, const struct probe_hit *hit)
{
	struct tokio_thread *thread = tokio_thread_of(process, hit);

	end_up_to(process, hit, hit->at.cfa - 1);

	bool is_new = !thread->blocked_on.count || *vec_last(&thread->blocked_on) != hit->at.cfa;

	if (is_new && thread->blocked_on.count == MAX_NESTING)
		return;
	if (is_new)
		vec_push(&thread->blocked_on, hit->at.cfa);

	struct transition change = {
		TRANSITION_CREATED, .id = blocked_on_id(hit->at.tid, thread->blocked_on.count - 1),
		.location = planned_location(process, hit, hit->site->target->address)};

	/* Else it is older than the attach. */
	if (is_new && thread->has_called_block_on)
		emit_transition(process, hit, change);
	thread->has_called_block_on = false;
	change.kind = TRANSITION_RUNNING;
	emit_transition(process, hit, change);
}

static void decode_block_on(struct hooked_process *process, const struct probe_hit *hit)
{
	struct tokio_thread *thread = tokio_thread_of(process, hit);
	u64 id;

	if (hit->site->hook == HOOK_ENTERS)
		thread->has_called_block_on = true;
	else if (hit->site->hook == HOOK_POLLS)
		begin_poll(process, hit);
	else if (hit->site->hook == HOOK_UNWINDS)
		thread->unwound_count = thread->blocked_on.count;
	else if (hit->site->hook == HOOK_LEAVES)
		end_up_to(process, hit, hit->at.cfa + sizeof(u64));
	else if (find_running(process, hit, &id))
		emit_pause(process, hit, (struct transition){TRANSITION_PAUSED, .id = id});
}

static void deinit_thread(void *thread)
{
	vec_deinit(&((struct tokio_thread *)thread)->blocked_on);
}

struct tokio_thread *tokio_thread_of(struct hooked_process *process, const struct probe_hit *hit)
{
	static const struct state_type type = {sizeof(struct tokio_thread), deinit_thread};

	return state_of(&hooked_thread_of(process, hit)->states, &type);
}

const struct coroutine_hooks block_on_coroutines = {
	.name = "tokio.block_on",
	.plan = plan_block_on,
	.decode = decode_block_on,
	.reads_machine_code = true,
};
