/*
 * A loop that is written in Python runs a coroutine by its methods send() and throw(). Trio and
 * Curio do, and so does asyncio's Task where the one in C, which sends another way, is not used.
 */
#include "base/text.h"
#include "runtimes/python/coroutines.h"
#include "runtimes/python/objects.h"

#define TYPE_METHODS 232
#define METHOD_SIZE 32
#define MAX_METHODS 8

/* A hook's number is one of these, plus the minor version times HOOKS. */
enum { HOOK_SEND, HOOK_THROW, HOOK_END, HOOKS };
/* At the end, those from INTERPRETER to ITS_NAME lead to the exception by which it has finished. */
enum { COROUTINE, STATE, TYPE, INTERPRETER, GIL, THREAD, EXCEPTION, ITS_TYPE, ITS_NAME, CHAIN };

static u64 find_method(const struct pointers *pointers, u64 type, const char *name)
{
	u64 methods = pointer_at(pointers, type + TYPE_METHODS);

	for (u64 at = methods; methods && at < methods + (u64)MAX_METHODS * METHOD_SIZE;
	     at += METHOD_SIZE) {
		auto_free char *found =
			text_in_file(pointers->file, pointer_at(pointers, at), strlen(name) + 1);

		if (found && !strcmp(found, name))
			return pointer_at(pointers, at + sizeof(u64));
	}
	return 0;
}

/*
 * The thread is the one that holds the GIL. The interpreter's variables are found from the
 * coroutine's type, which is in the same file.
 */
static struct hook end_hook(const struct elf_file *file, const struct python_source *python,
			    u64 type)
{
	const struct python_layout *layout = python_layout_of(python->minor);
	u64 main_interpreter = python->first_interpreter + sizeof(u64);
	struct hook hook = {
		python->minor * HOOKS + HOOK_END,
		SITE_TAKES_LABELS,
		{[COROUTINE] = {VALUE_OF(REGISTER_CARRIED)},
		 [STATE] = {WORD_AT(REGISTER_CARRIED, layout->state)},
		 [TYPE] = {WORD_AT(REGISTER_CARRIED, PYTHON_OBJECT_TYPE)},
		 [INTERPRETER] = {WORD_AT(RESULT(TYPE), (i32)(main_interpreter - type))},
		 [GIL] = {WORD_AT(RESULT(INTERPRETER), layout->gil)},
		 [THREAD] = {WORD_AT(RESULT(GIL), GIL_HOLDER)},
		 [EXCEPTION] = {WORD_AT(RESULT(THREAD), layout->exception)},
		 [ITS_TYPE] = {WORD_AT(RESULT(EXCEPTION), PYTHON_OBJECT_TYPE)},
		 [ITS_NAME] = {WORD_AT(RESULT(ITS_TYPE), TYPE_NAME_AT), .form = READ_STRING}}};

	/* It has one GIL for all interpreters, and keeps an exception's type by itself. */
	if (python->minor == 11) {
		u64 holder = defined_address(file, "_PyRuntime") + GIL_HOLDER_IN_RUNTIME;

		hook.args[THREAD].value =
			(struct operand)WORD_AT(RESULT(TYPE), (i32)(holder - type));
		hook.args[ITS_TYPE].value = (struct operand)VALUE_OF(RESULT(EXCEPTION));
	}
	return hook;
}

static bool plan_methods(struct hook_planning *planning, const struct python_source *python)
{
	static const char *const names[] = {[HOOK_SEND] = "send", [HOOK_THROW] = "throw"};
	const struct elf_file *file = planning->binary->elf;
	u64 type = defined_address(file, "PyCoro_Type");
	i32 state_at = python_layout_of(python->minor)->state;
	SCOPED(pointers) pointers = pointers_of(file);

	for (int number = HOOK_SEND; number <= HOOK_THROW; number++) {
		struct span_hooks hooks = {{python->minor * HOOKS + number,
					    .args = {[COROUTINE] = {VALUE_OF(ARGUMENT_1)},
						     [STATE] = {WORD_AT(ARGUMENT_1, state_at)}}},
					   end_hook(file, python, type),
					   .follows_tail_calls = true};

		hooks.end.args[CHAIN] = fetch_from_python(planning, python_layout_of(python->minor),
							  PYTHON_CHAIN_OF_COROUTINE,
							  register_plus(REGISTER_CARRIED, 0));
		read_python_coroutine(&hooks.begin, COROUTINE, python->minor);
		if (!plan_call_span(planning, find_method(&pointers, type, names[number]), &hooks))
			return false;
	}
	return true;
}

static bool plan_loops(struct hook_planning *planning)
{
	struct python_source python = {0};
	auto_free char *refusal = find_python(planning->binary->elf, &python);

	if ((!python.minor && !refusal) || !load_for_hooks(planning))
		return false;
	if (!python_layout_of(python.minor) || python.strings.header_extra ||
	    !plan_methods(planning, &python))
		note_unseen(planning,
			    "its coroutines are not followed, as this profbpf knows those of the "
			    "usual builds of Python 3.%u to 3.%u, with the GIL",
			    OLDEST_ASYNC_PYTHON, NEWEST_ASYNC_PYTHON);
	return true;
}

static bool can_resume(const struct python_layout *layout, const struct probe_hit *hit)
{
	int8_t state = (int8_t)hit->values[STATE].value;

	return state >= layout->created && state < layout->executing;
}

/* Its loop is itself a generator. */
static bool is_of_trio(const struct catalog *catalog, u32 location)
{
	return strstr(catalog_string(catalog, catalog_frame(catalog, location)->file), "/trio/");
}

static void begin_step(struct hooked_process *process, const struct probe_hit *hit,
		       const struct python_layout *layout)
{
	struct python_coroutine coroutine = python_coroutine_of(process, hit, layout->minor);
	struct transition change = {TRANSITION_CREATED, .id = hit->values[COROUTINE].value,
				    .location = coroutine.location};
	bool is_send = hit->site->hook % HOOKS == HOOK_SEND,
	     is_new = (int8_t)hit->values[STATE].value == layout->created,
	     is_nested = hooked_thread_of(process, hit)->spans.count;

	/* Generators have the same methods, but next() runs them where we cannot see it. */
	if (coroutine.kind == PYTHON_GENERATOR && is_send && !is_nested &&
	    !is_of_trio(process->namer->catalog, coroutine.location))
		process->unseen = "generators that are driven by send(), as in Twisted's "
				  "inlineCallbacks, are not followed as coroutines";
	if (coroutine.kind != PYTHON_COROUTINE || !can_resume(layout, hit))
		return;
	/* A Task throws into its own coroutine, and an await passes on what it gets. */
	if (is_nested && !(is_new && is_send) && !known_location(process, hit, change.id))
		return;
	if (is_new)
		emit_transition(process, hit, change);
	begin_span(process, hit, change);
}

static enum transition_kind finish_of(const struct probe_hit *hit)
{
	auto_free char *exception = text_of(&hit->values[ITS_NAME]);

	if (!exception || !strcmp(exception, "StopIteration"))
		return TRANSITION_COMPLETED;
	return is_listed("CancelledError,Cancelled,TaskCancelled", exception) ? TRANSITION_CANCELLED
									      : TRANSITION_FAILED;
}

_Static_assert(TYPE == PYTHON_TYPE_ARG && ITS_NAME + 1 == PYTHON_OUTCOME_ARGS,
	       "as the header says");

void read_python_outcome(struct hook *hook, const struct elf_file *file,
			 const struct python_source *python)
{
	struct hook end = end_hook(file, python, defined_address(file, "PyCoro_Type"));

	end.args[STATE].value.base = end.args[TYPE].value.base = RESULT(COROUTINE);
	memcpy(hook->args + STATE, end.args + STATE,
	       (PYTHON_OUTCOME_ARGS - STATE) * sizeof(*end.args));
}

enum transition_kind python_outcome_of(const struct probe_hit *hit, u32 minor)
{
	const struct python_layout *layout = python_layout_of(minor);

	if ((int8_t)hit->values[STATE].value == layout->created)
		return TRANSITION_CREATED;
	return can_resume(layout, hit) ? TRANSITION_PAUSED : finish_of(hit);
}

static void decode_loops(struct hooked_process *process, const struct probe_hit *hit)
{
	const struct python_layout *layout = python_layout_of(hit->site->hook / HOOKS);
	struct open_span span;

	if (hit->site->hook % HOOKS != HOOK_END)
		begin_step(process, hit, layout);
	else if (!end_span(process, hit, &span))
		return;
	else if (!hit->values[STATE].is_known || can_resume(layout, hit))
		emit_python_pause(process, hit, span.id, &hit->values[CHAIN], layout->minor);
	else
		emit_change(process, hit, finish_of(hit), span.id);
}

const struct coroutine_hooks python_coroutines = {
	.name = "python",
	.plan = plan_loops,
	.decode = decode_loops,
	.hides_parents = true,
};
