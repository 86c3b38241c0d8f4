/*
 * CPython's coroutines are known by their code object, and Cython's by the C function that is their
 * body. Any other object with the right methods can stand for one, and is known by its type.
 */
#include "runtimes/python/coroutines.h"

#include <xxhash.h>

#include "abi/coroutines.h"
#include "base/text.h"
#include "runtimes/python/chains.h"
#include "runtimes/python/unwinder.h"

enum { TYPE = OWN_PYTHON_ARGS, BODY, CODE, TYPE_NAME, NAME, FILE_NAME, LINE, OF_CYTHON };
/* For each of its layouts. */
enum { ITS_NAME, ITS_CODE, ITS_FILE, CYTHON_ARGS };

void read_python_coroutine(struct hook *hook, int coroutine, u32 minor)
{
	const struct fetch_arg args[OF_CYTHON] = {
		[TYPE] = {WORD_AT(RESULT(coroutine), PYTHON_OBJECT_TYPE)},
		[BODY] = {WORD_AT(RESULT(coroutine), CYTHON_BODY)},
		[CODE] = {WORD_AT(RESULT(coroutine), COROUTINE_CODE(minor))},
		[TYPE_NAME] = {WORD_AT(RESULT(TYPE), TYPE_NAME_AT), .form = READ_STRING,
			       .describes = TYPE_NAME - TYPE},
		[NAME] = {WORD_AT(RESULT(CODE), CODE_NAME), .form = READ_BYTES},
		[FILE_NAME] = {WORD_AT(RESULT(CODE), CODE_FILE), .form = READ_BYTES},
		[LINE] = {WORD_AT(RESULT(CODE), CODE_LINE(minor))}};

	memcpy(hook->args + TYPE, args + TYPE, (OF_CYTHON - TYPE) * sizeof(*args));
	for (int layout = 0; layout < CYTHON_LAYOUTS; layout++) {
		int first = OF_CYTHON + layout * CYTHON_ARGS, shift = layout * (int)sizeof(u64);

		hook->args[first + ITS_NAME] = (struct fetch_arg){
			WORD_AT(RESULT(coroutine), CYTHON_NAME + shift), .form = READ_BYTES};
		hook->args[first + ITS_CODE] = (struct fetch_arg){
			WORD_AT(RESULT(coroutine), CYTHON_CODE + shift), .form = READ_BYTES};
		hook->args[first + ITS_FILE] = (struct fetch_arg){
			WORD_AT(RESULT(first + ITS_CODE), CODE_FILE), .form = READ_BYTES};
	}
}

static u64 type_of(const struct read_value *object)
{
	return bytes_uint_at(object->text, PYTHON_OBJECT_TYPE, sizeof(u64));
}

u32 python_location_of(struct hooked_process *process, u32 minor, struct bytes name_object,
		       struct bytes file_object, u32 line)
{
	struct python_strings strings = python_strings_of(minor, false);
	auto_free char *name = python_text(strings, name_object),
		       *file = python_text(strings, file_object);

	return name ? location_named(process, (struct source_frame){name, file, line}) : 0;
}

/* In the right layout, the name and the code's file are strings, and the code is none. */
static u32 cython_location(struct hooked_process *process, const struct probe_hit *hit, u32 minor)
{
	u32 location = 0;

	for (size_t layout = 0; layout < CYTHON_LAYOUTS && !location; layout++) {
		const struct read_value *values = hit->values + OF_CYTHON + layout * CYTHON_ARGS;
		u64 string_type = type_of(&values[ITS_NAME]);

		if (type_of(&values[ITS_FILE]) == string_type &&
		    type_of(&values[ITS_CODE]) != string_type)
			location = python_location_of(process, minor, values[ITS_NAME].text,
						      values[ITS_FILE].text,
						      bytes_uint_at(values[ITS_CODE].text,
								    CODE_LINE(minor), sizeof(u32)));
	}
	return location;
}

static struct python_coroutine describe(struct hooked_process *process, const struct probe_hit *hit,
					u32 minor)
{
	auto_free char *type = text_of(&hit->values[TYPE_NAME]) ?: xstrdup("unknown");
	auto_free char *for_type = xasprintf("[%s]", type);
	struct python_coroutine found = {0};

	/* Before its release 3, Cython gave its types the names of CPython's. */
	if (address_space_find(process->space, hit->values[BODY].value)) {
		if (ends_with(type, "coroutine") || ends_with(type, "generator"))
			found.location = cython_location(process, hit, minor);
	} else if (is_listed("coroutine,generator", type)) {
		found.kind = *type == 'c' ? PYTHON_COROUTINE : PYTHON_GENERATOR;
		found.location =
			python_location_of(process, minor, hit->values[NAME].text,
					   hit->values[FILE_NAME].text, hit->values[LINE].value);
	}
	found.location = found.location ?: location_named(process, (struct source_frame){for_type});
	return found;
}

struct python_coroutine python_coroutine_of(struct hooked_process *process,
					    const struct probe_hit *hit, u32 minor)
{
	const u64 identity[] = {hit->values[TYPE].value, hit->values[BODY].value,
				hit->values[CODE].value};
	u64 key = XXH3_64bits(identity, sizeof(identity)) >> 2 | 1ULL << 62;

	if (hit->values[TYPE_NAME].is_known) {
		struct python_coroutine found = describe(process, hit, minor);

		map_put(&process->frames, key, (u64)found.kind << 32 | found.location);
	}

	u64 known = map_get(&process->frames, key);

	return (struct python_coroutine){(u32)known, known >> 32};
}

struct fetch_arg fetch_from_python(struct hook_planning *planning,
				   const struct python_layout *layout, enum python_request request,
				   struct operand value)
{
	union python_table table = {{*layout, request}};
	i32 first =
		plan_add_words(planning->plan, (const u64 *)table.words, ARRAY_SIZE(table.words));

	return (struct fetch_arg){value, CHAIN_OF(python_chain_reader, first), READ_OWN_FORM};
}

u32 python_spawner_of(struct hooked_process *process, const struct read_value *callers)
{
	struct python_codes *codes = unwound_python_codes(process->namer);
	struct bytes words = callers->text;
	u32 frames[MAX_PYTHON_CALLERS];
	size_t count = 0;

	while (codes && words.size && count < MAX_PYTHON_CALLERS) {
		if (!python_codes_frame(codes, process->namer, (struct python_file){0},
					bytes_u64(&words), &frames[count]))
			return 0;
		count += !!frames[count];
	}
	return choose_python_spawner(process->namer->catalog, frames, count);
}

void emit_python_pause(struct hooked_process *process, const struct probe_hit *hit, u64 id,
		       const struct read_value *words, u32 minor)
{
	struct python_naming naming = {unwound_python_codes(process->namer), process->namer,
				       .minor = minor, .reasons = &process->frames};
	struct transition pause = {TRANSITION_PAUSED, .id = id};
	struct python_chain chain;

	if (naming.codes && name_python_chain(&naming, words->text, words->is_cut, &chain) &&
	    chain.count) {
		pause.flags |= words->is_cut ? LACKS_LEVELS : 0;
		pause.chain = chain.stack;
		pause.reason = chain.reason;
		pause.levels = chain.levels;
		pause.level_count = chain.count;
	}
	emit_transition(process, hit, pause);
}
