/* Nim's two runtimes: the standard library's asyncdispatch, and chronos. */
#include "base/text.h"
#include "binary/declarations.h"
#include "features/awaits/hooks.h"
#include "features/calls/hooks.h"
#include "features/heap/hooks.h"
#include "planner/callers.h"
#include "runtimes/nim/awaits.h"

#define CONTINUER_SUFFIX "NimAsyncContinue"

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
enum { PROC, SPAWNER };
enum { AWAITED, ITERATOR, ENVIRONMENT, RESUMES_AT, OWN_FUTURE };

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

	bool is_own = is_nim_proc(symbol->name, proc->name);
	struct hook hook = {
		HOOK_CALLED,
		.args = {[PROC] = {VALUE_OF(ARGUMENT_1)}, [SPAWNER] = {{OPERAND_CONSTANT}}}};

	if (is_own)
		hook.args[SPAWNER].value = return_address_at(planning->binary, call->plain.address);
	plan_hook_at(planning, &caller, call, proc->continuer, &hook);
	return is_own ? caller.entry : 0;
}

/* What a closure's iterator has come to. With an `offset` of 0, nothing is read. */
static void read_iterator(struct hook *hook, u16 holder, i32 offset)
{
	const struct operand none = {OPERAND_CONSTANT};

	hook->args[ITERATOR].value = offset ? (struct operand)WORD_AT(holder, offset) : none;
	hook->args[ENVIRONMENT].value =
		offset ? (struct operand)WORD_AT(holder, offset + CLOSURE_ENVIRONMENT) : none;
	hook->args[RESUMES_AT].value = (struct operand)WORD_AT(RESULT(ENVIRONMENT), ITERATOR_STATE);
}

/* The environment of the callback holds the proc's iterator, and the future that it would fail. */
static struct hook waiting_hook(const struct function_body *body, const char *callee)
{
	struct hook hook = {HOOK_WAITS, .args = {[AWAITED] = {VALUE_OF(ARGUMENT_1)}}};
	i32 future = 0;

	/* A clone may take other arguments. */
	if (strchr(callee, '.'))
		return (struct hook){HOOK_WAITS, .args = {{{OPERAND_CONSTANT}}}};
	for_each_insn(insn, body)
		if (is_nim_proc(callee_of(body, insn), "fail"))
			future = offset_loaded_into(body, insn, ARGUMENT_1) ?: future;
	read_iterator(&hook, ARGUMENT_3, offset_of_closure(body));
	if (future)
		hook.args[OWN_FUTURE].value = (struct operand)WORD_AT(ARGUMENT_3, future);
	return hook;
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
		const char *callee = callee_of(&body, insn);

		if (is_nim_proc(callee, "addCallback")) {
			struct hook hook = waiting_hook(&body, callee);

			plan_hook_at(planning, &body, insn, 0, &hook);
		} else if (is_nim_proc(callee, "fail")) {
			plan_hook_at(planning, &body, insn, 0, &(struct hook){HOOK_FAILS});
		}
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

/* Of a process. In Nim 1 a proc is known by its environment, and awaited by its future. */
struct futures {
	struct map by_proc, procs;
};

static void deinit_futures(void *state)
{
	struct futures *futures = state;

	map_deinit(&futures->by_proc);
	map_deinit(&futures->procs);
}

static struct futures *futures_of(struct hooked_process *process)
{
	static const struct state_type type = {sizeof(struct futures), deinit_futures};

	return state_of(&process->states, &type);
}

static void forget_proc(struct hooked_process *process, const struct probe_hit *hit, u64 id)
{
	struct futures *futures = futures_of(process);
	u64 future = map_get(&futures->by_proc, id);

	if (map_get(&futures->procs, future) == id)
		map_remove(&futures->procs, future);
	map_remove(&futures->by_proc, id);
	awaiter_ends(process, hit, id);
}

static u64 value_at(const struct probe_hit *hit, size_t index)
{
	return index < hit->value_count ? hit->values[index].value : 0;
}

static struct await_site site_of(struct hooked_process *process, const struct probe_hit *hit,
				 u64 id)
{
	return nim_await_site(process, hit, id, value_at(hit, ITERATOR), value_at(hit, RESUMES_AT));
}

/* Of a thread: where the proc that it runs is about to pause. */
static struct await_site *next_await_of(struct hooked_process *process, const struct probe_hit *hit)
{
	static const struct state_type type = {sizeof(struct await_site)};

	return state_of(&hooked_thread_of(process, hit)->states, &type);
}

static void add_callback(struct hooked_process *process, const struct probe_hit *hit, u64 id)
{
	struct futures *futures = futures_of(process);
	struct await_site *site = next_await_of(process, hit);
	u64 future = value_at(hit, OWN_FUTURE);

	if (future && known_location(process, hit, id)) {
		map_put(&futures->by_proc, id, future);
		map_put(&futures->procs, future, id);
	}
	*site = site_of(process, hit, id);
	if (awaiter_awaits(process, hit, id, map_get(&futures->procs, value_at(hit, AWAITED))))
		site->reason = add_reason(process->namer->catalog, AWAITS_TASK, NULL);
}

static void enter_proc(struct hooked_process *process, const struct probe_hit *hit)
{
	struct transition change = {
		TRANSITION_CREATED, .id = hit->values[PROC].value,
		.location = planned_location(process, hit, hit->site->target->address)};

	if (hit->site->hook == HOOK_CALLED) {
		change.spawner = frame_of_call(process, hit->values[SPAWNER].value);
		forget_proc(process, hit, change.id);
		emit_transition(process, hit, change);
	} else {
		begin_span(process, hit, change);
		awaiter_resumes(process, hit, change.id);
	}
}

static void leave_proc(struct hooked_process *process, const struct probe_hit *hit)
{
	struct open_span span;

	if (!end_span(process, hit, &span))
		return;
	if (span.outcome == TRANSITION_PAUSED) {
		awaiter_pauses(process, hit, span.id, *next_await_of(process, hit));
	} else {
		emit_change(process, hit, span.outcome, span.id);
		forget_proc(process, hit, span.id);
	}
}

static void decode_asyncdispatch(struct hooked_process *process, const struct probe_hit *hit)
{
	struct open_span *open = innermost_span(process, hit);
	int hook = hit->site->hook;

	if (hook <= HOOK_CONTINUES) {
		enter_proc(process, hit);
	} else if (hook == HOOK_RETURNS) {
		leave_proc(process, hit);
	} else if (open && hook == HOOK_WAITS) {
		open->outcome = TRANSITION_PAUSED;
		add_callback(process, hit, open->id);
	} else if (open) {
		open->outcome = TRANSITION_FAILED;
	}
}

static const struct coroutine_hooks asyncdispatch_coroutines = {
	.name = "asyncdispatch",
	.plan = plan_asyncdispatch,
	.decode = decode_asyncdispatch,
	.reads_machine_code = true,
};

/* In chronos, every future points to the place in the source where it was made. */

#define FUTURE_LOCATION 8
/* From the future that it awaits, past its state and its error, to its iterator. */
#define CHILD_TO_CLOSURE 24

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

static struct hook continued_hook(const struct function_body *body)
{
	struct hook hook = {HOOK_CONTINUED, SITE_TAKES_LABELS};
	i32 closure = offset_of_closure(body);

	if (closure > CHILD_TO_CLOSURE) {
		hook.args[AWAITED].value =
			(struct operand)WORD_AT(REGISTER_CARRIED, closure - CHILD_TO_CLOSURE);
		read_iterator(&hook, REGISTER_CARRIED, closure);
	}
	return hook;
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
				   continued_hook(&body)};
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

/* One that no async proc stands behind is named for what made it, as
 * "chronos.sleepAsync(Duration)". */
static u32 reason_for_future(struct catalog *catalog, u32 location)
{
	const char *name = frame_name(catalog, catalog_frame(catalog, location));

	name += starts_with(name, "chronos.") ? strlen("chronos.") : 0;

	auto_free char *proc = xstrndup(name, strcspn(name, "("));

	return reason_for_proc(catalog, proc)
		       ?: add_reason(catalog,
				     starts_with(proc, "stream.transport.") ? AWAITS_SOCKET
									    : AWAITS_OTHER,
				     proc);
}

static void pause_future(struct hooked_process *process, const struct probe_hit *hit, u64 id)
{
	struct catalog *catalog = process->namer->catalog;
	struct await_site site = site_of(process, hit, id);
	u64 awaited = value_at(hit, AWAITED);
	u32 location = known_location(process, hit, awaited);

	if (has_been_awaiter(process, awaited) && awaiter_awaits(process, hit, id, awaited))
		site.reason = add_reason(catalog, AWAITS_TASK, NULL);
	else
		site.reason = location ? reason_for_future(catalog, location) : 0;
	awaiter_pauses(process, hit, id, site);
}

static void decode_chronos(struct hooked_process *process, const struct probe_hit *hit)
{
	struct open_span span;

	if (hit->site->hook == HOOK_CONTINUED) {
		if (end_span(process, hit, &span))
			pause_future(process, hit, span.id);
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
	if (hit->site->hook == HOOK_CONTINUE) {
		begin_span(process, hit, change);
		awaiter_resumes(process, hit, change.id);
	} else {
		emit_transition(process, hit, change);
		awaiter_ends(process, hit, change.id);
	}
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
	.hooks = {{&coroutines_feature, &chronos_coroutines},
		  {&calls_feature, &calls_are_coroutines},
		  {&heap_feature, &heap}},
};
