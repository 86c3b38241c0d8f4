/*
 * A C++20 coroutine's frame begins with a pointer to the function that resumes it, which is null
 * once it is done. So it is created where that pointer is stored, and runs while that is called.
 */
#include "abi/cxx20.h"
#include "base/text.h"
#include "binary/declarations.h"
#include "binary/demangle.h"
#include "features/awaits/hooks.h"
#include "features/calls/hooks.h"
#include "planner/callers.h"
#include "runtimes/cxx20/continuations.h"
#include "runtimes/cxx20/suspensions.h"

/* A compiler takes the pointer before a loop, and stores it within. */
#define MAX_CREATION_INSNS 2000

enum {
	HOOK_CREATED,
	HOOK_INLINED, /* the same, and what it does until it first suspends is out of sight */
	HOOK_STARTED,
	HOOK_RESUMED,
	HOOK_SUSPENDED,
	HOOK_HANDS_OVER, /* the same, by a jump */
	HOOK_FREES,
	HOOK_RAISES,
	HOOK_DESTROYED
};
enum { FRAME, RESUMER, INDEX, PROMISE, REFERENCES, SPAWNER = RESUMER };

struct coroutine_code {
	u64 resumer;
	char *symbol; /* without its suffix. With clang, that of the function which creates it */
	bool is_of_clang;
	struct suspensions suspensions;
	struct callers users;
};

typedef VEC(struct coroutine_code) code_list;

/* The length of what precedes the suffix, or 0. Clones and ThinLTO add others after it. */
static size_t stem_before(const char *symbol, const char *suffix)
{
	const char *found = strstr(symbol, suffix), *rest = found ? found + strlen(suffix) : NULL;

	if (!found || !starts_with(symbol, "_Z") ||
	    (*rest && !starts_with(rest, ".llvm.") && !starts_with(rest, ".lto_priv.")))
		return 0;
	return found - symbol;
}

static void plan_calls_within(struct hook_planning *planning, const struct function_body *body)
{
	static const struct hook frees = {HOOK_FREES, SITE_TAKES_LABELS, {{VALUE_OF(ARGUMENT_1)}}};

	for_each_insn(insn, body) {
		const char *callee = callee_of(body, insn) ?: "";

		if (starts_with(callee, "_ZdlPv"))
			plan_hook_at(planning, body, insn, 0, &frees);
		else if (starts_with(callee, "_ZSt17current_exceptionv") ||
			 strstr(callee, "19unhandled_exception"))
			plan_hook_at(planning, body, insn, 0, &(struct hook){HOOK_RAISES});
	}
}

static struct hook frame_hook(int number, const struct coroutine_code *code, u16 frame)
{
	struct resume_index index = code->suspensions.index;
	i32 promise_size = index.size ? index.offset - PROMISE_OFFSET : 0;

	promise_size = (i32)min_u64(promise_size, MAX_PROMISE_WORDS * sizeof(u64));
	return (struct hook){number, .args = {[FRAME] = {VALUE_OF(frame)},
					      [RESUMER] = {WORD_AT(frame, 0)},
					      [INDEX] = {register_plus(frame, index.offset),
							 {OPERAND_CONSTANT, 0, index.size},
							 READ_SIZED_TEXT},
					      [PROMISE] = {register_plus(frame, PROMISE_OFFSET),
							   {OPERAND_CONSTANT, 0, promise_size},
							   READ_SIZED_TEXT}}};
}

/* Whether it may be a jump to another coroutine. */
static bool may_transfer(const struct function_body *body, const struct insn *exit)
{
	const char *callee = callee_of(body, exit) ?: "";

	return exit->may_leave || stem_before(callee, ".resume") || stem_before(callee, ".actor");
}

/* From `insn` or, with NULL, from the entry, until the coroutine suspends. */
static void plan_run(struct hook_planning *planning, const struct coroutine_code *code,
		     const struct function_body *body, const struct insn *insn, struct hook begin)
{
	struct span_hooks hooks = {begin, frame_hook(HOOK_SUSPENDED, code, REGISTER_CARRIED)};
	struct plan *plan = planning->plan;
	size_t first = plan->sites.count;

	hooks.end.flags = SITE_TAKES_LABELS;
	hooks.end.args[REFERENCES] = (struct fetch_arg){
		VALUE_OF(REGISTER_CARRIED), CHAIN_OF(cxx20_chain_reader, 0), READ_OWN_FORM};
	plan_span(planning, body, insn, code->resumer, &hooks);
	for (size_t i = first; i < plan->sites.count; i++) {
		struct planned_site *site = &plan->sites.items[i];
		const struct insn *exit = insn_at(body->parts.items, site->address);

		if (site->hook == HOOK_SUSPENDED && exit && may_transfer(body, exit))
			site->hook = HOOK_HANDS_OVER;
	}
	plan_calls_within(planning, body);
}

/* Whether that is the coroutine's own function, and no caller into which it was inlined. */
static bool is_starter(const struct binary *binary, const struct coroutine_code *code, u64 entry)
{
	const struct symbol *symbol = symbols_at(&binary->symbols, entry);

	if (!symbol || !starts_with(symbol->name, "_Z"))
		return false;
	return code->is_of_clang ? !strcmp(code->symbol, symbol->name)
				 : strstr(code->symbol, symbol->name) != NULL;
}

static void plan_creation(struct hook_planning *planning, const struct coroutine_code *code,
			  const struct function_body *body, const struct insn *store,
			  struct operand frame)
{
	bool is_own = is_starter(planning->binary, code, body->entry);
	struct hook hook = {HOOK_CREATED,
			    .args = {[FRAME] = {frame}, [SPAWNER] = {{OPERAND_CONSTANT}}}};

	if (is_own)
		hook.args[SPAWNER].value =
			return_address_at(planning->binary, store->plain.address);
	/* g++ calls the resumer at once, unless that is small. */
	if (is_own && code->suspensions.starter_runs)
		hook.number = HOOK_STARTED;
	else if (code->is_of_clang)
		hook.number = HOOK_INLINED;
	if (hook.number == HOOK_STARTED)
		plan_run(planning, code, body, store, hook);
	else
		plan_hook_at(planning, body, store, code->resumer, &hook);
}

/* Follows the pointer through the registers, to where it is stored. */
static void plan_creations(struct hook_planning *planning, const struct coroutine_code *code,
			   u64 reference)
{
	auto_body struct function_body body = {0};
	const struct insn *use = insn_ending_at(&body, planning->binary, reference);
	u64 holders = 0;

	for (const struct insn *insn = use;
	     use && insn <= vec_last(&body.parts.items->insns) && insn - use < MAX_CREATION_INSNS;
	     insn++) {
		struct data_flow flow = data_flow_of(&body, insn);
		bool has_pointer = insn == use || (flow.is_copy && flow.reads & holders);

		if (insn == use &&
		    (!flow.is_copy || (flow.constant != code->resumer && !flow.loaded_from)))
			break;
		if (has_pointer && flow.stored_to.kind && flow.stored_to.base != REGISTER_SP &&
		    flow.stored_to.offset >= 0)
			plan_creation(planning, code, &body, insn, flow.stored_to);
		holders = has_pointer ? holders | flow.writes : holders & ~flow.writes;
		holders &= insn->plain.flow == FLOW_CALL ? CALLEE_SAVED : UINT64_MAX;
		if (!holders)
			break;
	}
}

static u64 find_starter(const struct binary *binary, const struct coroutine_code *code)
{
	vec_for_each(reference, &code->users.references) {
		u64 entry = function_around(binary, *reference - 1).start;

		if (is_starter(binary, code, entry))
			return entry;
	}
	return 0;
}

static void plan_runs(struct hook_planning *planning, struct coroutine_code *code)
{
	struct source_frame source =
		function_declaration(binary_dwarf(planning->binary), code->resumer);
	auto_buffer struct buffer storage = {0};
	auto_body struct function_body body = {0};
	auto_body struct function_body starter = {0};

	source.name = demangle(code->symbol, &storage);
	plan_add_location(planning->plan, code->resumer, source);
	if (!function_body_init(&body, planning->binary, code->resumer))
		return;

	bool has_starter = function_body_init(&starter, planning->binary,
					      find_starter(planning->binary, code));

	code->suspensions =
		plan_suspensions(planning, &body, has_starter ? &starter : NULL, code->is_of_clang);
	plan_run(planning, code, &body, NULL, frame_hook(HOOK_RESUMED, code, ARGUMENT_1));
}

/* The code may take the pointer itself, or load it from among the constants. */
static void find_users(const struct binary *binary, code_list *codes)
{
	SCOPED(pointers) pointers = pointers_of(binary->elf);
	auto_map struct map by_address = {0};
	auto_vec address_list places = {0};

	vec_for_each(code, codes)
		map_put_pointer(&by_address, code->resumer, &code->users);
	find_pointers(&pointers, &by_address, &places);
	vec_for_each(place, &places)
		if (map_get(&by_address, pointer_at(&pointers, *place)))
			map_put(&by_address, *place,
				map_get(&by_address, pointer_at(&pointers, *place)));
	find_callers(binary, &by_address);
}

static void plan_all(struct hook_planning *planning, code_list *codes)
{
	find_users(planning->binary, codes);
	vec_for_each(code, codes) {
		plan_runs(planning, code);
		vec_for_each(reference, &code->users.references)
			plan_creations(planning, code, *reference);
	}
	vec_for_each(symbol, &planning->binary->symbols.sorted)
		if (stem_before(symbol->name, ".destroy") || stem_before(symbol->name, ".cleanup"))
			plan_entry_hook(
				planning, symbol->address,
				&(struct hook){HOOK_DESTROYED,
					       0,
					       {{VALUE_OF(ARGUMENT_1)}, {WORD_AT(ARGUMENT_1, 0)}}});
}

static bool plan_cpp(struct hook_planning *planning)
{
	auto_vec code_list codes = {0};

	vec_for_each(symbol, &planning->binary->symbols.sorted) {
		size_t of_clang = stem_before(symbol->name, ".resume"),
		       stem = of_clang ?: stem_before(symbol->name, ".actor");

		if (stem)
			vec_push(&codes, {symbol->address, xstrndup(symbol->name, stem), of_clang});
	}

	bool is_used = codes.count;

	if (is_used && load_for_hooks(planning))
		plan_all(planning, &codes);
	vec_for_each(code, &codes) {
		callers_deinit(&code->users);
		free(code->symbol);
	}
	return is_used;
}

/* Of a thread: the coroutine whose next run is only its destruction. */
static const struct state_type ended_state = {sizeof(u64)};

/* Whether the hit has read that index of g++'s. */
static bool is_at(const struct probe_hit *hit, u16 index)
{
	struct bytes read = hit->values[INDEX].text;

	return read.size == sizeof(index) && bytes_uint(&read, sizeof(index)) == index;
}

static void forget(struct hooked_process *process, const struct probe_hit *hit, u64 id)
{
	awaiter_ends(process, hit, id);
	continuations_forget(process, id);
}

static void finish(struct hooked_process *process, const struct probe_hit *hit,
		   enum transition_kind how, u64 id)
{
	emit_change(process, hit, how, id);
	forget(process, hit, id);
}

static u32 spawner_of(struct hooked_process *process, const struct probe_hit *hit)
{
	struct catalog *catalog = process->namer->catalog;
	u32 spawner = frame_of_call(process, hit->values[SPAWNER].value);
	struct frame frame = *catalog_frame(catalog, spawner);

	if (!frame.file ||
	    !plan_location(&hit->plan->plan,
			   closing_line_key(catalog_string(catalog, frame.file), frame.line)))
		return spawner;
	frame.line = 0;
	return catalog_add_frame(catalog, frame);
}

static void resume(struct hooked_process *process, const struct probe_hit *hit)
{
	u64 *ended_id = state_of(&hooked_thread_of(process, hit)->states, &ended_state);
	struct transition change = {
		TRANSITION_CREATED, .id = hit->values[FRAME].value,
		.location = planned_location(process, hit, hit->site->target->address)};
	/* g++ destroys one by resuming it. */
	bool is_destruction = hit->site->hook == HOOK_RESUMED && *ended_id == change.id;

	*ended_id = 0;
	if (hit->site->hook != HOOK_RESUMED) {
		change.spawner = spawner_of(process, hit);
		forget(process, hit, change.id);
		emit_transition(process, hit, change);
	} else if (!is_destruction && !is_at(hit, INDEX_OF_CREATION)) {
		continuations_at_resume(process, hit, change.id, hit->values[PROMISE].text);
	}
	if (hit->site->hook == HOOK_INLINED)
		process->unseen =
			"clang inlined the start of some coroutines, so what those do before they "
			"first suspend is missing from their rows, and counts for their callers; "
			"-fno-inline-functions, or [[gnu::noinline]] on them, brings it back";
	if (hit->site->hook >= HOOK_STARTED && !is_destruction) {
		begin_span(process, hit, change);
		awaiter_resumes(process, hit, change.id);
	}
}

static struct await_site await_site_of(struct hooked_process *process, const struct probe_hit *hit)
{
	struct catalog *catalog = process->namer->catalog;
	struct bytes index = hit->values[INDEX].text;

	if (!index.size)
		return (struct await_site){0};

	u64 key = suspension_key(hit->site->target->address, bytes_uint(&index, index.size));
	u32 reason = is_at(hit, INDEX_OF_START) ? add_reason(catalog, AWAITS_OTHER, "start") : 0;
	const struct frame *place = catalog_frame(catalog, planned_location(process, hit, key));

	return (struct await_site){place->file, place->line, reason};
}

/* Had it freed itself, something else would be there. */
static void suspend(struct hooked_process *process, const struct probe_hit *hit)
{
	const struct read_value *resumer = &hit->values[RESUMER];
	struct open_span span;

	if (!end_span(process, hit, &span))
		return;

	bool goes_on = !hit->values[FRAME].value ||
		       (resumer->is_known &&
			plan_location(&hit->plan->plan, resumer->value - load_bias(hit)));

	if (!goes_on) {
		finish(process, hit, span.outcome, span.id);
		return;
	}
	continuations_at_suspension(process, hit,
				    &(struct suspension){span.id, hit->values[PROMISE].text,
							 hit->values[REFERENCES].text,
							 hit->site->hook == HOOK_HANDS_OVER});
	awaiter_pauses(process, hit, span.id, await_site_of(process, hit));
}

/* The one that it has handed over to can destroy it while its own call is still open. */
static void destroy(struct hooked_process *process, const struct probe_hit *hit)
{
	struct hooked_thread *thread = hooked_thread_of(process, hit);
	u64 *ended_id = state_of(&thread->states, &ended_state);
	struct transition change = {hit->values[RESUMER].value ? TRANSITION_CANCELLED
							       : TRANSITION_COMPLETED,
				    .id = hit->values[FRAME].value};

	for (size_t i = thread->spans.count; i-- && thread->spans.count - i < 4;) {
		struct open_span *span = &thread->spans.items[i];

		if (span->id == change.id) {
			change.kind = span->outcome;
			span->id = 0;
		}
	}
	*ended_id = change.id;
	finish(process, hit, change.kind, change.id);
}

static void decode_cpp(struct hooked_process *process, const struct probe_hit *hit)
{
	struct open_span *span = innermost_span(process, hit);

	if (hit->site->hook <= HOOK_RESUMED) {
		resume(process, hit);
	} else if (hit->site->hook <= HOOK_HANDS_OVER) {
		suspend(process, hit);
	} else if (hit->site->hook == HOOK_DESTROYED) {
		destroy(process, hit);
	} else if (span && hit->site->hook == HOOK_RAISES) {
		span->outcome = TRANSITION_FAILED;
	} else if (span && span->id == hit->values[FRAME].value) {
		finish(process, hit, span->outcome, span->id);
		span->id = 0;
	}
}

static const char *explain_stripped(const struct binary *binary)
{
	return uses_any(binary, "_Znwm,__gxx_personality_v0")
		       ? "it is stripped, so any C++20 coroutines in it are not followed; keep its "
			 "symbols, or give --debug-dir"
		       : NULL;
}

static const struct coroutine_hooks cxx20_coroutines = {
	.name = "c++20",
	.plan = plan_cpp,
	.decode = decode_cpp,
	.reads_machine_code = true,
	.unfollowed = {"C++20's coroutines", .symbols = {".actor", ".resume"}},
	.explain_stripped = explain_stripped,
};

const struct runtime cxx20_runtime = {.name = "cxx20",
				      .hooks = {{&coroutines_feature, &cxx20_coroutines},
						{&calls_feature, &calls_are_coroutines}}};
