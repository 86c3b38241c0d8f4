#include "binary/rust_scopes.h"

#include "base/text.h"
#include "binary/demangle.h"

#define MAX_NAMESPACE_DEPTH 64
#define MAX_PATH_SIZE 1024
#define MAX_NAME_SIZE (256 * KIB) /* with its generics */
#define IN_SHARED_FILE (1ULL << 63)
#define PATH_CHARACTERS ALPHANUMERICS "_:"

void rust_scopes_deinit(struct rust_scopes *scopes)
{
	interner_deinit(&scopes->texts);
	map_deinit(&scopes->units);
	map_deinit(&scopes->paths);
	map_deinit(&scopes->entries);
	map_deinit(&scopes->crates);
}

bool rust_function_at(struct rust_scopes *scopes, struct dwarf_info *info, u64 address,
		      Dwarf_Die *function)
{
	Dwarf_Die *found = dwarf_info_function(info, address);

	if (!found)
		return false;
	*function = *found;
	scopes->info = info;
	scopes->dwarf = dwarf_cu_getdwarf(found->cu);
	return true;
}

u64 rust_key(const struct rust_scopes *scopes, Dwarf_Die *die)
{
	return dwarf_dieoffset(die) |
	       (dwarf_cu_getdwarf(die->cu) == scopes->dwarf ? 0 : IN_SHARED_FILE);
}

bool is_rust_async(Dwarf_Die *die)
{
	return starts_with(die_name(die), "{async_");
}

static u32 add_text(struct rust_scopes *scopes, const char *text)
{
	return interner_add(&scopes->texts, text, strlen(text));
}

/* Names with their generics are long and many, so only a hash of each is kept. */
static u64 hash_of(u32 path, const char *name)
{
	u64 hash = hash_seed + path;

	for (size_t i = 0; name[i] && i < MAX_NAME_SIZE; i++)
		hash = (hash ^ hash >> 29 ^ (u8)name[i]) * 0x100000001b3;
	return hash;
}

static void index_entry(struct rust_scopes *scopes, Dwarf_Die *die, int tag, u32 path)
{
	bool is_type = tag == DW_TAG_structure_type;
	bool is_body =
		tag == DW_TAG_subprogram && dwarf_hasattr(die, DW_AT_name) && is_rust_async(die);

	if (!is_type && !is_body)
		return;

	u64 key = rust_key(scopes, die);

	map_put(&scopes->paths, key, path + 1);
	if (!(key & IN_SHARED_FILE) && key &&
	    (is_body || (scopes->sought && starts_with(die_name(die), scopes->sought))))
		map_put(&scopes->entries, hash_of(path, die_name(die)), key);
}

static u32 path_within(struct rust_scopes *scopes, u32 path, const char *name)
{
	const char *outer = interner_data(&scopes->texts, path);
	char text[MAX_PATH_SIZE];

	snprintf(text, sizeof(text), "%s%s%s", outer, *outer ? "::" : "", name);
	return add_text(scopes, text);
}

/*
 * Returns the null entry that ends the scope's children, or NULL. rustc gives no entry a pointer to
 * its sibling, so going on from there saves parsing all again for each namespace around it.
 */
static u8 *index_scope(struct rust_scopes *scopes, Dwarf_Die *scope, u32 path, int depth)
{
	Dwarf_Die child, next;

	if (dwarf_child(scope, &child))
		return NULL;
	for (;; child = next) {
		int tag = dwarf_tag(&child), status;
		u8 *end = tag == DW_TAG_namespace && depth < MAX_NAMESPACE_DEPTH
				  ? index_scope(scopes, &child,
						path_within(scopes, path, die_name(&child)),
						depth + 1)
				  : NULL;

		index_entry(scopes, &child, tag, path);
		next = (Dwarf_Die){0};
		if (!end)
			status = dwarf_siblingof(&child, &next);
		else if (dwarf_die_addr_die(dwarf_cu_getdwarf(child.cu), end + 1, &next) &&
			 next.cu == child.cu)
			status = !end[1];
		else
			return NULL;
		if (status || (uintptr_t)next.addr <= (uintptr_t)child.addr)
			return status == 1 ? next.addr : NULL;
	}
}

static void index_unit(struct rust_scopes *scopes, Dwarf_Die *unit)
{
	if (map_get(&scopes->units, rust_key(scopes, unit)))
		return;
	map_put(&scopes->units, rust_key(scopes, unit), true);
	index_scope(scopes, unit, add_text(scopes, ""), 0);
}

const char *rust_path_of(struct rust_scopes *scopes, Dwarf_Die *die)
{
	Dwarf_Die unit;

	if (dwarf_diecu(die, &unit, NULL, NULL))
		index_unit(scopes, &unit);

	u64 path = map_get(&scopes->paths, rust_key(scopes, die));

	return path ? interner_data(&scopes->texts, path - 1) : "";
}

/* A unit's name is the crate's root file, "/@/", and a name of its own. */
static u32 crate_of(struct rust_scopes *scopes, Dwarf_Die *unit)
{
	const char *name = die_name(unit);
	char text[MAX_PATH_SIZE];

	snprintf(text, sizeof(text), "%s %.*s", die_string(unit, DW_AT_comp_dir) ?: "",
		 (int)strcspn(name, "@"), name);
	return add_text(scopes, text);
}

/* Returns false if all of the crate's have been read. */
static bool index_next_unit(struct rust_scopes *scopes, u32 crate)
{
	Dwarf_Off at = (map_get(&scopes->crates, crate) ?: 1) - 1, next;
	size_t header_size;
	Dwarf_Die unit;

	for (; !dwarf_nextcu(scopes->dwarf, at, &next, &header_size, NULL, NULL, NULL) && next > at;
	     at = next) {
		map_put(&scopes->crates, crate, next + 1);
		if (dwarf_offdie(scopes->dwarf, at + header_size, &unit) &&
		    crate_of(scopes, &unit) == crate) {
			index_unit(scopes, &unit);
			return true;
		}
	}
	return false;
}

bool rust_find(struct rust_scopes *scopes, Dwarf_Die *near, const char *path, const char *name,
	       Dwarf_Die *found)
{
	u64 key = hash_of(add_text(scopes, path), name);
	Dwarf_Die unit;

	if (!dwarf_diecu(near, &unit, NULL, NULL))
		return false;
	index_unit(scopes, &unit);
	while (!map_get(&scopes->entries, key))
		if (!index_next_unit(scopes, crate_of(scopes, &unit)))
			return false;
	return dwarf_offdie(scopes->dwarf, map_get(&scopes->entries, key), found) &&
	       !strcmp(die_name(found), name) && !strcmp(rust_path_of(scopes, found), path);
}

static void cut_out(char *at, size_t length)
{
	memmove(at, at + length, strlen(at + length) + 1);
}

/* From "{async_fn_env#0}<T>", "{async_fn#0}<T>". The caller frees it. */
static char *body_name_of(Dwarf_Die *die)
{
	char *name = xstrndup(die_name(die), MAX_NAME_SIZE), *env = strstr(name, "_env#");

	if (env && env < strchrnul(name, '}'))
		cut_out(env, strlen("_env"));
	return name;
}

bool rust_find_body(struct rust_scopes *scopes, Dwarf_Die *state, Dwarf_Die *body)
{
	auto_free char *name = body_name_of(state);

	return rust_find(scopes, state, rust_path_of(scopes, state), name, body);
}

void drop_async_fn_scopes(char *path)
{
	static const char scope[] = "::{async_fn#0}";

	for (char *at = path; (at = strstr(at, scope));)
		cut_out(at, strlen(scope));
}

/* The path at the start of the text; NULL if that is a generic parameter, a tuple or the like. */
static char *leading_path(const char *text)
{
	size_t length = text ? strspn(text, PATH_CHARACTERS) : 0;

	while (length && text[length - 1] == ':')
		length--;
	return length && memchr(text, ':', length) && text[length] != ':' ? xstrndup(text, length)
									  : NULL;
}

static const char *text_after(const char *text, const char *word)
{
	const char *at = text ? strstr(text, word) : NULL;

	return at ? at + strlen(word) : NULL;
}

/* The type that a method is of, or else its trait, from its symbol. `rest` is "::method...". */
char *owner_of_method(const char *symbol, const char *rest)
{
	const char *impl = text_after(symbol, "::<impl ");

	if (*symbol == '<')
		return leading_path(symbol + 1) ?: leading_path(text_after(symbol, " as "));
	if (impl)
		return leading_path(text_after(impl, " for ")) ?: leading_path(impl);

	auto_free char *method = xasprintf("::%.*s::{", (int)strcspn(rest + 2, ":"), rest + 2);
	const char *end = strstr(symbol, method);
	auto_free char *type = xstrndup(symbol, end ? end - symbol : 0);

	return leading_path(type);
}

/* DWARF numbers a module's impl blocks. Only the symbol says what one is for. */
static char *name_method(Dwarf_Die *body, const char *rest)
{
	auto_buffer struct buffer storage = {0};
	const char *symbol = die_mangled_name(body);
	auto_free char *owner = symbol ? owner_of_method(demangle(symbol, &storage), rest) : NULL;

	return owner ? xasprintf("%s%s", owner, rest) : NULL;
}

char *rust_async_name(struct rust_scopes *scopes, Dwarf_Die *die)
{
	auto_free char *own = body_name_of(die);
	char *name = xasprintf("%s::%.*s", rust_path_of(scopes, die),
			       (int)min_u64(strcspn(own, "<"), MAX_PATH_SIZE), own);

	drop_async_fn_scopes(name);

	const char *rest = text_after(text_after(name, "{impl#"), "}");
	Dwarf_Die body = *die;

	if (!rest || !starts_with(rest, "::") || strstr(rest, "{impl#") ||
	    (dwarf_tag(die) != DW_TAG_subprogram && !rust_find_body(scopes, die, &body)))
		return name;

	char *method = name_method(&body, rest);

	if (method)
		free(name);
	return method ?: name;
}

size_t rust_async_names_at(struct rust_scopes *scopes, struct dwarf_info *info, u64 address,
			   char *names[MAX_INLINE_DEPTH])
{
	Dwarf_Die function, calls[MAX_INLINE_DEPTH];
	size_t count = rust_function_at(scopes, info, address, &function)
			       ? die_calls_at(&function, address, calls)
			       : 0;

	for (size_t i = 0; i < count; i++) {
		Dwarf_Die body = die_declaration(&calls[i]);

		names[i] = is_rust_async(&body) ? rust_async_name(scopes, &body) : NULL;
	}
	return count;
}
