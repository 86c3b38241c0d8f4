/* Nim's two runtimes: the standard library's asyncdispatch, and chronos. */
#include <ctype.h>

#include "base/text.h"
#include "binary/declarations.h"
#include "features/coroutines/hooks.h"
#include "features/heap/hooks.h"
#include "planner/callers.h"

#define CONTINUER_SUFFIX "NimAsyncContinue"

/*
 * From "name__module_u12" or "name_7__module_12" or, with --debugger:native, "_ZN6module4nameE...".
 * The caller frees it.
 */
static char *nim_name(const char *symbol)
{
	const char *name = symbol, *module = strstr(symbol, "__");
	size_t size = module ? (size_t)(module - symbol) : strcspn(symbol, ".");

	for (const char *at = symbol + strlen("_ZN");
	     starts_with(symbol, "_ZN") && isdigit((u8)*at); at = name + size) {
		size = strtoul(at, (char **)&name, 10);
		size = strnlen(name, size);
	}
	return xstrndup(name, size);
}

static bool is_nim_proc(const char *symbol, const char *name)
{
	auto_free char *own = symbol && strstr(symbol, name) && !strstr(symbol, ".cold")
				      ? nim_name(symbol)
				      : NULL;

	return own && !strcmp(own, name);
}

/*
 * asyncdispatch makes a function for each async proc, which runs it until it must wait. Then that
 * adds a callback; if the proc has raised, it fails the future; else the proc has completed.
 */

enum { HOOK_CALLED, HOOK_CONTINUES, HOOK_RETURNS, HOOK_WAITS, HOOK_FAILS };

struct async_proc {
	u64 continuer;
	char *name;
	struct callers callers;
};

/* Returns the function that starts it there, or 0 if that call only resumes it. */
static u64 plan_start(struct hook_planning *planning, const struct async_proc *proc,
		      u64 return_address)
{
	auto_body struct function_body caller = {0};
	const struct insn *call = insn_ending_at(&caller, planning->binary, return_address);
	const struct symbol *symbol =
		call ? symbols_at(&planning->binary->symbols, caller.entry) : NULL;

	if (!symbol || call->plain.target != proc->continuer ||
	    strstr(symbol->name, "colonanonymous") || strstr(symbol->name, CONTINUER_SUFFIX))
		return 0;
	plan_hook_at(planning, &caller, call, proc->continuer,
		     &(struct hook){HOOK_CALLED, 0, {{VALUE_OF(ARGUMENT_1)}}});
	return is_nim_proc(symbol->name, proc->name) ? caller.entry : 0;
}

static void plan_proc(struct hook_planning *planning, const struct async_proc *proc)
{
	static const struct span_hooks hooks = {{HOOK_CONTINUES, 0, {{VALUE_OF(ARGUMENT_1)}}},
						{HOOK_RETURNS, SITE_TAKES_LABELS}};
	struct source_frame source = {0};
	auto_body struct function_body body = {0};

	vec_for_each(address, &proc->callers.return_addresses) {
		u64 starter = plan_start(planning, proc, *address);

		source = starter ? function_declaration(binary_dwarf(planning->binary), starter)
				 : source;
	}
	if (!source.file || !ends_with(source.file, ".nim") ||
	    ends_with(source.file, "/asyncmacro.nim"))
		source.file = NULL;
	source.name = proc->name;
	plan_add_location(planning->plan, proc->continuer, source);
	if (!function_body_init(&body, planning->binary, proc->continuer))
		return;
	plan_span(planning, &body, NULL, proc->continuer, &hooks);
	for_each_insn(insn, &body) {
		if (is_nim_proc(callee_of(&body, insn), "addCallback"))
			plan_hook_at(planning, &body, insn, 0, &(struct hook){HOOK_WAITS});
		else if (is_nim_proc(callee_of(&body, insn), "fail"))
			plan_hook_at(planning, &body, insn, 0, &(struct hook){HOOK_FAILS});
	}
}

static bool plan_asyncdispatch(struct hook_planning *planning)
{
	auto_vec VEC(struct async_proc) procs = {0};
	auto_map struct map by_entry = {0};

	vec_for_each(symbol, &planning->binary->symbols.sorted) {
		if (!strstr(symbol->name, CONTINUER_SUFFIX) || strchr(symbol->name, '.'))
			continue;

		auto_free char *name = nim_name(symbol->name);
		const char *suffix = strstr(name, CONTINUER_SUFFIX);

		if (suffix)
			vec_push(&procs, {symbol->address, xstrndup(name, suffix - name)});
	}
	vec_for_each(proc, &procs)
		map_put_pointer(&by_entry, proc->continuer, &proc->callers);

	bool is_used = procs.count, is_loaded = is_used && load_for_hooks(planning);

	if (is_loaded)
		find_callers(planning->binary, &by_entry);
	vec_for_each(proc, &procs) {
		if (is_loaded)
			plan_proc(planning, proc);
		callers_deinit(&proc->callers);
		free(proc->name);
	}
	return is_used;
}

static void decode_asyncdispatch(struct hooked_process *process, const struct probe_hit *hit)
{
	struct open_span *open = innermost_span(process, hit), ended;
	int hook = hit->site->hook;

	if (hook <= HOOK_CONTINUES)
		(hook == HOOK_CALLED ? emit_transition : begin_span)(
			process, hit,
			(struct transition){TRANSITION_CREATED, .id = hit->values->value,
					    .location = planned_location(
						    process, hit, hit->site->target->address)});
	else if (hook == HOOK_RETURNS && end_span(process, hit, &ended))
		emit_change(process, hit, ended.outcome, ended.id);
	else if (hook != HOOK_RETURNS && open)
		open->outcome = hook == HOOK_WAITS ? TRANSITION_PAUSED : TRANSITION_FAILED;
}

static const struct coroutine_hooks asyncdispatch_coroutines = {
	.name = "asyncdispatch",
	.plan = plan_asyncdispatch,
	.decode = decode_asyncdispatch,
	.reads_machine_code = true,
};

/* In chronos, every future points to the place in the source where it was made. */

#define FUTURE_LOCATION 8

enum { HOOK_INIT, HOOK_CONTINUE, HOOK_CONTINUED, HOOK_FINISH };
enum { FUTURE, STATE, LOCATION, PROCEDURE, FILE_NAME, LINE };
enum future_state { PENDING, COMPLETED, CANCELLED, FAILED };

static struct hook future_hook(int number, enum machine_register state, struct operand location)
{
	return (struct hook){number,
			     number == HOOK_FINISH ? SITE_TAKES_LABELS : 0,
			     {[FUTURE] = {VALUE_OF(ARGUMENT_1)},
			      [STATE] = {VALUE_OF(state)},
			      [LOCATION] = {location},
			      [PROCEDURE] = {WORD_AT(RESULT(LOCATION), 0), .form = READ_STRING,
					     .describes = true},
			      [FILE_NAME] = {WORD_AT(RESULT(LOCATION), 8), .form = READ_STRING},
			      [LINE] = {WORD_AT(RESULT(LOCATION), 16)}}};
}

static u64 find_proc(const struct binary *binary, const char *name, const char *module)
{
	vec_for_each(symbol, &binary->symbols.sorted)
		if (strstr(symbol->name, module) && !strchr(symbol->name, '.') &&
		    is_nim_proc(symbol->name, name))
			return symbol->address;
	return 0;
}

static bool plan_chronos(struct hook_planning *planning)
{
	const struct operand own_location = WORD_AT(ARGUMENT_1, FUTURE_LOCATION);
	u64 continuer = find_proc(planning->binary, "futureContinue", "asyncfutures");
	auto_body struct function_body body = {0};

	if (!continuer || !load_for_hooks(planning) ||
	    !function_body_init(&body, planning->binary, continuer))
		return continuer;

	u64 init = find_proc(planning->binary, "internalInitFutureBase", "futures");
	u64 finish = find_proc(planning->binary, "finish", "asyncfutures");
	struct span_hooks hooks = {future_hook(HOOK_CONTINUE, ARGUMENT_1, own_location),
				   {HOOK_CONTINUED, SITE_TAKES_LABELS}};
	struct hook init_hook = future_hook(HOOK_INIT, ARGUMENT_3, register_plus(ARGUMENT_2, 0));
	struct hook finish_hook = future_hook(HOOK_FINISH, ARGUMENT_2, own_location);

	if (!init || !finish) {
		note_unseen(planning,
			    "its futures are not followed, as the functions that start and finish "
			    "them were inlined; build without -d:lto");
		return true;
	}
	plan_entry_hook(planning, init, &init_hook);
	plan_entry_hook(planning, finish, &finish_hook);
	plan_span(planning, &body, NULL, continuer, &hooks);
	return true;
}

static u32 location_of_future(struct hooked_process *process, const struct read_value *values)
{
	if (values[LINE].is_known) {
		auto_free char *name = text_of(&values[PROCEDURE]),
			       *file = text_of(&values[FILE_NAME]);
		struct source_frame source = {name ?: "[unnamed future]", file, values[LINE].value};

		map_put(&process->frames, values[LOCATION].value, location_named(process, source));
	}
	return map_get(&process->frames, values[LOCATION].value);
}

static void decode_chronos(struct hooked_process *process, const struct probe_hit *hit)
{
	struct open_span span;

	if (hit->site->hook == HOOK_CONTINUED) {
		if (end_span(process, hit, &span))
			emit_change(process, hit, TRANSITION_PAUSED, span.id);
		return;
	}

	enum future_state state = (u8)hit->values[STATE].value;
	struct transition change = {.flags = PROVES_ALIVE,
				    .id = hit->values[FUTURE].value,
				    .location = location_of_future(process, hit->values)};

	if (hit->site->hook == HOOK_INIT)
		change.kind = state == PENDING ? TRANSITION_CREATED : TRANSITION_STILLBORN;
	else
		change.kind = state == CANCELLED ? TRANSITION_CANCELLED
			      : state == FAILED	 ? TRANSITION_FAILED
						 : TRANSITION_COMPLETED;
	(hit->site->hook == HOOK_CONTINUE ? begin_span : emit_transition)(process, hit, change);
}

static const char *explain_stripped(const struct binary *binary)
{
	return elf_file_has_text(binary->elf, "asyncfutures.nim")
		       ? "its async procs are not followed, as it is stripped; keep its symbols, "
			 "or give --debug-dir"
		       : NULL;
}

static const struct coroutine_hooks chronos_coroutines = {
	.name = "chronos",
	.plan = plan_chronos,
	.decode = decode_chronos,
	.reads_machine_code = true,
	.unfollowed = {"Nim's async procs", .symbols = {"NimAsyncContinue", "futureContinue"}},
	.explain_stripped = explain_stripped,
	.next = &asyncdispatch_coroutines,
};

static const struct heap_hooks heap = {
	.hidden = {OWN_HEAP("Nim, unless it is built with -d:useMalloc,") TRY_GROWTH, "NimMain"}};

const struct runtime nim_runtime = {
	.name = "nim",
	.hooks = {{&coroutines_feature, &chronos_coroutines}, {&heap_feature, &heap}},
};
