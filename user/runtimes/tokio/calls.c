/*
 * The future of an async function has a byte for its state. Where its poll is a function, that
 * begins with a branch on the byte, which tells a first poll and a last. Where the poll is inlined,
 * the stores to the byte remain, as the future is made and as it returns.
 */
#include "base/interner.h"
#include "base/text.h"
#include "binary/declarations.h"
#include "binary/demangle.h"
#include "binary/idioms.h"
#include "binary/inlining.h"
#include "binary/rust_scopes.h"
#include "features/calls/hooks.h"
#include "features/coroutines/hooks.h"
#include "runtimes/tokio/polls.h"
#include "runtimes/tokio/tasks.h"

#define NEEDS_DWARF "its poll was inlined; build with debug = true in Cargo's profile"
#define NEEDS_TOKIO "its poll cannot be probed, and only tokio's tasks on x86-64 are followed"

enum { HOOK_POLLS, HOOK_POLLED, HOOK_DROPS, HOOK_MAKES, HOOK_RETURNS, HOOK_MAY_RETURN };
enum { FUTURE, STATE };

struct async_function {
	char *name;	 /* as its symbol would have it */
	char *in_chains; /* without generics and traits */
	struct source_frame definition;
	VEC(struct state_byte) polls, drops;
	state_store_list stores;
	bool is_certain; /* DWARF has it as an async function, and not only as a block in one */
	bool is_block;
	bool is_inlined, lacks_types, hides_returns, hides_drops;
	bool is_followed; /* where it is inlined */
};

struct search {
	struct async_planning *planning;
	struct binary *binary;
	struct interner names;
	VEC(struct async_function) functions;
	struct buffer storage;
};

/* Cuts the name of a poll down to that of its function. Returns false if it is none. */
static bool cut_closure(char *name)
{
	static const char *const endings[] = {"::{{closure}}", "::{closure#0}"};

	for (size_t i = 0; i < ARRAY_SIZE(endings); i++) {
		if (ends_with(name, endings[i])) {
			name[strlen(name) - strlen(endings[i])] = '\0';
			return !ends_with(name, "}");
		}
	}
	return false;
}

/* The caller frees it. */
static char *name_in_chains(const char *name)
{
	char *plain = drop_generics(xstrdup(name));
	const char *last = strrchr(plain, ':');
	bool is_of_impl = last && last > plain && (*name == '<' || strstr(name, "::<impl "));
	auto_free char *owner = is_of_impl ? owner_of_method(name, last - 1) : NULL;
	char *method = owner ? xasprintf("%s%s", owner, last - 1) : NULL;

	if (method)
		free(plain);
	return method ?: plain;
}

/* NULL unless it is wanted. It is valid until the next is found. */
static struct async_function *function_polled_by(struct search *search, const char *poll)
{
	auto_free char *name = xstrdup(poll);
	auto_free char *in_chains = cut_closure(name) ? name_in_chains(name) : NULL;

	if (!in_chains ||
	    (!wants_async(search->planning, name) && !wants_async(search->planning, in_chains)))
		return NULL;

	size_t index = interner_add(&search->names, name, strlen(name));

	if (index == search->functions.count)
		vec_push(&search->functions, {xstrdup(name), xstrdup(in_chains)});
	return &search->functions.items[index];
}

/* NULL unless that is the name of one that drops something. The caller frees it. */
static char *dropped_by(const char *name)
{
	const char *type = starts_with(name, "core::ptr::drop_in_place") ? strchr(name, '<') : NULL;

	return type && ends_with(type, ">") ? xstrndup(type + 1, strlen(type) - 2) : NULL;
}

/* It may be any closure. One whose `state` is not found is followed as if it were inlined. */
static void take_poll(struct search *search, struct async_function *function, u64 entry,
		      const struct state_byte *state)
{
	struct source_frame place = function_declaration(binary_dwarf(search->binary), entry);
	bool is_function = starts_with(place.name ?: "", "{async_fn#");
	bool is_block = starts_with(place.name ?: "", "{async_block#");

	if (!is_function && !is_block && !(state && checks_resumption(search->binary, entry)))
		return;
	function->definition = place;
	function->is_certain |= is_function;
	function->is_block |= is_block;
	if (state)
		vec_push(&function->polls, *state);
	else
		function->is_inlined = function->hides_returns = true;
}

static void take_symbol(struct search *search, const struct symbol *symbol)
{
	const char *name = demangle(symbol->name, &search->storage);
	auto_free char *dropped = dropped_by(name);
	struct async_function *function = function_polled_by(search, dropped ?: name);
	struct state_byte state;

	if (!function)
		return;

	bool has_state = find_state_byte(search->binary, symbol->address, &state);

	if (!dropped)
		take_poll(search, function, symbol->address, has_state ? &state : NULL);
	else if (has_state)
		vec_push(&function->drops, state);
}

static void take_inlined(void *context, Dwarf_Die *copy, u64 caller)
{
	struct search *search = context;
	const char *own_name = die_name(copy);
	bool is_drop = starts_with(own_name, "drop_in_place<") && ends_with(own_name, "_env#0}>");
	const char *symbol =
		is_drop || starts_with(own_name, "{async_fn#") ? die_mangled_name(copy) : NULL;
	const char *name = symbol ? demangle(symbol, &search->storage) : "";
	auto_free char *dropped = dropped_by(name);
	struct async_function *function = function_polled_by(search, dropped ?: name);
	struct inlined_poll poll;

	if (!function)
		return;
	if (is_drop) {
		function->hides_drops = true;
		return;
	}
	function->is_inlined = function->is_certain = true;
	if (!inlined_poll_init(&poll, binary_dwarf(search->binary), copy)) {
		function->lacks_types = true;
		return;
	}
	function->definition = poll.definition;
	function->hides_returns |= !find_state_stores(search->binary, &poll, &function->stores);
	vec_deinit(&poll.ranges);
}

/* The address of the symbol of its own name, or 0. */
static u64 find_namesake(struct search *search, const char *name)
{
	const char *colon = strrchr(name, ':');
	const char *word = colon && !strpbrk(colon, "<>") ? colon + 1 : "";

	vec_for_each(symbol, &search->binary->symbols.sorted)
		if (strstr(symbol->name, word) &&
		    !strcmp(demangle(symbol->name, &search->storage), name))
			return symbol->address;
	return 0;
}

/* An ordinary function has a closure of that name too, if it holds an async block. */
static bool is_async(struct search *search, const struct async_function *function)
{
	if (function->is_certain)
		return true;
	if (!function->polls.count && (!function->drops.count || binary_dwarf(search->binary)))
		return false;

	u64 namesake = find_namesake(search, function->name);

	return namesake ? only_makes_future(search->binary, namesake) : !function->is_block;
}

/* The compiler merges those that are alike, so a box's vtable may hold one of another name. */
static void add_drops_of_boxes(const struct binary *binary, struct async_function *function)
{
	SCOPED(pointers) pointers = pointers_of(binary->elf);
	auto_map struct map polls = {0};
	auto_vec address_list places = {0};

	vec_for_each(poll, &function->polls)
		map_put_pointer(&polls, poll->entry, poll);
	find_pointers(&pointers, &polls, &places);
	vec_for_each(place, &places) {
		u64 vtable = *place - FUTURE_POLL, drop = pointer_at(&pointers, vtable);
		const struct state_byte *poll =
			map_get_pointer(&polls, pointer_at(&pointers, *place));

		if (__builtin_popcountll(pointer_at(&pointers, vtable + FUTURE_ALIGNMENT)) == 1 &&
		    poll && is_function_start(binary, drop) &&
		    !vec_find(each, &function->drops, each->entry == drop))
			vec_push(&function->drops, {drop, ARGUMENT_1, poll->offset});
	}
}

/* Without a probe on each drop, a call that is cancelled would seem to hang. */
static bool sees_all_drops(struct binary *binary, const struct async_function *function)
{
	return binary_dwarf(binary) && function->drops.count >= function->polls.count &&
	       !function->hides_drops;
}

static void plan_at(struct hook_planning *planning, u64 address, u64 key, const struct hook *hook)
{
	auto_body struct function_body body = {0};

	if (!function_body_init(&body, planning->binary,
				function_around(planning->binary, address).start))
		return;
	mark_resumptions(&body);
	for_each_insn(insn, &body)
		if (insn->plain.address == address)
			plan_hook_at(planning, &body, insn, key, hook);
}

static void plan_poll(struct hook_planning *planning, const struct state_byte *state, u64 key)
{
	const struct span_hooks hooks = {
		{HOOK_POLLS,
		 0,
		 {{VALUE_OF(state->future)}, {WORD_AT(state->future, state->offset)}}},
		{HOOK_POLLED,
		 SITE_TAKES_LABELS,
		 {{VALUE_OF(REGISTER_CARRIED)}, {WORD_AT(REGISTER_CARRIED, state->offset)}}}};
	auto_body struct function_body body = {0};

	if (function_body_init(&body, planning->binary, state->entry))
		plan_span(planning, &body, NULL, key, &hooks);
}

static void plan_function(struct async_planning *planning, const struct async_function *function)
{
	struct source_frame definition = {function->in_chains, function->definition.file,
					  function->definition.line};
	u64 key = add_async_function(planning, definition,
				     function->hides_returns ? ENDS_UNSEEN : RETURNS_SEEN,
				     function->is_inlined);

	vec_for_each(poll, &function->polls)
		plan_poll(&planning->hooks, poll, key);
	vec_for_each(drop, &function->drops)
		plan_at(&planning->hooks, drop->entry, key,
			&(struct hook){
				HOOK_DROPS,
				0,
				{{VALUE_OF(ARGUMENT_1)}, {WORD_AT(ARGUMENT_1, drop->offset)}}});
	vec_for_each(store, &function->stores)
		plan_at(&planning->hooks, store->address, key,
			&(struct hook){store->state == UNRESUMED ? HOOK_MAKES
				       : store->is_certain	 ? HOOK_RETURNS
								 : HOOK_MAY_RETURN,
				       store->state == RETURNED ? SITE_TAKES_LABELS : 0,
				       {{store->future}}});
}

static void plan_functions(struct search *search, bool has_tasks)
{
	struct async_planning *planning = search->planning;
	bool has_chains = has_tasks && machine.follows_all_runtimes;

	vec_for_each(function, &search->functions) {
		if (!is_async(search, function))
			continue;
		note_match(planning, function->name);
		claim_namesakes(planning, function->name);
		vec_for_each(poll, &function->polls)
			claim_code(planning, poll->entry);
		function->is_followed =
			function->is_inlined && has_chains && !function->lacks_types;
		if (!function->is_followed)
			function->stores.count = 0;
		if (!function->polls.count && !function->is_followed) {
			refuse_async(planning, function->in_chains,
				     has_chains ? NEEDS_DWARF : NEEDS_TOKIO);
			continue;
		}
		if (function->polls.count)
			add_drops_of_boxes(search->binary, function);
		plan_function(planning, function);
		planning->needs_tasks |= has_chains && (function->is_followed ||
							!sees_all_drops(search->binary, function));
	}
}

static enum async_step step_of(const struct probe_hit *hit)
{
	int hook = hit->site->hook;
	bool has_state = hook <= HOOK_DROPS && hit->values[STATE].is_known;
	int state = has_state ? (u8)hit->values[STATE].value : -1;

	switch (hook) {
	case HOOK_POLLS:
		return state == UNRESUMED ? ASYNC_STARTS : ASYNC_RESUMES;
	case HOOK_POLLED:
		return state == RETURNED ? ASYNC_FREED : ASYNC_SUSPENDS;
	case HOOK_DROPS:
		return state == RETURNED ? ASYNC_FREED : ASYNC_UNWOUND;
	case HOOK_MAKES:
		return ASYNC_MADE;
	default:
		return hook == HOOK_RETURNS ? ASYNC_RETURNS : ASYNC_FREED;
	}
}

static void decode(struct hooked_process *process, const struct probe_hit *hit)
{
	/* One that is dropped before its first poll is no call. */
	if (hit->site->hook != HOOK_DROPS || (u8)hit->values[STATE].value != UNRESUMED)
		emit_async_step(process, hit, step_of(hit),
				planned_location(process, hit, hit->site->target->address),
				hit->values[FUTURE].value);
}

static const struct coroutine_hooks own_hooks = {.decode = decode};

static void plan(struct async_planning *planning)
{
	struct search search = {planning, planning->hooks.binary};
	auto_vec VEC(struct symbol) closures = {0};
	bool has_tasks = false;

	planning->hooks.owner = &own_hooks;
	vec_for_each(symbol, &search.binary->symbols.sorted) {
		has_tasks |= strstr(symbol->name, "5tokio7runtime4task") != NULL;
		if (strstr(symbol->name, "$u7b$closure$u7d$") ||
		    (starts_with(symbol->name, "_R") && strstr(symbol->name, "NC")))
			vec_push(&closures, *symbol);
	}
	if (!closures.count || !load_for_hooks(&planning->hooks))
		return;
	vec_for_each(symbol, &closures)
		take_symbol(&search, symbol);
	if ((search.functions.count || may_want_more(planning)) && binary_dwarf(search.binary))
		visit_inlined_calls(binary_dwarf(search.binary), take_inlined, &search);
	plan_functions(&search, has_tasks);
	vec_for_each(function, &search.functions) {
		free(function->name);
		free(function->in_chains);
		vec_deinit(&function->polls);
		vec_deinit(&function->stores);
		vec_deinit(&function->drops);
	}
	vec_deinit(&search.functions);
	interner_deinit(&search.names);
	buffer_deinit(&search.storage);
}

const struct async_hooks tokio_calls = {plan, &own_hooks};
