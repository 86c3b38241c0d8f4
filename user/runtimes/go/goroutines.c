/* Go changes a goroutine's status in one function, but for a few short cuts. */
#include <xxhash.h>

#include "base/text.h"
#include "features/coroutines/hooks.h"
#include "planner/callers.h"
#include "planner/function_names.h"
#include "runtimes/go/pclntab.h"
#include "runtimes/go/scheduler.h"

#define FIRST_WITH_OWN_SYSCALLS 26 /* which no longer pass through casgstatus */
#define GOBUF_G 16
#define PULLED_BY (1ULL << 61) /* with a goroutine, a key for the iterator that it is to pull */

enum { HOOK_STATUS, HOOK_PREEMPTED, HOOK_SWITCH, HOOK_ENTER_SYSCALL, HOOK_EXIT_SYSCALL, HOOK_PULL };
/* Every hook has the first two. */
enum { G, START, OLD_STATUS, OWN_FRAMES, REASON, FRAMES };

static void plan_wait_reasons(struct hook_planning *planning)
{
	wait_reason_list reasons = go_wait_reasons(planning->binary->elf);

	for (size_t reason = 1; reason < reasons.count; reason++)
		plan_add_location(planning->plan, reason,
				  (struct source_frame){reasons.items[reason]});
	vec_free_all(&reasons);
}

static void plan_simple_hook(struct hook_planning *planning, const char *function, int number,
			     enum machine_register g, const struct g_layout *layout)
{
	struct hook hook = {number,
			    number == HOOK_EXIT_SYSCALL ? 0 : SITE_TAKES_LABELS,
			    {{VALUE_OF(g)}, {WORD_AT(g, layout->start_pc)}}};

	if (number == HOOK_ENTER_SYSCALL) {
		hook.args[OLD_STATUS].value = (struct operand){OPERAND_CONSTANT, .offset = RUNNING};
		hook.args[OWN_FRAMES] =
			(struct fetch_arg){VALUE_OF(REGISTER_BP), .form = READ_FRAMES};
	}
	plan_entry_hook(planning, go_entry(planning->binary, function), &hook);
}

/* For iter.Pull. gogo takes the next goroutine's saved state on the stack. */
static void plan_direct_switch(struct hook_planning *planning, const struct g_layout *layout)
{
	const struct hook hook = {HOOK_SWITCH, .args = {{WORD_AT(REGISTER_SP, GO_FIRST_ON_STACK)},
							{WORD_AT(RESULT(0), GOBUF_G)},
							{WORD_AT(RESULT(1), layout->start_pc)}}};

	plan_call_site_hooks(planning, go_entry(planning->binary, "runtime.coroswitch_m"),
			     go_entry(planning->binary, "runtime.gogo"), false, &hook);
}

/* Each instance of iter.Pull and Pull2 takes its dictionary, and then the iterator. */
static void plan_pulls(struct hook_planning *planning)
{
	u64 newcoro = go_entry(planning->binary, "runtime.newcoro");
	struct hook hook = {HOOK_PULL, 0, {{VALUE_OF(TASK_REGISTER)}, {WORD_AT(GO_ARGUMENT_2, 0)}}};
	SCOPED(callers) callers = {0};
	auto_map struct map by_entry = {0};

	if (!newcoro)
		return;
	map_put_pointer(&by_entry, newcoro, &callers);
	find_callers(planning->binary, &by_entry);
	vec_for_each(address, &callers.return_addresses) {
		u64 entry = function_around(planning->binary, *address - 1).start;
		auto_free char *name = function_name_at(planning->binary, entry);

		if (starts_with(name, "iter.Pull"))
			plan_entry_hook(planning, entry, &hook);
	}
}

static void plan_status_hook(struct hook_planning *planning, u64 entry,
			     const struct g_layout *layout)
{
	const u16 unless_waiting = (u16) ~(1 << WAITING);

	plan_entry_hook(
		planning, entry,
		&(struct hook){HOOK_STATUS,
			       SITE_TAKES_LABELS,
			       {[G] = {VALUE_OF(GO_ARGUMENT_1)},
				[START] = {WORD_AT(GO_ARGUMENT_1, layout->start_pc)},
				[OLD_STATUS] = {VALUE_OF(GO_ARGUMENT_2)},
				[OWN_FRAMES] = {VALUE_OF(REGISTER_BP), .form = READ_FRAMES,
						.skipped_when = unless_waiting & ~(1 << SYSCALL)},
				[REASON] = {WORD_AT(GO_ARGUMENT_1, layout->wait_reason),
					    .skipped_when = unless_waiting},
				[FRAMES] = {WORD_AT(GO_ARGUMENT_1, layout->saved_bp),
					    .form = READ_FRAMES}},
			       .selector = VALUE_OF(GO_ARGUMENT_3),
			       .ignored_when = 1 << COPYSTACK,
			       .unlabelled_when = 1 << RUNNING});
}

static bool plan_go(struct hook_planning *planning)
{
	if (!is_built_by_go(planning->binary) || !load_for_hooks(planning))
		return false;

	u32 release = go_release(planning->binary->elf);
	u64 entry =
		planning->binary->functions ? go_entry(planning->binary, "runtime.casgstatus") : 0;

	const struct g_layout *layout = g_layout_of(release);

	if (!entry || !layout) {
		note_unseen(planning,
			    "its goroutines are not followed, as " UNKNOWN_RELEASE(release));
		return true;
	}
	plan_status_hook(planning, entry, layout);
	plan_simple_hook(planning, "runtime.preemptPark", HOOK_PREEMPTED, GO_ARGUMENT_1, layout);
	if (release >= FIRST_WITH_OWN_SYSCALLS) {
		plan_simple_hook(planning, "runtime.reentersyscall", HOOK_ENTER_SYSCALL,
				 TASK_REGISTER, layout);
		plan_simple_hook(planning, "runtime.exitsyscall", HOOK_EXIT_SYSCALL, TASK_REGISTER,
				 layout);
	}
	plan_direct_switch(planning, layout);
	plan_pulls(planning);
	plan_wait_reasons(planning);
	return true;
}

static u32 location_at(struct hooked_process *process, u64 start)
{
	u32 location = map_get(&process->frames, start);

	if (location || !start)
		return location;

	location = goroutine_location(process->namer->catalog, process->space, start);
	map_put(&process->frames, start, location);
	return location;
}

static u32 chain_of(struct hooked_process *process, struct bytes addresses)
{
	u64 key = XXH3_64bits(addresses.data, addresses.size) | 1ULL << 62;
	u64 known = map_get(&process->frames, key), pcs[MAX_READ_FRAMES];
	size_t count = 0;

	if (known)
		return known - 1;
	while (addresses.size && count < MAX_READ_FRAMES)
		pcs[count++] = bytes_u64(&addresses) - 1;
	known = (u64)goroutine_chain(process->namer, process->space, pcs, count) + 1;
	map_put(&process->frames, key, known);
	return known - 1;
}

static u32 reason_of(struct hooked_process *process, const struct probe_hit *hit)
{
	struct catalog *catalog = process->namer->catalog;
	u32 named = planned_location(process, hit, (u8)hit->values[REASON].value);

	return named ? catalog_frame(catalog, named)->name : catalog_add_string(catalog, "waiting");
}

static void enter_syscall(struct hooked_process *process, const struct probe_hit *hit,
			  struct transition *change)
{
	change->kind = TRANSITION_PAUSED;
	change->flags |= KEEPS_THREAD;
	change->reason = catalog_add_string(process->namer->catalog, "system call");
	change->chain = chain_of(process, hit->values[OWN_FRAMES].text);
}

/* Returns false if it is no transition. */
static bool read_status(struct hooked_process *process, const struct probe_hit *hit,
			struct transition *change)
{
	enum status old = (u32)hit->values[OLD_STATUS].value, new = (u32)hit->at.cfa;

	if (old == DEAD || old == DEAD_EXTRA) {
		change->kind = TRANSITION_CREATED;
		change->flags |= new == RUNNABLE ? IS_READY : 0;
	} else if (new == DEAD || new == DEAD_EXTRA) {
		change->kind = TRANSITION_COMPLETED;
		return old;
	} else if (new == RUNNING) {
		return old != COPYSTACK;
	} else if (new == SYSCALL) {
		enter_syscall(process, hit, change);
	} else if (new == RUNNABLE) {
		change->kind = old == RUNNING ? TRANSITION_PAUSED : TRANSITION_WOKEN;
		change->flags |= IS_READY;
	} else if (old == RUNNING) {
		change->kind = TRANSITION_PAUSED;
		change->reason = reason_of(process, hit);
		change->chain = chain_of(process, hit->values[FRAMES].text);
	} else {
		return false;
	}
	return true;
}

/* All of iter.Pull's goroutines start in one function, so each is named for its iterator. */
static void locate_pulled(struct hooked_process *process, const struct probe_hit *hit,
			  struct transition *change)
{
	const struct catalog *catalog = process->namer->catalog;
	u64 parent;

	if (strcmp(frame_name(catalog, catalog_frame(catalog, change->location)),
		   "runtime.corostart") != 0)
		return;
	change->location = 0;
	if (change->kind == TRANSITION_CREATED && find_running(process, hit, &parent)) {
		change->location = map_get(&process->frames, parent | PULLED_BY);
		map_remove(&process->frames, parent | PULLED_BY);
	}
}

static void decode_go(struct hooked_process *process, const struct probe_hit *hit)
{
	const struct read_value *values = hit->values + (hit->site->hook == HOOK_SWITCH);
	struct transition change = {TRANSITION_RUNNING, TAKES_THREAD | PROVES_ALIVE,
				    .id = values[G].value,
				    .location = location_at(process, values[START].value)};

	if (hit->site->hook == HOOK_PULL) {
		map_put(&process->frames, change.id | PULLED_BY, change.location);
		return;
	}
	if (hit->site->hook == HOOK_STATUS && !read_status(process, hit, &change))
		return;
	locate_pulled(process, hit, &change);
	if (hit->site->hook == HOOK_ENTER_SYSCALL)
		enter_syscall(process, hit, &change);
	else if (hit->site->hook == HOOK_PREEMPTED)
		change.kind = TRANSITION_PAUSED;
	emit_transition(process, hit, change);
}

const struct coroutine_hooks go_coroutines = {
	.name = "go",
	.plan = plan_go,
	.decode = decode_go,
	.reports_wakes = true,
	.preempts = true,
	.has_bare_reasons = true,
};
