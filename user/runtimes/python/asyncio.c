/*
 * CPython's Task is written in C. It is made in its type's __init__, and runs within a call of its
 * step wrapper or of its wake-up method. Tables in the file point to all three, stripped or not.
 */
#include <glob.h>

#include "base/text.h"
#include "runtimes/python/coroutines.h"
#include "runtimes/python/objects.h"

#define FIRST_WITH_EAGER_TASKS 12
#define WRAPPER_TASK 16
#define TASK_EXCEPTION 48
#define SPEC_SLOTS 24
#define MAX_SLOTS 128

/* A hook's number is one of these, plus the minor version times HOOKS. */
enum { HOOK_INIT, HOOK_STEP, HOOK_END, HOOKS };
enum { TASK, COROUTINE };
enum { STATE, EXCEPTION, CHAIN };

/* Where a static type has it, and its number in a PyType_Spec. */
static const struct type_slot {
	u64 offset;
	u32 number;
} call_slot = {128, 50}, init_slot = {296, 60};

static u64 slot_of_spec(const struct pointers *pointers, u64 spec, u32 number)
{
	u64 slots = pointer_at(pointers, spec + SPEC_SLOTS);

	for (u64 at = slots; slots && at < slots + 16 * (u64)MAX_SLOTS && pointer_at(pointers, at);
	     at += 16)
		if ((u32)pointer_at(pointers, at) == number)
			return pointer_at(pointers, at + 8);
	return 0;
}

/* In either kind of table, the size follows the name. With a size of 0, any will do. */
static u64 find_slot(const struct binary *binary, const struct pointers *pointers, const char *type,
		     struct type_slot slot, u32 size, bool is_static)
{
	auto_vec address_list places = {0};

	find_pointers_to_bytes(pointers, bytes_of(type, strlen(type) + 1), strlen("_asyncio."),
			       &places);
	vec_for_each(place, &places) {
		u64 function = is_static ? pointer_at(pointers, *place - TYPE_NAME_AT + slot.offset)
					 : slot_of_spec(pointers, *place, slot.number);

		if ((!size || (u32)pointer_at(pointers, *place + 8) == size) &&
		    is_function_start(binary, function))
			return function;
	}
	return 0;
}

static u64 find_method(const struct binary *binary, const struct pointers *pointers,
		       const char *name)
{
	auto_vec address_list places = {0};

	find_pointers_to_bytes(pointers, bytes_of(name, strlen(name) + 1), 0, &places);
	vec_for_each(place, &places)
		if (is_function_start(binary, pointer_at(pointers, *place + 8)))
			return pointer_at(pointers, *place + 8);
	return 0;
}

static void plan_task_span(struct hook_planning *planning, const struct python_layout *layout,
			   u64 entry, int number, struct operand task, struct operand coroutine)
{
	int base = (int)layout->minor * HOOKS;
	struct span_hooks hooks = {{base + number, 0, {[TASK] = {task}, [COROUTINE] = {coroutine}}},
				   {base + HOOK_END,
				    SITE_TAKES_LABELS,
				    {[STATE] = {WORD_AT(REGISTER_CARRIED, layout->future_state)},
				     [EXCEPTION] = {WORD_AT(REGISTER_CARRIED, TASK_EXCEPTION)}}},
				   .follows_tail_calls = true};

	if (number == HOOK_INIT)
		hooks.begin.args[TASK] = fetch_from_python(planning, layout, PYTHON_CALLERS, task);
	hooks.end.args[CHAIN] = fetch_from_python(planning, layout, PYTHON_CHAIN_OF_TASK,
						  register_plus(REGISTER_CARRIED, 0));
	read_python_coroutine(&hooks.begin, COROUTINE, layout->minor);
	if (number == HOOK_INIT && layout->minor < FIRST_WITH_EAGER_TASKS)
		plan_entry_hook(planning, entry, &hooks.begin);
	else
		plan_call_span(planning, entry, &hooks);
}

static bool plan_tasks(struct hook_planning *planning, const struct python_layout *layout)
{
	const struct binary *binary = planning->binary;
	const struct operand own_coroutine = WORD_AT(RESULT(TASK), layout->coroutine);
	SCOPED(pointers) pointers = pointers_of(binary->elf);
	bool is_static = layout->minor == 11;
	u64 init = find_slot(binary, &pointers, "_asyncio.Task", init_slot, layout->task_size,
			     is_static);
	u64 step = find_slot(binary, &pointers, "TaskStepMethWrapper", call_slot, 0, is_static);
	u64 wakeup = find_method(binary, &pointers, "task_wakeup");

	if (!init || !step || !wakeup)
		return false;
	plan_task_span(planning, layout, init, HOOK_INIT, (struct operand)VALUE_OF(ARGUMENT_1),
		       (struct operand)WORD_AT(ARGUMENT_2, layout->first_item));
	plan_task_span(planning, layout, step, HOOK_STEP,
		       (struct operand)WORD_AT(ARGUMENT_1, WRAPPER_TASK), own_coroutine);
	plan_task_span(planning, layout, wakeup, HOOK_STEP, (struct operand)VALUE_OF(ARGUMENT_1),
		       own_coroutine);
	return true;
}

/* Of an interpreter from 3.11 on, or of a file such as _asyncio.cpython-312-x86_64-linux-gnu.so. */
static u32 minor_of(const struct binary *binary)
{
	const char *name = path_basename(binary->source->path), *tag = strstr(name, ".cpython-3");

	if (starts_with(name, "_asyncio."))
		return tag ? min_u64(strtoul(tag + strlen(".cpython-3"), NULL, 10), UINT8_MAX) : 0;

	u64 version = exported_address(binary->elf, "Py_Version");

	return version ? python_minor_at(binary->elf, version) : 0;
}

static bool plan_asyncio(struct hook_planning *planning)
{
	u32 minor = minor_of(planning->binary);

	if (!minor || !elf_file_has_text(planning->binary->elf, "_asyncio.Task") ||
	    !load_for_hooks(planning))
		return false;
	if (python_layout_of(minor) && plan_tasks(planning, python_layout_of(minor)))
		return true;
	note_unseen(planning,
		    "its tasks are not followed, as it is of Python 3.%u, and this profbpf knows "
		    "the usual builds of 3.%u to 3.%u, with the GIL",
		    minor, OLDEST_ASYNC_PYTHON, NEWEST_ASYNC_PYTHON);
	return true;
}

static void begin_step(struct hooked_process *process, const struct probe_hit *hit, bool is_new)
{
	struct transition change = {
		TRANSITION_CREATED, is_new ? STARTS_CREATION : 0, .id = hit->values[TASK].value,
		.location = python_coroutine_of(process, hit, hit->site->hook / HOOKS).location};

	if (is_new) {
		change.spawner = python_spawner_of(process, &hit->values[TASK]);
		emit_transition(process, hit, change);
	}
	if (hit->site->probe.role == PROBE_SPAN_BEGIN)
		begin_span(process, hit, change);
}

static void decode_asyncio(struct hooked_process *process, const struct probe_hit *hit)
{
	int hook = hit->site->hook % HOOKS;
	enum python_future_state state = (u8)hit->values[STATE].value;
	struct open_span span;

	if (hook <= HOOK_STEP)
		begin_step(process, hit, hook == HOOK_INIT);
	else if (!end_span(process, hit, &span))
		return;
	else if (state == PYTHON_CANCELLED)
		emit_change(process, hit, TRANSITION_CANCELLED, span.id);
	else if (state == PYTHON_FINISHED)
		emit_change(process, hit,
			    hit->values[EXCEPTION].value ? TRANSITION_FAILED : TRANSITION_COMPLETED,
			    span.id);
	else
		emit_python_pause(process, hit, span.id, &hit->values[CHAIN],
				  hit->site->hook / HOOKS);
}

/* Python loads its tasks' code later, and may run the first of them a few milliseconds on. */
static void add_asyncio(const char *program, path_list *paths)
{
	const char *name = path_basename(program);

	if (!starts_with(name, "python3.") || strpbrk(program, "*?[\\"))
		return;

	auto_free char *pattern = xasprintf("%.*s../lib*/%s/lib-dynload/_asyncio.*.so",
					    (int)(name - program), program, name);
	glob_t found;

	if (!glob(pattern, 0, NULL, &found))
		path_list_add(paths, *found.gl_pathv);
	globfree(&found);
}

extern const struct coroutine_hooks python_coroutines;

const struct coroutine_hooks asyncio_coroutines = {
	.name = "asyncio",
	.plan = plan_asyncio,
	.decode = decode_asyncio,
	.add_late_files = add_asyncio,
	.next = &python_coroutines,
};
