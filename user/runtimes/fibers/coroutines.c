/* ucontext and Boost.Context. A fiber is known by its stack, and a switch by where it goes. */
#include "base/ranges.h"
#include "base/text.h"
#include "binary/idioms.h"
#include "features/coroutines/hooks.h"
#include "os/procfs.h"
#include "planner/function_names.h"
#include "runtimes/fibers/chains.h"

#define UCONTEXT_STACK 16
#define UCONTEXT_STACK_SIZE 32
#define MAX_STACK_SIZE (1024 * MIB)
#define THREAD_STACK_REACH (64 * MIB)
#define SAVED_STATE_SIZE 128 /* between the CFA of a switch, and the pointer that it saves */
#define TRAMPOLINE_DEPTH 40  /* of the call that follows the return of a ucontext's function */
#define MAX_FRAME_SIZE (64 * KIB)
#define BOOST_RECORD 64 /* above the stack. It holds the fiber's function */
#define BOOST_RECORD_REACH 512

enum { HOOK_MAKE, HOOK_SWAP, HOOK_SET, HOOK_ON_TOP, HOOK_FLAGS };
enum { MADE_STACK, MADE_SIZE, MADE_FUNCTION, MADE_BY, RECORD_WORDS };
enum { TARGET, THREAD_POINTER, TARGET_STACK, TARGET_SIZE, PASSED = TARGET_STACK };
enum { CONTROL_BLOCK, OTHER_BLOCK, NEW_FLAGS };

#define RECORD_WORD_COUNT 3
/* In Boost.Coroutine2's control block. */
#define CONTROL_OTHER 8
#define CONTROL_STATE 16
#define STATE_COMPLETE 2
#define MAX_INSNS_TO_STORE 6

struct fiber {
	struct range stack;
	u64 id; /* an address within it */
	/* It is older than the attach, and its bounds are what has been seen of it. */
	bool is_guessed;
	bool is_cancelled;
	bool has_returned; /* its function has, and it is left only to be unwound */
};

/* Of a process. */
struct stacks {
	struct ranges fibers;
	u64 main_stack;
};

static void deinit_stacks(void *stacks)
{
	ranges_deinit(&((struct stacks *)stacks)->fibers);
}

static struct stacks *stacks_of(struct hooked_process *process)
{
	static const struct state_type type = {sizeof(struct stacks), deinit_stacks};

	return state_of(&process->states, &type);
}

static struct fiber *fiber_within(struct hooked_process *process, u64 low, u64 high)
{
	return ranges_find(&stacks_of(process)->fibers, low, high);
}

static void end_fiber(struct hooked_process *process, const struct probe_hit *hit,
		      struct fiber *fiber, enum transition_kind how)
{
	emit_change(process, hit, how, fiber->id);
	ranges_remove(&stacks_of(process)->fibers, &fiber->stack);
}

/* A fiber whose stack is used again was given up. NULL if those are no bounds. */
static struct fiber *add_fiber(struct hooked_process *process, const struct probe_hit *hit, u64 low,
			       u64 size)
{
	if (!size || size > MAX_STACK_SIZE || low + size < low)
		return NULL;
	for (struct fiber *old; (old = fiber_within(process, low, low + size));)
		end_fiber(process, hit, old, TRANSITION_CANCELLED);

	struct fiber *fiber = NEW(struct fiber);

	*fiber = (struct fiber){{low, low + size}, low};
	ranges_add(&stacks_of(process)->fibers, &fiber->stack);
	return fiber;
}

static void make_fiber(struct hooked_process *process, const struct probe_hit *hit, u64 low,
		       u32 location, u32 spawner)
{
	const struct fiber *fiber = add_fiber(process, hit, low, hit->values[MADE_SIZE].value);

	if (fiber)
		emit_transition(process, hit,
				(struct transition){TRANSITION_CREATED, .id = fiber->id,
						    .location = location, .spawner = spawner});
}

/* When uncertain it says yes, so that a thread's own time is never given to a fiber. */
static bool is_on_thread_stack(struct hooked_process *process, const struct probe_hit *hit,
			       u64 address)
{
	struct stacks *stacks = stacks_of(process);

	if (!stacks->main_stack)
		stacks->main_stack = procfs_stack_start(process->base.pid) ?: 1;
	return stacks->main_stack == 1 || stacks->main_stack - address < THREAD_STACK_REACH ||
	       (hit->at.tid != process->base.pid &&
		hit->values[THREAD_POINTER].value - address < THREAD_STACK_REACH);
}

/* NULL if the switch is to a thread's own stack. */
static struct fiber *find_target(struct hooked_process *process, const struct probe_hit *hit,
				 u64 low, u64 size)
{
	u64 target = hit->values[TARGET].value;
	struct fiber *fiber = fiber_within(process, target, target + 1);

	if (fiber || !target || is_on_thread_stack(process, hit, target))
		return fiber;
	if (target - low < size)
		return add_fiber(process, hit, low, size);
	if (fiber_within(process, target - SAVED_STATE_SIZE, target + SAVED_STATE_SIZE))
		return NULL;
	fiber = add_fiber(process, hit, target - SAVED_STATE_SIZE, 2 * (u64)SAVED_STATE_SIZE);
	if (fiber)
		fiber->is_guessed = true;
	return fiber;
}

/* NULL if the thread is on its own stack. */
static struct fiber *find_current(struct hooked_process *process, const struct probe_hit *hit)
{
	u64 id, low = hit->at.cfa - SAVED_STATE_SIZE, high = hit->at.cfa + SAVED_STATE_SIZE;
	struct fiber *fiber =
		find_running(process, hit, &id) ? fiber_within(process, id, id + 1) : NULL;

	if (!fiber || !fiber->is_guessed)
		return fiber;
	if (low < fiber->stack.start && fiber->stack.start - low < MAX_FRAME_SIZE &&
	    !fiber_within(process, low, fiber->stack.start))
		fiber->stack.start = low;
	if (high > fiber->stack.end && high - fiber->stack.end < MAX_FRAME_SIZE &&
	    !fiber_within(process, fiber->stack.end, high))
		fiber->stack.end = high;
	return fiber;
}

static void switch_to(struct hooked_process *process, const struct probe_hit *hit,
		      const struct fiber *target)
{
	u64 id;

	if (find_running(process, hit, &id))
		emit_transition(process, hit,
				(struct transition){TRANSITION_PAUSED, .id = id,
						    .chain = fiber_chain(process, hit, id)});
	if (target)
		emit_transition(
			process, hit,
			(struct transition){TRANSITION_RUNNING, TAKES_THREAD, .id = target->id});
}

static void plan_named(struct hook_planning *planning, const char *name, const struct hook *hook)
{
	plan_entry_hook(planning, function_named(planning->binary, name), hook);
}

#define SWITCHES (SITE_BEGINS_RUN | SITE_TAKES_LABELS | SITE_TAKES_CHAIN)
// clang-format off
#define TO_UCONTEXT(base) {{WORD_AT(base, UCONTEXT_SP)}, {VALUE_OF(REGISTER_THREAD_POINTER)}, \
	{WORD_AT(base, UCONTEXT_STACK)}, {WORD_AT(base, UCONTEXT_STACK_SIZE)}}
// clang-format on

static bool plan_ucontext(struct hook_planning *planning)
{
	static const struct hook make = {HOOK_MAKE,
					 .args = {{WORD_AT(ARGUMENT_1, UCONTEXT_STACK)},
						  {WORD_AT(ARGUMENT_1, UCONTEXT_STACK_SIZE)},
						  {VALUE_OF(ARGUMENT_2)},
						  {WORD_AT(REGISTER_SP, 0)}}};

	if (!machine.follows_all_runtimes) {
		if (uses_any(planning->binary, "makecontext,make_fcontext"))
			note_unseen(planning, "its fibers are not followed on " MACHINE_NAME);
		return false;
	}
	plan_named(planning, "makecontext", &make);
	plan_named(planning, "swapcontext",
		   &(struct hook){HOOK_SWAP, SWITCHES, TO_UCONTEXT(ARGUMENT_2)});
	plan_named(planning, "setcontext",
		   &(struct hook){HOOK_SET, SWITCHES, TO_UCONTEXT(ARGUMENT_1)});
	return planning->binary->elf && uses_any(planning->binary, "makecontext");
}

static void decode_ucontext(struct hooked_process *process, const struct probe_hit *hit)
{
	if (hit->site->hook == HOOK_MAKE) {
		make_fiber(process, hit, hit->values[MADE_STACK].value,
			   function_frame_at(process, hit->values[MADE_FUNCTION].value),
			   frame_of_call(process, hit->values[MADE_BY].value));
		return;
	}

	struct fiber *current = find_current(process, hit);

	if (current && hit->site->hook == HOOK_SET &&
	    current->stack.end - hit->at.cfa <= TRAMPOLINE_DEPTH)
		end_fiber(process, hit, current, TRANSITION_COMPLETED);
	switch_to(process, hit,
		  find_target(process, hit, hit->values[TARGET_STACK].value,
			      hit->values[TARGET_SIZE].value));
}

// clang-format off
#define TO_FCONTEXT {{VALUE_OF(ARGUMENT_1)}, {VALUE_OF(REGISTER_THREAD_POINTER)}, {VALUE_OF(ARGUMENT_2)}}
// clang-format on

static bool is_or_with(const struct function_body *body, const struct insn *insn, u64 constant)
{
	auto_buffer struct buffer storage = {0};
	struct bytes code =
		elf_file_read(body->binary->elf, insn->plain.address, insn->plain.size, &storage);

	if (code.size < 3 || data_flow_of(body, insn).constant != constant)
		return false;

	const u8 *opcode = code.data + (*code.data >> 4 == 4); /* past a REX prefix */

	return (*opcode == 0x80 || *opcode == 0x83) && (opcode[1] >> 3 & 7) == 1;
}

/* Where `state |= complete`, if it begins at that instruction, is stored. Else NULL. */
static const struct insn *store_of_complete(const struct function_body *body,
					    const struct code_part *part, const struct insn *first)
{
	if (!is_or_with(body, first, STATE_COMPLETE))
		return NULL;

	u64 result = data_flow_of(body, first).writes;

	for (const struct insn *insn = first;
	     insn <= vec_last(&part->insns) && insn - first < MAX_INSNS_TO_STORE; insn++) {
		struct data_flow flow = data_flow_of(body, insn);

		if (flow.stored_to.kind && flow.stored_to.offset == CONTROL_STATE &&
		    (insn == first || flow.reads & result))
			return insn;
	}
	return NULL;
}

/* `state` is the address of those flags. */
static struct hook flags_hook(struct operand state, struct operand flags)
{
	return (struct hook){HOOK_FLAGS,
			     .args = {{register_plus(state.base, state.offset - CONTROL_STATE)},
				      {WORD_AT(RESULT(CONTROL_BLOCK), CONTROL_OTHER)},
				      {flags}}};
}

static bool plan_inlined_ends(struct hook_planning *planning, const struct function_body *body)
{
	bool has_any = false;

	vec_for_each(part, &body->parts) {
		vec_for_each(insn, &part->insns) {
			const struct insn *store = store_of_complete(body, part, insn);

			if (!store)
				continue;

			struct hook hook = flags_hook(data_flow_of(body, store).stored_to,
						      (struct operand){0});

			plan_hook_at(planning, body, store, body->entry, &hook);
			has_any = true;
		}
	}
	return has_any;
}

/*
 * Boost.Coroutine2 unwinds each of its fibers, finished or not. The only difference is a flag
 * that it sets once the function has returned. Unoptimized code calls an operator for that.
 */
static void plan_coroutine2(struct hook_planning *planning)
{
	const struct hook in_operator = flags_hook((struct operand)VALUE_OF(ARGUMENT_1),
						   (struct operand)VALUE_OF(ARGUMENT_2));
	bool is_used = false, sees_ends = false;

	vec_for_each(symbol, &planning->binary->symbols.sorted) {
		auto_body struct function_body body = {0};

		if (!strstr(symbol->name, "11coroutines26detail") ||
		    strstr(symbol->name, ".cold") || !load_for_hooks(planning))
			continue;
		is_used |= strstr(symbol->name, "11fiber_entry") != NULL;
		if (starts_with(symbol->name, "_ZN5boost11coroutines26detailoR")) {
			plan_entry_hook(planning, symbol->address, &in_operator);
			sees_ends = true;
		} else if (strstr(symbol->name, "13control_block") &&
			   function_body_init(&body, planning->binary, symbol->address)) {
			sees_ends |= plan_inlined_ends(planning, &body);
		}
	}
	if (is_used && !sees_ends)
		note_unseen(planning, "the ends of its Boost.Coroutine2 coroutines were not found, "
				      "so those that finish count as cancelled");
}

static bool plan_boost(struct hook_planning *planning)
{
	static const struct hook make = {HOOK_MAKE, SITE_TAKES_CHAIN,
					 .args = {{VALUE_OF(ARGUMENT_1)},
						  {VALUE_OF(ARGUMENT_2)},
						  {VALUE_OF(ARGUMENT_3)},
						  {WORD_AT(REGISTER_SP, 0)},
						  {WORD_AT(ARGUMENT_1, BOOST_RECORD + 16)},
						  {WORD_AT(ARGUMENT_1, BOOST_RECORD + 24)},
						  {WORD_AT(ARGUMENT_1, BOOST_RECORD + 32)}}};

	plan_named(planning, "make_fcontext", &make);
	plan_named(planning, "jump_fcontext", &(struct hook){HOOK_SWAP, SWITCHES, TO_FCONTEXT});
	plan_named(planning, "ontop_fcontext", &(struct hook){HOOK_ON_TOP, SWITCHES, TO_FCONTEXT});
	plan_coroutine2(planning);
	return planning->binary->elf && function_named(planning->binary, "make_fcontext");
}

/* The start of the template argument that goes on to `end`. */
static const char *argument_before(const char *name, const char *end)
{
	size_t depth = 0;

	for (; end > name && (depth || !strchr("<,(", end[-1])); end--)
		depth += !!strchr(">)", end[-1]) - !!strchr("<(", end[-1]);
	return end + strspn(end, " ");
}

/* The first that is not Boost's own, or NULL. The caller frees it. */
static char *lambda_within(const char *name)
{
	for (const char *at = name; (at = strstr(at, "{lambda(")); at++) {
		const char *start = argument_before(name, at), *end = strchr(at, '#');

		if (end && !starts_with(start, "boost::"))
			return xasprintf("%.*s}", (int)(end + strcspn(end, "}") - start), start);
	}
	return NULL;
}

/* A plain function is the one word of the record that points to code. */
static u64 function_in_record(const struct hooked_process *process, const struct probe_hit *hit,
			      const char *entry)
{
	for (size_t i = 0; i < RECORD_WORD_COUNT && (strstr(entry, " (*") || strstr(entry, " (&)"));
	     i++)
		if (address_space_find(process->space, hit->values[RECORD_WORDS + i].value))
			return hit->values[RECORD_WORDS + i].value;
	return 0;
}

/* It is known only where Boost's part has been inlined. */
static const struct frame *spawn_site(struct hooked_process *process, u64 return_address)
{
	struct catalog *catalog = process->namer->catalog;
	u32 stack = namer_push_user(process->namer, 0, process->space, return_address - 1);

	while (stack && strstr(frame_name(catalog, innermost_frame_of(catalog, stack)), "boost::"))
		stack = catalog_stack(catalog, stack).caller;
	return stack ? innermost_frame_of(catalog, stack) : NULL;
}

/* Boost's own entry is a template, whose name holds the type of the program's function. */
static u32 locate_boost_fiber(struct hooked_process *process, const struct probe_hit *hit)
{
	const struct catalog *catalog = process->namer->catalog;
	u32 entry = function_frame_at(process, hit->values[MADE_FUNCTION].value);
	const char *type = frame_name(catalog, catalog_frame(catalog, entry));

	if (!starts_with(type, "boost::context::"))
		return entry;

	auto_free char *name = lambda_within(type);
	u64 function = name ? 0 : function_in_record(process, hit, type);

	if (function)
		return function_frame_at(process, function);

	const struct frame *site = spawn_site(process, hit->values[MADE_BY].value);

	if (!name && !site)
		return entry;
	name = name ?: xasprintf("[spawned in %s]", frame_name(catalog, site));

	const char *file = site ? catalog_string_or_null(catalog, site->file) : NULL;

	return location_named(process, (struct source_frame){name, file, site ? site->line : 0});
}

/* The control block is above the fiber's stack, and points to its counterpart within that. */
static void note_flags(struct hooked_process *process, const struct probe_hit *hit)
{
	u64 id, block = hit->values[CONTROL_BLOCK].value, other = hit->values[OTHER_BLOCK].value;
	struct fiber *fiber =
		find_running(process, hit, &id) ? fiber_within(process, id, id + 1) : NULL;

	if (fiber && block >= fiber->stack.end && other >= fiber->stack.start && other < block &&
	    (hit->site->probe.arg_count <= NEW_FLAGS ||
	     (u32)hit->values[NEW_FLAGS].value == STATE_COMPLETE))
		fiber->has_returned = true;
}

static void decode_boost(struct hooked_process *process, const struct probe_hit *hit)
{
	if (hit->site->hook == HOOK_FLAGS) {
		note_flags(process, hit);
		return;
	}
	if (hit->site->hook == HOOK_MAKE) {
		u32 callers = fiber_frames(process, hit->stack.stack);
		u32 spawner = catalog_stack(process->namer->catalog, callers).frame;

		make_fiber(process, hit,
			   hit->values[MADE_STACK].value - hit->values[MADE_SIZE].value,
			   locate_boost_fiber(process, hit), spawner);
		return;
	}

	struct fiber *current = find_current(process, hit);
	bool is_on_top = hit->site->hook == HOOK_ON_TOP;
	u64 passed = hit->values[PASSED].value;

	/* It has its record freed from another stack. To be unwound, it is passed nothing. */
	if (current && is_on_top && passed - current->stack.end < BOOST_RECORD_REACH)
		end_fiber(process, hit, current,
			  current->is_cancelled ? TRANSITION_CANCELLED : TRANSITION_COMPLETED);
	else if (current && current->has_returned)
		emit_change(process, hit, TRANSITION_COMPLETED, current->id);

	struct fiber *target = find_target(process, hit, 0, 0);

	if (target && target->has_returned) {
		ranges_remove(&stacks_of(process)->fibers, &target->stack);
		target = NULL;
	}
	if (target)
		target->is_cancelled |= is_on_top && !passed;
	switch_to(process, hit, target);
}

static const struct coroutine_hooks boost_coroutines = {
	.name = "boost.context",
	.plan = plan_boost,
	.decode = decode_boost,
	.hides_failures = true,
	.reads_machine_code = true,
};

const struct coroutine_hooks ucontext_coroutines = {
	.name = "ucontext",
	.plan = plan_ucontext,
	.decode = decode_ucontext,
	.hides_failures = true,
	.next = &boost_coroutines,
};
