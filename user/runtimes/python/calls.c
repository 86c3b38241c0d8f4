/*
 * A call of an async function makes a coroutine, which its caller frees as soon as the await is
 * over. So those two moments bound it, even if it never pauses. A request makes dozens, so on a
 * busy server they are left to the await chains.
 */
#include "base/text.h"
#include "binary/idioms.h"
#include "features/calls/hooks.h"
#include "planner/callers.h"
#include "runtimes/python/coroutines.h"
#include "runtimes/python/objects.h"
#include "runtimes/python/unwinder.h"

#define TYPE_DEALLOC 48
#define MAX_INSNS_TO_CALL 12

/* A hook's number is one of these, plus the minor version times HOOKS. */
enum { HOOK_MADE, HOOK_FREED, HOOKS };
enum { OBJECT };
enum { CODE = PYTHON_OUTCOME_ARGS, NAME, FILE_NAME, LINE };

/* If the instruction makes the type a first argument, that call. It allocates one of that type. */
static const struct insn *call_with_type(const struct function_body *body, const struct insn *use,
					 const struct map *places)
{
	const struct insn *last = vec_last(&body->parts.items->insns);
	struct data_flow flow = data_flow_of(body, use);

	if (!flow.is_copy || flow.writes != 1U << ARGUMENT_1 ||
	    !map_get(places, flow.loaded_from ?: flow.constant))
		return NULL;
	for (const struct insn *insn = use + 1; insn < last && insn - use < MAX_INSNS_TO_CALL;
	     insn++) {
		if (insn->plain.flow == FLOW_CALL)
			return insn;
		if (!falls_through(insn) || insn->traits.written & 1U << ARGUMENT_1)
			break;
	}
	return NULL;
}

static void plan_making(struct hook_planning *planning, u64 type, u32 minor)
{
	const struct hook hook = {(int)minor * HOOKS + HOOK_MADE,
				  .args = {[OBJECT] = {VALUE_OF(RESULT_REGISTER)}},
				  .is_optional = true};
	SCOPED(callers) users = {0};
	auto_map struct map places = {0};

	map_put_pointer(&places, type, &users);
	for_each_relocation(relocation, planning->binary->elf)
		if (!strcmp(relocation.symbol, "PyCoro_Type"))
			map_put_pointer(&places, relocation.place, &users);
	find_callers(planning->binary, &places);
	vec_for_each(reference, &users.references) {
		auto_body struct function_body body = {0};
		const struct insn *use = insn_ending_at(&body, planning->binary, *reference);
		const struct insn *call = use ? call_with_type(&body, use, &places) : NULL;

		if (call)
			plan_hook_at(planning, &body, call + 1, type, &hook);
	}
}

/* Generators are freed by the same function, so the key is the type to tell them by. */
static bool plan_freeing(struct hook_planning *planning, const struct python_source *python,
			 u64 type)
{
	SCOPED(pointers) pointers = pointers_of(planning->binary->elf);
	auto_body struct function_body body = {0};
	u32 minor = python->minor;
	struct hook hook = {
		(int)minor * HOOKS + HOOK_FREED,
		SITE_TAKES_LABELS,
		{[OBJECT] = {VALUE_OF(ARGUMENT_1)},
		 [CODE] = {WORD_AT(RESULT(OBJECT), COROUTINE_CODE(minor))},
		 [NAME] = {WORD_AT(RESULT(CODE), CODE_NAME), .form = READ_BYTES, .describes = 1},
		 [FILE_NAME] = {WORD_AT(RESULT(CODE), CODE_FILE), .form = READ_BYTES},
		 [LINE] = {WORD_AT(RESULT(CODE), CODE_LINE(minor))}},
		.is_optional = true};

	read_python_outcome(&hook, planning->binary->elf, python);
	if (!function_body_init(&body, planning->binary,
				pointer_at(&pointers, type + TYPE_DEALLOC)))
		return false;
	plan_hook_at(planning, &body, insn_at(body.parts.items, body.entry), type, &hook);
	return true;
}

static u32 location_of(struct hooked_process *process, const struct probe_hit *hit, u32 minor)
{
	const struct read_value *values = hit->values;

	if (values[LINE].is_known)
		map_put(&process->frames, values[CODE].value,
			python_location_of(process, minor, values[NAME].text,
					   values[FILE_NAME].text, values[LINE].value) |
				1ULL << 32);
	return map_get(&process->frames, values[CODE].value);
}

static void decode(struct hooked_process *process, const struct probe_hit *hit)
{
	u32 minor = hit->site->hook / HOOKS;
	u64 coroutine = hit->values[OBJECT].value;

	if (hit->site->hook % HOOKS == HOOK_MADE) {
		emit_async_step(process, hit, ASYNC_MADE, 0, coroutine);
		return;
	}

	u32 location = location_of(process, hit, minor);

	if (hit->values[PYTHON_TYPE_ARG].value != hit->site->target->address + load_bias(hit))
		return;

	enum transition_kind outcome = python_outcome_of(hit, minor);

	emit_async_step(process, hit, outcome == TRANSITION_COMPLETED ? ASYNC_FREED : ASYNC_UNWOUND,
			outcome == TRANSITION_CREATED ? 0 : location, coroutine);
}

static const struct coroutine_hooks own_hooks = {.decode = decode};

static void plan(struct async_planning *planning)
{
	struct hook_planning *hooks = &planning->hooks;
	struct python_source python = {0};
	u64 type = defined_address(hooks->binary->elf, "PyCoro_Type");

	planning->needs_tasks =
		starts_with(path_basename(hooks->binary->source->path), "_asyncio.");
	if (!type)
		return;
	free(find_python(hooks->binary->elf, &python));
	hooks->owner = &own_hooks;
	if (!python_layout_of(python.minor) || python.strings.header_extra ||
	    !load_for_hooks(hooks) || !plan_freeing(hooks, &python, type))
		return;
	if (machine.follows_all_runtimes)
		plan_making(hooks, type, python.minor);
	planning->needs_tasks = planning->has_found = true;
}

const struct async_hooks python_calls = {plan, &own_hooks, .source_suffix = ".py"};
