#include "planner/function_names.h"

#include "base/text.h"
#include "binary/demangle.h"
#include "planner/function_body.h"

#define MAX_HELPERS 32
#define MAX_VARIANTS 256
#define TABLE_WORDS 4 /* of which one shows that a table has functions */

/*
 * An indirect function (an ifunc, or what target_clones makes) is a resolver that the loader runs,
 * and the variants of which that picks one for the CPU.
 */
struct variant_search {
	const struct binary *binary;
	struct pointers pointers; /* these two are read when first needed */
	struct map bound;	  /* by place: the symbol whose address the loader puts there */
	address_list resolvers;	  /* the resolver, and those whose result it returns */
	address_list callees;
	address_list *variants;
};

/* NULL unless the loader fills that word by a name. */
static const char *symbol_in(struct variant_search *search, u64 place)
{
	if (!search->pointers.file) {
		search->pointers = pointers_of(search->binary->elf);
		for_each_relocation(relocation, search->binary->elf)
			if (*relocation.symbol)
				map_put_pointer(&search->bound, relocation.place,
						relocation.symbol);
	}
	return map_get_pointer(&search->bound, place);
}

/* Returns whether the word points to a function. Its address is 0 if that is in another file. */
static bool find_function_in(struct variant_search *search, u64 place, u64 *address)
{
	const char *name = symbol_in(search, place);
	GElf_Sym symbol;

	if (!name) {
		*address = pointer_at(&search->pointers, place);
		return is_function_start(search->binary, *address);
	}
	if (!find_symbol(search->binary->elf, name, &symbol))
		return false;

	u8 type = GELF_ST_TYPE(symbol.st_info);

	*address = symbol.st_shndx != SHN_UNDEF && type == STT_FUNC ? symbol.st_value : 0;
	return type == STT_FUNC || type == STT_GNU_IFUNC;
}

/* Whether it is a table of functions, whose length cannot be known. */
static bool is_table(struct variant_search *search, u64 place)
{
	u64 address;

	for (size_t i = 0; place && place % sizeof(u64) == 0 && i < TABLE_WORDS; i++)
		if (find_function_in(search, place + i * sizeof(u64), &address))
			return true;
	return false;
}

static bool follow_addresses(struct variant_search *search, u64 taken, struct data_flow flow)
{
	bool has_fixed_addresses = search->binary->elf->segments.items->address;

	if (!taken && has_fixed_addresses && flow.is_copy)
		taken = flow.constant;
	if (flow.loaded_from && !find_function_in(search, flow.loaded_from, &taken))
		return true;
	if (!flow.loaded_from && !is_function_start(search->binary, taken))
		return !is_table(search, taken);
	add_address(search->variants, taken, SIZE_MAX);
	return taken && !import_at(search->binary, taken);
}

/* `list` takes the callee, if that is in the file. */
static bool follow_call(struct variant_search *search, u64 callee, u64 slot, address_list *list)
{
	const char *import = callee ? import_at(search->binary, callee)
			     : slot ? symbol_in(search, slot)
				    : NULL;

	if (callee && !import)
		add_address(list, callee, SIZE_MAX);
	return import ? !starts_with(import, "dlsym") && !starts_with(import, "dlvsym") : callee;
}

static bool follow_resolver(struct variant_search *search, u64 entry)
{
	auto_body struct function_body body = {0};
	bool is_plain =
		function_body_init(&body, search->binary, entry) && !body.has_indirect_tail_call;

	for_each_insn(insn, &body) {
		struct data_flow flow = data_flow_of(&body, insn);

		if (insn->plain.flow == FLOW_CALL)
			is_plain &= follow_call(search, insn->plain.target, flow.loaded_from,
						&search->callees);
		else if (insn->plain.flow == FLOW_NEXT)
			is_plain &= follow_addresses(search, insn->plain.target, flow);
	}
	vec_for_each(call, &body.tail_calls)
		is_plain &= !import_at(search->binary, call->target) &&
			    follow_call(search, call->target, 0, &search->resolvers);
	return is_plain;
}

/* Appends all that it may pick. False if it may pick something that the file does not show. */
static bool find_variants(const struct binary *binary, u64 resolver, address_list *variants)
{
	struct variant_search search = {binary, .variants = variants};
	bool is_plain = true;

	vec_push(&search.resolvers, resolver);
	for (size_t i = 0; is_plain && i < search.resolvers.count; i++) {
		is_plain = i < MAX_HELPERS && follow_resolver(&search, search.resolvers.items[i]) &&
			   variants->count <= MAX_VARIANTS;
		/* As a rule, what it calls only looks at the CPU. */
		if (!variants->count && i + 1 == search.resolvers.count)
			vec_for_each(callee, &search.callees)
				add_address(&search.resolvers, *callee, SIZE_MAX);
	}
	vec_deinit(&search.resolvers);
	vec_deinit(&search.callees);
	map_deinit(&search.bound);
	pointers_deinit(&search.pointers);
	return is_plain && variants->count;
}

static void visit_symbol(const struct binary *binary, const struct symbol *symbol,
			 struct buffer *storage, function_visitor *visit, void *context)
{
	struct named_function function = {symbol->address, demangle(symbol->name, storage),
					  symbol->name, symbol->rank};
	auto_vec address_list variants = {0};

	if (binary->toolchain && !binary->functions)
		function.refusal = binary->toolchain->without_table;
	if (!function.refusal && !binary->elf->is_native)
		function.refusal = "it is not " MACHINE_NAME " code";
	if (symbol->is_indirect && !function.refusal && binary->is_loaded) {
		function.resolver = symbol->address;
		if (find_variants(binary, function.resolver, &variants)) {
			vec_for_each(variant, &variants) {
				function.address = *variant;
				visit(context, &function);
			}
			return;
		}
		function.refusal = "the loader picks its code, from a table, another file or the "
				   "kernel; trace the function that samples show in its place";
	}
	visit(context, &function);
}

void visit_functions(const struct binary *binary, function_visitor *visitor, void *context)
{
	const struct toolchain *toolchain = binary->toolchain;
	const struct function_table *table = binary->functions;
	SCOPED(symbols) aliases = {0}; /* the binary keeps one name for each address */
	auto_buffer struct buffer storage = {0};

	for (size_t i = 0; table && i < toolchain->count(table); i++) {
		struct address_range range = toolchain->range(table, i);
		const char *name = toolchain->name(table, i);

		if (range.start != range.end)
			visitor(context,
				&(struct named_function){range.start, name, name,
							 .refusal = toolchain->refusal(table, i)});
	}
	symbols_add_file(&aliases, binary->elf);
	symbols_add_file(&aliases, binary->debug ?: binary->mini_debug);
	vec_for_each(symbol, &aliases.sorted)
		if (!binary_toolchain_at(binary, symbol->address) && !strstr(symbol->name, ".cold"))
			visit_symbol(binary, symbol, &storage, visitor, context);
}

struct matching {
	const struct binary *binary;
	const char *module;
	const pattern_list *patterns, *excluded;
	struct pattern_state *states;
	match_list *matches;
	struct map excluded_addresses;
};

static bool matches_pattern(const char *pattern, const char *module,
			    const struct named_function *function)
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
		if (matches_pattern(matching->patterns->items[i], matching->module, function))
			is_wanted = matching->states[i].is_matched = true;
	vec_for_each(pattern, matching->excluded)
		if (matches_pattern(*pattern, matching->module, function))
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
		     const pattern_list *excluded, struct pattern_state *states,
		     match_list *matches)
{
	struct matching matching = {binary, path_basename(binary->source->path), patterns, excluded,
				    .matches = matches};
	size_t kept = 0;

	matching.states = states;
	if (patterns->count)
		visit_functions(binary, take_function, &matching);
	vec_sort(matches, compare_matches);
	vec_for_each(match, matches) {
		struct named_function *last = kept ? &matches->items[kept - 1] : NULL;
		bool is_alias = last && last->address == match->address;

		if (is_alias && !last->resolver && !strcmp(last->name, match->name))
			last->resolver = match->resolver;
		if (is_alias || map_get(&matching.excluded_addresses, match->address))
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
	return binary->elf->is_program &&
	       vec_find(symbol, &binary->symbols.sorted, is_listed(list, symbol->name));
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
	SCOPED(symbols) all = {0};

	if (!address)
		symbols_add_file(&all, binary->debug ?: binary->elf);
	vec_for_each(known, &all.sorted)
		if (!strcmp(known->name, symbol))
			address = known->address;
	return address;
}

char *function_name_at(const struct binary *binary, u64 address)
{
	const struct symbol *symbol = symbols_covering(&binary->symbols, address);
	auto_buffer struct buffer storage = {0};
	struct source_frames found;

	if (binary->functions && binary->toolchain->locate(binary->functions, address, &found))
		return xstrdup(found.frames[found.count - 1].name);
	return xstrdup(symbol ? demangle(symbol->name, &storage) : "[unknown]");
}
