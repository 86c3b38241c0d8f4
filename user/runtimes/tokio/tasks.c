#include "runtimes/tokio/tasks.h"

#include "base/text.h"
#include "binary/declarations.h"
#include "binary/demangle.h"
#include "binary/rust_scopes.h"

#define VTABLE_SCHEDULE 8
#define BOX_AFTER_ID 24 /* the ID, the stage's tag, the box's data, and then its vtable */
#define MAX_ID_OFFSET 256
#define MAX_SPAWN_SITES 1024
#define MAX_SPAWN_DEPTH 16 /* a debug build inlines none of the dozen or so */
#define MAX_SPAWNERS 16
#define LOCATION_LOOKBACK 10 /* instructions before a call */
#define MAX_PATH_SIZE 1024

char *drop_generics(char *name)
{
	char *out = name;
	size_t depth = 0;

	for (const char *at = name + (*name == '<'); *at; at++) {
		if (*at == '<')
			depth++;
		else if (*at == '>')
			depth -= depth && at[-1] != '-';
		else if (!depth)
			*out++ = *at;
	}
	while (out > name && out[-1] == ':')
		out--;
	*out = '\0';
	return name;
}

char *rust_path_at(const struct binary *binary, u64 address)
{
	return drop_generics(function_name_at(binary, address));
}

size_t length_of_poll(const char *name)
{
	static const char *const endings[] = {"::{{closure}}", "::{closure#0}", "::poll"};

	for (size_t i = 0; i < ARRAY_SIZE(endings); i++)
		if (ends_with(name, endings[i]))
			return strlen(name) - strlen(endings[i]);
	return strstr(name, "::{closure#") ? strlen(name) : 0;
}

/* Up to the comma or the bracket that ends it. */
static int type_length(const char *type)
{
	int length = 0;

	for (int depth = 0; type[length] && (depth || !strchr(",>", type[length])); length++)
		depth += !!strchr("<(", type[length]) -
			 (type[length] == ')' || (type[length] == '>' && type[length - 1] != '-'));
	return length;
}

/* Of the path that goes on at `end`, among the generics that open at `first`. */
static const char *start_of_path(const char *first, const char *end)
{
	for (size_t depth = 0; end > first + 1 && (depth || !strchr("<, ", end[-1])); end--)
		depth += (end[-1] == '>') - (end[-1] == '<');
	return end;
}

/* `end` is at the first "::{" of the path. */
static char *name_of_closure(const char *start, const char *end)
{
	const char *last = end + strcspn(end, "<>, ");
	char *name = xstrndup(start, last - start), *ending = strrchr(name, '{');
	char *env = ending ? strstr(ending, "_env#") : NULL;

	if (ending && (starts_with(ending, "{async_fn_env#") || !strcmp(ending, "{closure#0}")))
		ending[-2] = '\0';
	else if (env)
		memmove(env, strchr(env, '#'), strlen(strchr(env, '#')) + 1);
	drop_async_fn_scopes(name);
	return name;
}

/* From "poll<Pin<Box<app::serve::{async_fn_env#0}>>, S>", "app::serve". The caller frees it. */
static char *future_name(const char *poll)
{
	const char *first = strchr(poll ?: "", '<'), *end = first ? strstr(first, "::{") : NULL;

	if (!first)
		return NULL;
	return end ? name_of_closure(start_of_path(first, end), end)
		   : xstrndup(first + 1, type_length(first + 1));
}

/* The same, where tokio's own closures and futures may come first. NULL if there are no others. */
static char *own_future_name(const char *function)
{
	const char *first = function ? strchr(function, '<') : NULL;

	for (const char *end = first; end && (end = strstr(end + 1, "::{"));) {
		const char *start = start_of_path(first, end), *path = start + (*start == '<');

		if (!starts_with(path, "tokio::") && !starts_with(path, "core::"))
			return name_of_closure(start, end);
	}
	return NULL;
}

void add_blocked_on_location(struct plan *plan, struct binary *binary, u64 address)
{
	auto_free char *symbol = function_name_at(binary, address);
	struct dwarf_info *dwarf = binary_dwarf(binary);
	bool is_inlined = !starts_with(symbol + (*symbol == '<'), "tokio::");
	const char *call = is_inlined ? BLOCK_ON_PREFIX : NULL;
	auto_free char *name = own_future_name(call_name_at(dwarf, address, call));
	struct source_frame place = {0};

	if (!name && !is_inlined)
		name = own_future_name(symbol);
	if (name)
		place = wrapped_future_declaration(dwarf, address, call, "/tokio-1.");
	else if (is_inlined)
		name = xasprintf("[block_on in %s]", symbol);
	place.name = name ?: "[block_on]";
	plan_add_location(plan, address, place);
}

static bool is_only_a_box(const char *type)
{
	static const char box[] = "core::pin::Pin<alloc::boxed::Box<";
	const char *within = starts_with(type, box) ? type + strlen(box) : "";

	return starts_with(within + (*within == '('), "dyn ");
}

static void name_by_type(struct binary *binary, const struct pointers *pointers,
			 struct task_kind *kind)
{
	auto_free char *symbol = function_name_at(binary, kind->poll);
	struct source_frame future = future_declaration(binary_dwarf(binary), kind->poll);

	kind->name = future_name(function_declaration(binary_dwarf(binary), kind->poll).name)
			     ?: future_name(symbol);
	kind->is_dynamic = kind->name && strstr(kind->name, "dyn core::future::future::Future");
	if (kind->is_dynamic) {
		u64 id = pointer_at(pointers, kind->vtable + VTABLE_ID_OFFSET);

		kind->box_offset =
			is_only_a_box(kind->name) && id < MAX_ID_OFFSET ? id + BOX_AFTER_ID : 0;
		free(kind->name);
		kind->name = NULL;
		return;
	}
	kind->is_named = kind->name;
	kind->is_ignored = kind->name && starts_with(kind->name + (*kind->name == '<'),
						     "tokio::runtime::scheduler::");
	kind->file = xstrdup_or_null(future.file);
	kind->line = future.line;
}

/* Of a crate from a registry, the path is absolute and long. */
static const char *from_crate_on(const char *path)
{
	const char *registry = strstr(path, "/registry/src/");
	const char *crate = registry ? strchr(registry + strlen("/registry/src/"), '/') : NULL;

	return crate ? crate + 1 : path;
}

static bool is_of_tokio_or_std(const char *file)
{
	return strstr(file, "/tokio-1.") || starts_with(file, "/rustc/") ||
	       strstr(file, "/library/");
}

/* A call of a #[track_caller] function passes a core::panic::Location: a file, a line, a column. */
static bool take_location(const struct pointers *pointers, const struct insn *insn,
			  struct task_kind *kind)
{
	u64 address = insn->plain.flow == FLOW_NEXT ? insn->plain.target : 0;
	u64 size = address ? pointer_at(pointers, address + 8) : 0;
	u64 at = pointer_at(pointers, address);
	auto_free char *file = size < MAX_PATH_SIZE ? text_in_file(pointers->file, at, size) : NULL;

	if (!file || !ends_with(file, ".rs"))
		return false;
	kind->is_ignored |= ends_with(file, "multi_thread/worker.rs") && !kind->is_named;
	if (is_of_tokio_or_std(file))
		return false;

	u32 line = (u32)pointer_at(pointers, address + 16);

	kind->has_other_spawners |= kind->sites.count == MAX_SPAWN_SITES;
	if (kind->sites.count < MAX_SPAWN_SITES)
		vec_push(&kind->sites, {insn->plain.address + insn->plain.size,
					xasprintf("[spawned at %s:%u]", from_crate_on(file), line),
					xstrdup(file), line});
	return true;
}

static void note_spawner(struct task_kind *kind, struct source_frame at)
{
	struct source_frame *known = &kind->spawner;

	if (!at.file || !at.line ||
	    (known->file && (known->line != at.line || strcmp(known->file, at.file) != 0)))
		kind->has_other_spawners = true;
	else if (!known->file)
		*known = (struct source_frame){xstrdup(at.name), xstrdup(at.file), at.line};
}

/* The program's innermost function at an instruction on the way to a spawn, and its line. */
static void locate_spawner(struct binary *binary, struct task_kind *kind, u64 address,
			   const struct spawn_site *site)
{
	auto_buffer struct buffer storage = {0};
	struct source_frame at = {0};
	struct source_frames found;
	u64 start;

	if (kind->has_other_spawners || kind->is_ignored)
		return;
	binary_locate(binary, address, &found, &start);
	for (size_t i = 0; i < found.count && !at.name; i++)
		if (!found.frames[i].file || !is_of_tokio_or_std(found.frames[i].file))
			at = found.frames[i];
	if (site && at.line != site->line)
		at = (struct source_frame){at.name, site->file, site->line};
	at.name = demangle(at.name ?: "", &storage);

	auto_free char *name = xstrndup(at.name, length_of_poll(at.name) ?: strlen(at.name));

	note_spawner(kind, (struct source_frame){name, at.file, at.line});
}

static bool is_of_tokio(const struct binary *binary, u64 function)
{
	auto_free char *whole = function_name_at(binary, function);
	const char *name = whole + (*whole == '<');

	/* It reaches its scheduler through a thread-local Option. */
	return starts_with(name, "tokio::") || starts_with(name, "std::thread::local::LocalKey") ||
	       starts_with(name, "core::option::Option");
}

/* The search for one kind's spawn site, outwards from where its tasks are made. */
struct spawn_search {
	struct task_kind *kind;
	address_list functions; /* of tokio's, whose callers come next */
	u64 spawner;		/* a function of the program's that was reached */
	bool has_several;	/* of those */
	u64 dominator;		/* the outermost of tokio's that all ways lead through */
};

/* `address` is in the instruction by which it leads on to the spawn. */
static void reach_function(struct binary *binary, struct spawn_search *search, u64 function,
			   u64 address, address_list *next)
{
	if (!is_of_tokio(binary, function)) {
		locate_spawner(binary, search->kind, address, NULL);
		search->has_several |= search->spawner && search->spawner != function;
		search->spawner = function;
		return;
	}
	if (vec_contains(next, function))
		return;
	if (next->count < MAX_SPAWNERS)
		vec_push(next, function);
	else
		search->has_several = search->kind->has_other_spawners = true;
}

static void look_at_call(struct binary *binary, const struct pointers *pointers,
			 struct spawn_search *search, u64 return_address, address_list *next)
{
	auto_body struct function_body caller = {0};
	const struct insn *call = insn_ending_at(&caller, binary, return_address);

	/* Whatever calls it through that pointer is not found. */
	search->kind->has_other_spawners |=
		call && call->plain.flow <= FLOW_PADDING &&
		vec_contains(&search->functions, data_flow_of(&caller, call).constant);
	if (!call || call->plain.flow <= FLOW_PADDING)
		return;
	for (const struct insn *insn = call;
	     insn > caller.parts.items->insns.items && call - insn < LOCATION_LOOKBACK &&
	     insn[-1].plain.flow <= FLOW_PADDING;
	     insn--) {
		if (take_location(pointers, insn - 1, search->kind)) {
			locate_spawner(binary, search->kind, call->plain.address,
				       vec_last(&search->kind->sites));
			return;
		}
	}
	reach_function(binary, search, caller.entry, call->plain.address, next);
}

static void search_callers(struct binary *binary, const struct pointers *pointers,
			   struct spawn_search *searches, size_t count)
{
	struct map by_entry = {0};

	for (size_t i = 0; i < count; i++)
		vec_for_each(function, &searches[i].functions)
			map_get_or_new(&by_entry, *function, struct callers);
	if (by_entry.count)
		find_callers(binary, &by_entry);
	for (struct spawn_search *search = searches; search < searches + count; search++) {
		address_list next = {0};

		vec_for_each(function, &search->functions) {
			const struct callers *callers = map_get_pointer(&by_entry, *function);

			vec_for_each(address, &callers->return_addresses)
				look_at_call(binary, pointers, search, *address, &next);
			/* Tail calls are among these. */
			vec_for_each(address, &callers->references)
				look_at_call(binary, pointers, search, *address, &next);
		}
		if (next.count == 1 && !search->spawner)
			search->dominator = *next.items;
		vec_deinit(&search->functions);
		search->functions = next;
	}
	map_for_each_pointer(struct callers, callers, &by_entry)
		callers_deinit(callers);
	map_destroy(&by_entry, free);
}

/* Such a task is never scheduled again, so the function for that only panics. */
static bool is_blocking(const struct binary *binary, const struct pointers *pointers,
			const struct task_kind *kind)
{
	auto_body struct function_body body = {0};

	if (!function_body_init(&body, binary,
				pointer_at(pointers, kind->vtable + VTABLE_SCHEDULE)))
		return false;
	for_each_insn(insn, &body)
		if (insn->plain.flow == FLOW_RETURN || insn->may_leave)
			return false;
	return !body.tail_calls.count;
}

static bool has_one_spawn_site(const struct task_kind *kind)
{
	return kind->sites.count &&
	       !vec_find(site, &kind->sites, strcmp(site->name, kind->sites.items->name) != 0);
}

bool has_several_spawn_sites(const struct task_kind *kind)
{
	return !kind->is_named && kind->sites.count && !has_one_spawn_site(kind);
}

static void name_by_spawn_site(const struct binary *binary, const struct pointers *pointers,
			       const struct spawn_search *search)
{
	struct task_kind *kind = search->kind;
	const struct spawn_site *site = kind->sites.items;
	u64 origin = search->has_several ? search->dominator : search->spawner;
	auto_free char *origin_name = origin ? function_name_at(binary, origin) : NULL;

	if (!kind->file && has_one_spawn_site(kind)) {
		kind->file = xstrdup(site->file);
		kind->line = site->line;
	}
	if (kind->is_named)
		return;
	kind->is_ignored = !site && !kind->file && !kind->is_dynamic &&
			   (kind->is_ignored || is_blocking(binary, pointers, kind));
	if (site && has_several_spawn_sites(kind))
		kind->name =
			xasprintf("%.*s or elsewhere]", (int)strlen(site->name) - 1, site->name);
	else if (kind->file)
		kind->name = xasprintf("[spawned at %s:%u]", from_crate_on(kind->file), kind->line);
	else
		kind->name = xasprintf("[task 0x%" PRIx64 "%s%s]", kind->vtable,
				       origin ? " of " : "", origin_name ?: "");
}

static bool takes_address(const struct binary *binary, u64 insn_end, u64 address)
{
	auto_body struct function_body body = {0};
	const struct insn *insn = insn_ending_at(&body, binary, insn_end);

	return insn && data_flow_of(&body, insn).constant == address;
}

static void find_spawn_sites(struct binary *binary, const struct pointers *pointers,
			     task_kind_list *kinds)
{
	auto_free struct spawn_search *searches = xcalloc(kinds->count, sizeof(*searches));

	for (size_t i = 0; kinds->items && i < kinds->count; i++) {
		searches[i].kind = &kinds->items[i];
		vec_for_each(reference, &searches[i].kind->users.references)
			if (!searches[i].kind->is_ignored &&
			    takes_address(binary, *reference, searches[i].kind->vtable))
				reach_function(binary, &searches[i],
					       function_around(binary, *reference - 1).start,
					       *reference - 1, &searches[i].functions);
	}
	for (int depth = 0; depth < MAX_SPAWN_DEPTH; depth++)
		search_callers(binary, pointers, searches, kinds->count);
	for (size_t i = 0; i < kinds->count; i++) {
		name_by_spawn_site(binary, pointers, &searches[i]);
		vec_deinit(&searches[i].functions);
	}
}

/* Other tables hold functions too, but not a function and then a small offset. */
static bool is_vtable(const struct binary *binary, const struct pointers *pointers, u64 place)
{
	u64 schedule = pointer_at(pointers, place + VTABLE_SCHEDULE),
	    trailer = place + VTABLE_TRAILER_OFFSET;

	return is_function_start(binary, schedule) && !map_get(&pointers->relocated, trailer) &&
	       pointer_at(pointers, trailer);
}

void find_task_kinds(struct binary *binary, const struct map *polls, task_kind_list *kinds)
{
	SCOPED(pointers) pointers = pointers_of(binary->elf);
	auto_vec address_list places = {0};
	auto_map struct map by_vtable = {0};

	find_pointers(&pointers, polls, &places);
	vec_for_each(place, &places)
		if (is_vtable(binary, &pointers, *place))
			vec_push(kinds, {*place, pointer_at(&pointers, *place)});
	vec_for_each(kind, kinds) {
		map_put_pointer(&by_vtable, kind->vtable, &kind->users);
		name_by_type(binary, &pointers, kind);
	}
	find_callers(binary, &by_vtable);
	find_spawn_sites(binary, &pointers, kinds);
}

void task_kinds_deinit(task_kind_list *kinds)
{
	vec_for_each(kind, kinds) {
		callers_deinit(&kind->users);
		vec_for_each(site, &kind->sites) {
			free(site->name);
			free(site->file);
		}
		vec_deinit(&kind->sites);
		free(kind->name);
		free(kind->file);
		free((char *)kind->spawner.name);
		free((char *)kind->spawner.file);
	}
	vec_deinit(kinds);
}

void add_boxed_future_location(struct plan *plan, struct binary *binary, u64 vtable, u64 poll)
{
	auto_free char *function = function_name_at(binary, poll);
	auto_free char *name = xstrndup(function, length_of_poll(function));

	if (!*name)
		return;

	struct source_frame source = function_declaration(binary_dwarf(binary), poll);

	source.name = name;
	plan_add_location(plan, vtable | OF_FUTURE, source);
}

void find_future_vtables(const struct binary *binary, const struct pointers *pointers,
			 address_list *vtables)
{
	auto_map struct map functions = {0};
	auto_vec address_list places = {0};

	vec_for_each(symbol, &binary->symbols.sorted)
		map_put(&functions, symbol->address, true);
	find_pointers(pointers, &functions, &places);
	vec_for_each(place, &places) {
		u64 vtable = *place - FUTURE_POLL;

		if (__builtin_popcountll(pointer_at(pointers, vtable + FUTURE_ALIGNMENT)) != 1)
			continue;

		auto_free char *function = function_name_at(binary, pointer_at(pointers, *place));

		if (length_of_poll(function))
			vec_push(vtables, vtable);
	}
}
