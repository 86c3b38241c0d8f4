#include "planner/function_names.h"

#include "base/text.h"
#include "binary/demangle.h"
#include "planner/variants.h"

struct visit {
	const struct binary *binary;
	function_visitor *visit;
	void *context;
	struct buffer storage;
};

static void visit_function_table(const struct visit *visit)
{
	const struct toolchain *toolchain = visit->binary->toolchain;
	const struct function_table *table = visit->binary->functions;

	for (size_t i = 0; table && i < toolchain->count(table); i++) {
		struct address_range range = toolchain->range(table, i);
		const char *name = toolchain->name(table, i);

		if (range.start != range.end)
			visit->visit(
				visit->context,
				&(struct named_function){range.start, name, name,
							 .refusal = toolchain->refusal(table, i)});
	}
}

static void visit_variants(const struct visit *visit, struct named_function function)
{
	auto_vec address_list variants = {0};

	function.resolver = function.address;
	if (find_variants(visit->binary, function.resolver, &variants)) {
		vec_for_each(variant, &variants) {
			function.address = *variant;
			visit->visit(visit->context, &function);
		}
	} else {
		function.refusal = "the loader picks its code, from a table, another file or the "
				   "kernel; trace the function that samples show in its place";
		visit->visit(visit->context, &function);
	}
}

static void visit_symbol(struct visit *visit, const struct symbol *symbol)
{
	const struct binary *binary = visit->binary;

	if (binary_toolchain_at(binary, symbol->address) || strstr(symbol->name, ".cold"))
		return;

	struct named_function function = {symbol->address, demangle(symbol->name, &visit->storage),
					  symbol->name, symbol->rank};

	if (binary->toolchain && !binary->functions)
		function.refusal = binary->toolchain->without_table;
	if (!function.refusal && !binary->elf->is_native)
		function.refusal = "it is not " MACHINE_NAME " code";
	if (symbol->is_indirect && !function.refusal && binary->is_loaded)
		visit_variants(visit, function);
	else
		visit->visit(visit->context, &function);
}

void visit_functions(const struct binary *binary, function_visitor *visitor, void *context)
{
	struct visit visit = {binary, visitor, context};
	struct symbols aliases = {0}; /* the binary keeps one name for each address */

	visit_function_table(&visit);
	symbols_add_file(&aliases, binary->elf);
	symbols_add_file(&aliases, binary->debug ?: binary->mini_debug);
	vec_for_each(symbol, &aliases.sorted)
		visit_symbol(&visit, symbol);
	symbols_deinit(&aliases);
	buffer_deinit(&visit.storage);
}

struct matching {
	const struct binary *binary;
	const char *module;
	const pattern_list *patterns, *excluded;
	bool *is_matched;
	match_list *matches;
	struct map excluded_addresses;
};

static bool is_meant(const char *pattern, const char *module, const struct named_function *function)
{
	const char *bare = pattern_function_part(pattern);

	return pattern_matches_function(pattern, module, function->name) ||
	       (!strcmp(bare, function->symbol) &&
		(bare == pattern || pattern_matches_module(pattern, module)));
}

static bool is_clone(const char *symbol)
{
	return strstr(symbol, ".isra") || strstr(symbol, ".constprop") || strstr(symbol, ".part") ||
	       strstr(symbol, ".specialized") || strstr(symbol, ".argprom");
}

static void take_function(void *context, const struct named_function *function)
{
	struct matching *matching = context;
	bool is_wanted = false;

	for (size_t i = 0; i < matching->patterns->count; i++)
		if (is_meant(matching->patterns->items[i], matching->module, function))
			is_wanted = matching->is_matched[i] = true;
	vec_for_each(pattern, matching->excluded)
		if (is_meant(*pattern, matching->module, function))
			map_put(&matching->excluded_addresses, function->address, true);
	if (!is_wanted)
		return;

	/* The dots in a toolchain's names begin no suffixes. */
	const char *symbol =
		binary_toolchain_at(matching->binary, function->address) ? "" : function->symbol;

	vec_push(matching->matches, {function->address, xstrdup(function->name), NULL,
				     function->rank, function->refusal, function->resolver,
				     is_clone(symbol), strstr(symbol, ".part.")});
}

static int compare_matches(const void *left, const void *right)
{
	const struct named_function *a = left, *b = right;

	return COMPARE(a->address, b->address) ?: COMPARE(a->rank, b->rank) ?: strcmp(a->name, b->name);
}

void match_functions(const struct binary *binary, const pattern_list *patterns,
		     const pattern_list *excluded, bool *is_matched, match_list *matches)
{
	struct matching matching = {binary, path_basename(binary->source->path), patterns, excluded,
				    .matches = matches};
	size_t kept = 0;

	matching.is_matched = is_matched;
	if (patterns->count)
		visit_functions(binary, take_function, &matching);
	vec_sort(matches, compare_matches);
	vec_for_each(match, matches) {
		struct named_function *alias =
			kept && matches->items[kept - 1].address == match->address
				? &matches->items[kept - 1]
				: NULL;

		if (alias && !alias->resolver && !strcmp(alias->name, match->name))
			alias->resolver = match->resolver;
		if (alias || map_get(&matching.excluded_addresses, match->address))
			free((char *)match->name);
		else
			matches->items[kept++] = *match;
	}
	matches->count = kept;
	map_deinit(&matching.excluded_addresses);
}

void match_list_deinit(match_list *matches)
{
	vec_for_each(match, matches)
		free((char *)match->name);
	vec_deinit(matches);
}

bool uses_any(const struct binary *binary, const char *list)
{
	for_each_dynamic_symbol(symbol, binary->elf)
		if (!symbol.is_defined && *symbol.name && is_listed(list, symbol.name))
			return true;
	/* A library holds all that anyone may need, but a program only what it does need. */
	vec_for_each(symbol, &binary->symbols.sorted)
		if (binary->elf->is_program && is_listed(list, symbol->name))
			return true;
	return false;
}

bool may_run_programs(const struct binary *binary)
{
	if (binary->functions && binary->toolchain->process_calls &&
	    binary->toolchain->process_calls(binary->elf, binary->functions) & CALLS_EXEC)
		return true;
	return uses_any(binary, "execl,execle,execlp,execv,execve,execveat,execvp,"
				"execvpe,fexecve,popen,posix_spawn,posix_spawnp,system");
}

bool may_load_code(const struct binary *binary)
{
	return may_run_programs(binary) || uses_any(binary, "dlopen,dlmopen");
}

u64 function_named(const struct binary *binary, const char *symbol)
{
	u64 address = binary->elf ? exported_address(binary->elf, symbol) : 0;

	vec_for_each(known, &binary->symbols.sorted)
		if (!address && !strcmp(known->name, symbol))
			address = known->address;
	return address;
}

u64 function_with_alias(const struct binary *binary, const char *symbol)
{
	u64 address = function_named(binary, symbol);
	struct symbols all = {0};

	if (!address)
		symbols_add_file(&all, binary->debug ?: binary->elf);
	vec_for_each(known, &all.sorted)
		if (!strcmp(known->name, symbol))
			address = known->address;
	symbols_deinit(&all);
	return address;
}

const char *function_name_at(const struct binary *binary, u64 address, struct buffer *storage)
{
	const struct symbol *symbol = symbols_covering(&binary->symbols, address);
	struct source_frames found;

	if (binary->functions && binary->toolchain->locate(binary->functions, address, &found))
		return found.frames[found.count - 1].name;
	return symbol ? demangle(symbol->name, storage) : "[unknown]";
}
