/*
 * The future that is given to tokio's block_on is no task, and its poll is mostly inlined into the
 * loop that drives it. But tokio fills the thread's budget just before each poll. The run lasts
 * until that loop parks or turns to the tasks, and the future has finished once the loop is left.
 */
#include "base/text.h"
#include "planner/function_names.h"
#include "runtimes/tokio/tasks.h"

#define BUDGET 128
#define FULL_BUDGET (BUDGET << 8 | 1) /* as an Option<u8> */
#define MAX_INSNS_TO_CALL 4
#define MAX_INSNS_TO_TASK 12
#define MAX_WRAPPERS 3
#define MAX_NESTING 1024

enum { HOOK_ENTERS, HOOK_POLLS, HOOK_PAUSES, HOOK_LEAVES, HOOK_UNWINDS };

/* What a function is to block_on. */
enum role {
	NO_ROLE,
	DRIVES,	  /* it is called once for each future, and may hold the loop */
	MAY_POLL, /* it may hold the loop, or only one poll */
	FILLS_BUDGET,
	PARKS_THREAD,
	PARKS_SCHEDULER,
	RUNS_TASK,
	POLLS_TASK,
	LEAVES_RUNTIME,
	UNWINDS,
	SHUTS_DOWN, /* it waits for tokio's own threads, with block_on */
	ROLES
};

static const struct {
	const char *pattern; /* after "tokio::" */
	enum role role;
} roles[] = {
	{"runtime::*::block_on", DRIVES},
	{"runtime::context::runtime::enter_runtime", DRIVES},
	{"runtime::*::block_on::*{closure*", MAY_POLL},
	{"runtime::context::scoped::Scoped::set", MAY_POLL},
	{"runtime::scheduler::current_thread::Context::enter", MAY_POLL},
	{"*::coop::Budget::initial", FILLS_BUDGET},
	{"runtime::park::Inner::park", PARKS_THREAD},
	{"runtime::park::CachedParkThread::park", PARKS_THREAD},
	{"runtime::scheduler::current_thread::Context::park", PARKS_SCHEDULER},
	{"runtime::scheduler::current_thread::Context::park_yield", PARKS_SCHEDULER},
	{"runtime::scheduler::current_thread::Context::park_internal", PARKS_SCHEDULER},
	{"runtime::scheduler::current_thread::Context::run_task", RUNS_TASK},
	{"runtime::blocking::shutdown::Receiver::wait", SHUTS_DOWN},
	{"runtime::blocking::pool::BlockingPool::shutdown", SHUTS_DOWN},
	{"runtime::task::raw::RawTask::poll", POLLS_TASK},
	{"runtime::task::LocalNotified::run", POLLS_TASK},
};

struct search {
	struct hook_planning *planning;
	struct pointers pointers;
	struct map roles, left_out; /* by function */
	bool has_polls, has_loops, misses_polls;
	bool polls_in_scheduler; /* so no return separates a poll from what follows it */
};

static enum role role_of(const struct binary *binary, const struct symbol *symbol)
{
	if (ends_with(symbol->name, "10rust_panic") || !strcmp(symbol->name, "rust_panic"))
		return UNWINDS;
	if (!strstr(symbol->name, "tokio"))
		return NO_ROLE;

	auto_free char *whole = function_name_at(binary, symbol->address);
	auto_free char *name = rust_path_at(binary, symbol->address);

	if (starts_with(whole, "core::ptr::drop_in_place") &&
	    ends_with(whole, "<tokio::runtime::context::runtime::EnterRuntimeGuard>"))
		return LEAVES_RUNTIME;
	for (size_t i = 0; starts_with(name, "tokio::") && i < ARRAY_SIZE(roles); i++)
		if (pattern_matches(roles[i].pattern, name + strlen("tokio::")))
			return roles[i].role;
	return NO_ROLE;
}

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

/* The one that it calls, or whose address it takes from the GOT. */
static u64 function_used_by(const struct search *search, const struct function_body *body,
			    const struct insn *insn)
{
	u64 slot = data_flow_of(body, insn).loaded_from;

	return slot ? pointer_at(&search->pointers, slot) : insn->plain.target;
}

static enum role role_used_by(const struct search *search, const struct function_body *body,
			      const struct insn *insn)
{
	return map_get(&search->roles, function_used_by(search, body, insn));
}

/* What it blocks on is none of the program's. */
static void leave_out_callees(struct search *search, u64 function, int depth)
{
	auto_body struct function_body body = {0};

	if (!depth || !function_body_init(&body, search->planning->binary, function))
		return;
	for_each_insn(insn, &body) {
		u64 callee = function_used_by(search, &body, insn);

		if (map_get(&search->roles, callee) == DRIVES &&
		    !map_get(&search->left_out, callee)) {
			map_put(&search->left_out, callee, true);
			leave_out_callees(search, callee, depth - 1);
		}
	}
}

/* In code that it takes for cold, the compiler leaves the store to a function of the library's. */
static bool leads_to_thread_local(const struct function_body *body, const struct insn *first,
				  const struct insn *last)
{
	for (const struct insn *insn = first; insn <= last && insn - first < MAX_INSNS_TO_CALL;
	     insn++)
		if (insn->plain.flow > FLOW_PADDING)
			return strstr(callee_of(body, insn) ?: "", "LocalKey");
	return false;
}

static bool fills_budget(const struct search *search, const struct function_body *body,
			 const struct insn *insn, const struct insn *last)
{
	struct data_flow flow = data_flow_of(body, insn);

	if (flow.is_copy && flow.writes && flow.constant == BUDGET)
		return leads_to_thread_local(body, insn, last);
	return (flow.is_copy && !flow.writes &&
		(flow.constant == FULL_BUDGET || flow.constant == (u64)(int16_t)FULL_BUDGET)) ||
	       role_used_by(search, body, insn) == FILLS_BUDGET;
}

/* A task's poll is the first in its vtable, so that is `call *(%register)`, of two bytes. */
static bool polls_task(const struct search *search, const struct function_body *body,
		       const struct insn *insn)
{
	return insn->plain.flow == FLOW_CALL &&
	       (role_used_by(search, body, insn) == POLLS_TASK ||
		(insn->plain.size == 2 &&
		 elf_file_uint(body->binary->elf, insn->plain.address + 1, 1) >> 6 == 0));
}

/* Tasks get a budget too. A future's own code begins with a branch on its state. */
static bool is_for_task(const struct search *search, const struct function_body *body,
			const struct insn *fill, const struct insn *last)
{
	for (const struct insn *insn = fill;
	     insn <= last && insn - fill < MAX_INSNS_TO_TASK && insn->plain.flow <= FLOW_CALL;
	     insn++)
		if (polls_task(search, body, insn))
			return true;
	return false;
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
			enum role used = role_used_by(search, &body, insn);

			is_scheduler |= used == RUNS_TASK || used == PARKS_SCHEDULER;
			parks |= used == PARKS_THREAD || used == PARKS_SCHEDULER;
			if (!fills_budget(search, &body, insn, vec_last(&part->insns)))
				continue;
			if (is_for_task(search, &body, insn, vec_last(&part->insns)))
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
	add_blocked_on_location(planning->plan, planning->binary, entry);
	vec_for_each(insn, &polls)
		plan_hook_at(planning, &body, *insn, entry,
			     &(struct hook){HOOK_POLLS, SITE_BEGINS_RUN});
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

static bool plan_block_on(struct hook_planning *planning)
{
	struct search search = {planning};
	bool is_used = false;

	vec_for_each(symbol, &planning->binary->symbols.sorted) {
		enum role role = role_of(planning->binary, symbol);

		if (role)
			map_put(&search.roles, symbol->address, role);
		is_used |= role == DRIVES || role == LEAVES_RUNTIME;
	}
	if (is_used && load_for_hooks(planning)) {
		search.pointers = pointers_of(planning->binary->elf);
		add_callers_of_ends(&search);
		map_for_each(slot, &search.roles)
			if (slot->value == SHUTS_DOWN)
				leave_out_callees(&search, slot->key, MAX_WRAPPERS);
		map_for_each(slot, &search.roles)
			if ((slot->value == DRIVES || slot->value == MAY_POLL) &&
			    !map_get(&search.left_out, slot->key))
				plan_function(&search, slot->key, slot->value == DRIVES);
		if (search.has_polls)
			plan_ends(&search);
		if (search.misses_polls || (search.has_loops && !search.has_polls))
			note_unseen(planning, "some futures that it gives to tokio's block_on are "
					      "not followed, as their polls were not found; "
					      "spawn them as tasks");
		pointers_deinit(&search.pointers);
	}
	map_deinit(&search.roles);
	map_deinit(&search.left_out);
	return is_used;
}

/* Its ID is the CFA of its poll on the stack, so those that are nested in it have lower ones. */
static void end_up_to(struct hooked_process *process, const struct probe_hit *hit, u64 cfa)
{
	struct tokio_thread *thread = tokio_thread_of(process, hit);

	while (thread->blocked_on.count && *vec_last(&thread->blocked_on) <= cfa) {
		bool is_unwound = thread->blocked_on.count <= thread->unwound_count;

		emit_change(process, hit, is_unwound ? TRANSITION_FAILED : TRANSITION_COMPLETED,
			    thread->blocked_on.items[--thread->blocked_on.count]);
		thread->unwound_count = min_u64(thread->unwound_count, thread->blocked_on.count);
	}
}

static void begin_poll(struct hooked_process *process, const struct probe_hit *hit)
{
	struct tokio_thread *thread = tokio_thread_of(process, hit);
	struct transition change = {
		TRANSITION_CREATED, .id = hit->at.cfa,
		.location = planned_location(process, hit, hit->site->target->address)};

	end_up_to(process, hit, change.id - 1);
	if (!thread->blocked_on.count || *vec_last(&thread->blocked_on) != change.id) {
		if (thread->blocked_on.count == MAX_NESTING)
			return;
		vec_push(&thread->blocked_on, change.id);
		/* Else it is older than the attach. */
		if (thread->has_called_block_on)
			emit_transition(process, hit, change);
	}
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
		emit_change(process, hit, TRANSITION_PAUSED, id);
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
