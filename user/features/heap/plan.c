/* Has each runtime plan its hooks in a file, and finds the heaps that cannot be followed. */
#include "features/heap/hooks.h"

#include "abi/heap/sampler.h"
#include "base/text.h"

/* Those of which profbpf knows nothing else. */
static const struct hidden_heap other_heaps[] = {
	{OWN_HEAP("Mono") TRY_GROWTH, "mono_gc_collect"},
	{OWN_HEAP("LuaJIT") TRY_GROWTH, "luaopen_jit"},
	{OWN_HEAP("Erlang") TRY_GROWTH, "erts_atom_table"},
	{OWN_HEAP("OCaml") TRY_GROWTH, "caml_alloc_shr"},
	{OWN_HEAP("Haskell") TRY_GROWTH, "hs_perform_gc"},
	{OWN_HEAP("Boehm's collector") TRY_GROWTH, "GC_gcollect"},
};

bool is_sampling_library(const char *path)
{
	return starts_with(path_basename(path), SAMPLER_LIBRARY);
}

/* It is a program that no loader starts. */
static bool is_static_program(const struct elf_file *file)
{
	GElf_Phdr header;

	for (int i = 0; file->is_program && gelf_getphdr(file->elf, i, &header); i++)
		if (header.p_type == PT_INTERP)
			return false;
	return file->is_program;
}

/* `count` if it is the symbol of none. */
static size_t index_of_symbol(const struct hidden_heap *const *heaps, size_t count,
			      const char *name)
{
	for (size_t i = 0; i < count; i++)
		if (*name == *heaps[i]->symbol && !strcmp(name, heaps[i]->symbol))
			return i;
	return count;
}

/* Of several, the first counts. */
static const struct hidden_heap *find_by_symbol(const struct binary *binary)
{
	auto_vec VEC(const struct hidden_heap *) heaps = {0};

	for_each_heap_hooks(hooks)
		if (hooks->hidden.symbol)
			vec_push(&heaps, &hooks->hidden);
	for (size_t i = 0; i < ARRAY_SIZE(other_heaps); i++)
		vec_push(&heaps, &other_heaps[i]);

	size_t first = heaps.count;

	for_each_dynamic_symbol(symbol, binary->elf)
		if (symbol.is_defined)
			first = index_of_symbol(heaps.items, first, symbol.name);
	vec_for_each(symbol, &binary->symbols.sorted)
		first = index_of_symbol(heaps.items, first, symbol->name);
	return first < heaps.count ? heaps.items[first] : NULL;
}

static void find_hidden_heap(struct heap_planning *planning)
{
	static const struct hidden_heap refused = {""};
	static const struct hidden_heap of_other_machine = {
		"it is a program for another machine, or of 32 bits, so its allocations are "
		"missing" TRY_GROWTH};
	const struct binary *binary = planning->hooks.binary;
	struct heap_traits *traits = &planning->traits;

	if (binary->elf->is_native)
		traits->hidden = find_by_symbol(binary) ?: traits->hidden;
	else if (binary->elf->is_program)
		traits->hidden = &of_other_machine;
	/* Any allocator that is linked into it serves only that heap. */
	if (traits->hidden && traits->bypass == BYPASSES)
		traits->bypass = NO_BYPASS;
	vec_for_each(target, &planning->hooks.plan->targets)
		planning->is_refused |= !!(*target)->refusal;
	if (!traits->hidden && planning->is_refused)
		traits->hidden = &refused;
}

void plan_heap(struct heap_planning *planning)
{
	const struct binary *binary = planning->hooks.binary;
	bool is_native = binary->elf->is_native;

	if (planning->kind == PROBE_ALLOCATORS
		    ? is_sampling_library(binary->source->path)
		    : planning->kind == PROBE_SAMPLERS && planning->is_exact)
		return;
	planning->traits.is_static = is_static_program(binary->elf);
	for_each_heap_hooks(hooks) {
		planning->hooks.owner = hooks;
		if (hooks->plan && is_native && binary->elf)
			hooks->plan(planning);
	}
	vec_for_each(site, &planning->hooks.plan->sites)
		site->probe.flags |= SITE_IS_OF_HEAP |
				     (planning->kind == PROBE_SAMPLERS ? SITE_IGNORES_WINDOWS : 0);
	if (planning->kind == PROBE_ALLOCATORS && binary->elf)
		find_hidden_heap(planning);
}
