/* Go changes a goroutine's status in one function, but for a few short cuts. */
#include <xxhash.h>

#include "base/text.h"
#include "features/coroutines/hooks.h"
#include "planner/callers.h"
#include "planner/function_names.h"
#include "runtimes/go/pclntab.h"

#define OLDEST_RELEASE 19
#define FIRST_WITH_OWN_SYSCALLS 26 /* which no longer pass through casgstatus */
#define GOBUF_G 16
#define MAX_WAIT_REASONS 256
#define PULLED_BY (1ULL << 61) /* with a goroutine, a key for the iterator that it is to pull */
#define STRING_SIZE (2 * sizeof(u64))

enum status { RUNNABLE = 1, RUNNING, SYSCALL, WAITING, DEAD = 6, COPYSTACK = 8, DEAD_EXTRA = 11 };
enum { HOOK_STATUS, HOOK_PREEMPTED, HOOK_SWITCH, HOOK_ENTER_SYSCALL, HOOK_EXIT_SYSCALL, HOOK_PULL };
/* Every hook has the first two. */
enum { G, START, OLD_STATUS, REASON, FRAMES };

/* In runtime.g, for each release from the oldest on. */
static const struct layout {
	i32 start_pc, wait_reason, saved_bp;
} layouts[] = {
	{0x138, 0xb0, 0x68}, {0x138, 0xb0, 0x68}, {0x128, 0xb0, 0x68},
	{0x128, 0xb0, 0x68}, {0x130, 0xb8, 0x68}, {0x130, 0xb8, 0x68},
	{0x128, 0xb0, 0x60}, {0x130, 0xb0, 0x60}, {0x130, 0xb0, 0x60},
};

/* The runtime's table of them begins "", "GC assist marking", "IO wait". */
static void plan_wait_reasons(struct hook_planning *planning)
{
	static const char second[] = "GC assist marking";
	SCOPED(pointers) pointers = pointers_of(planning->binary->elf);
	auto_vec address_list places = {0};
	u64 table = 0;

	find_pointers_to_bytes(&pointers, bytes_of(second, strlen(second)), 0, &places);
	vec_for_each(place, &places)
		if (pointer_at(&pointers, *place + 8) == strlen(second) &&
		    pointer_at(&pointers, *place + 24) == strlen("IO wait"))
			table = *place - STRING_SIZE;
	for (u64 reason = 1; table && reason < MAX_WAIT_REASONS; reason++) {
		u64 entry = table + reason * STRING_SIZE;
		auto_free char *text = text_in_file(pointers.file, pointer_at(&pointers, entry),
						    pointer_at(&pointers, entry + 8));

		if (!text)
			break;
		plan_add_location(planning->plan, reason, (struct source_frame){text});
	}
}

static void plan_simple_hook(struct hook_planning *planning, const char *function, int number,
			     enum machine_register g, const struct layout *layout)
{
	plan_entry_hook(planning, go_entry(planning->binary, function),
			&(struct hook){number,
				       number == HOOK_EXIT_SYSCALL ? 0 : SITE_TAKES_LABELS,
				       {{VALUE_OF(g)}, {WORD_AT(g, layout->start_pc)}}});
}

/* For iter.Pull. gogo takes the next goroutine's saved state on the stack. */
static void plan_direct_switch(struct hook_planning *planning, const struct layout *layout)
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

static void plan_status_hook(struct hook_planning *planning, u64 entry, const struct layout *layout)
{
	const u16 unless_waiting = (u16) ~(1 << WAITING);

	plan_entry_hook(planning, entry,
			&(struct hook){HOOK_STATUS,
				       SITE_TAKES_LABELS,
				       {[G] = {VALUE_OF(GO_ARGUMENT_1)},
					[START] = {WORD_AT(GO_ARGUMENT_1, layout->start_pc)},
					[OLD_STATUS] = {VALUE_OF(GO_ARGUMENT_2)},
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

	if (!entry || release - OLDEST_RELEASE >= ARRAY_SIZE(layouts)) {
		note_unseen(planning,
			    "its goroutines are not followed, as it was built by Go 1.%u, and this "
			    "profbpf knows 1.%u to 1.%zu",
			    release, OLDEST_RELEASE, OLDEST_RELEASE + ARRAY_SIZE(layouts) - 1);
		return true;
	}

	const struct layout *layout = &layouts[release - OLDEST_RELEASE];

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

/* `go f(x)` starts in a wrapper. One that calls a function value has the line of the `go`. */
static u32 location_at(struct hooked_process *process, u64 start)
{
	u32 location = map_get(&process->frames, start);

	if (location || !start)
		return location;

	const struct mapping *mapping = address_space_find(process->space, start);
	struct source_frames found = {0};
	u64 address;

	if (mapping && mapping_file_address(mapping, start, &address) &&
	    go_table_of(mapping->binary))
		go_table_locate(go_table_of(mapping->binary),
				go_table_unwrap(go_table_of(mapping->binary), address), &found);
	location = location_named(process, found.count ? found.frames[found.count - 1]
						       : (struct source_frame){"[unknown]"});
	map_put(&process->frames, start, location);
	return location;
}

static const char *const plumbing[] = {"runtime.", "internal/", "sync.",  "time.", "net.", "os.",
				       "syscall.", "io.",	"bufio.", "iter.", NULL};

/* The innermost of the program's own functions, or else the outermost that was read. */
static u32 find_wait_site(struct hooked_process *process, struct bytes addresses)
{
	const struct catalog *catalog = process->namer->catalog;
	u32 site = 0;

	while (addresses.size) {
		u32 stack = namer_push_user(process->namer, 0, process->space,
					    bytes_u64(&addresses) - 1);

		for (; stack; stack = catalog_stack(catalog, stack).caller) {
			const char *name = frame_name(catalog, innermost_frame_of(catalog, stack));

			if (*name == '[' || !strcmp(name, "runtime.goexit"))
				return site;
			site = catalog_stack(catalog, stack).frame;
			if (!starts_with_any(name, plumbing))
				return site;
		}
	}
	return site;
}

static u32 wait_site_of(struct hooked_process *process, struct bytes addresses)
{
	u64 key = XXH3_64bits(addresses.data, addresses.size) | 1ULL << 62;
	u64 known = map_get(&process->frames, key);

	if (!known) {
		known = (u64)find_wait_site(process, addresses) + 1;
		map_put(&process->frames, key, known);
	}
	return known - 1;
}

static u32 reason_of(struct hooked_process *process, const struct probe_hit *hit)
{
	struct catalog *catalog = process->namer->catalog;
	u32 named = planned_location(process, hit, (u8)hit->values[REASON].value);

	return named ? catalog_frame(catalog, named)->name : catalog_add_string(catalog, "waiting");
}

static void enter_syscall(struct hooked_process *process, struct transition *change)
{
	change->kind = TRANSITION_PAUSED;
	change->flags |= KEEPS_THREAD;
	change->reason = catalog_add_string(process->namer->catalog, "system call");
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
		enter_syscall(process, change);
	} else if (new == RUNNABLE) {
		change->kind = old == RUNNING ? TRANSITION_PAUSED : TRANSITION_WOKEN;
		change->flags |= IS_READY;
	} else if (old == RUNNING) {
		change->kind = TRANSITION_PAUSED;
		change->reason = reason_of(process, hit);
		change->wait_site = wait_site_of(process, hit->values[FRAMES].text);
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
		enter_syscall(process, &change);
	else if (hit->site->hook == HOOK_PREEMPTED)
		change.kind = TRANSITION_PAUSED;
	emit_transition(process, hit, change);
}

const struct coroutine_hooks go_coroutines = {
	.name = "go",
	.plan = plan_go,
	.decode = decode_go,
	.reports_wakes = true,
	.reports_waits = true,
};
