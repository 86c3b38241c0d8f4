#include "runtime/hidden_heaps.h"

#include "base/text.h"
#include "binary/pointers.h"
#include "planner/function_names.h"

#define OWN_HEAP(runtime) runtime " keeps its objects in a heap of its own, so they are missing"

const struct hidden_heap python_heap = {
	"Python keeps objects of up to 512 bytes in arenas of its own, so they are missing; to see "
	"them and their lines, start it with PYTHONMALLOC=malloc",
	"PYTHONMALLOC=malloc"};

/* By a symbol that each defines even when it is stripped, if it has one. The first match counts. */
static const struct {
	const char *symbol;
	const struct hidden_heap *heap;
} runtimes[] = {
#define HEAP(...)                   \
	&(const struct hidden_heap) \
	{                           \
		__VA_ARGS__         \
	}
	{"_Py_MergeZeroLocalRefcount", HEAP(OWN_HEAP("Python without the GIL") TRY_GROWTH)},
	{"PyEval_EvalCode", &python_heap},
	{"_emalloc",
	 HEAP(OWN_HEAP("PHP") "; to see them, start it with USE_ZEND_ALLOC=0", "USE_ZEND_ALLOC=0")},
	{"gHotSpotVMStructs", HEAP(OWN_HEAP("Java") TRY_GROWTH)},
	{"_ZN2v87Isolate10GetCurrentEv", HEAP(OWN_HEAP("V8") TRY_GROWTH)},
	{"rb_gc_start", HEAP(OWN_HEAP("Ruby") TRY_GROWTH)},
	{"Perl_sv_free", HEAP("Perl takes its values from arenas of its own, so they are missing, "
			      "and only the arenas are shown")},
	{"g_dacTable", HEAP(OWN_HEAP(".NET") TRY_GROWTH)},
	{"mono_gc_collect", HEAP(OWN_HEAP("Mono") TRY_GROWTH)},
	{"luaopen_jit", HEAP(OWN_HEAP("LuaJIT") TRY_GROWTH)},
	{"erts_atom_table", HEAP(OWN_HEAP("Erlang") TRY_GROWTH)},
	{"caml_alloc_shr", HEAP(OWN_HEAP("OCaml") TRY_GROWTH)},
	{"hs_init", HEAP(OWN_HEAP("Haskell") TRY_GROWTH)},
	{"GC_gcollect", HEAP(OWN_HEAP("Boehm's collector") TRY_GROWTH)},
	{"NimMain", HEAP(OWN_HEAP("Nim, unless it is built with -d:useMalloc,") TRY_GROWTH)},
};

static const struct hidden_heap of_other_machine = {
	"it is a program for another machine, or of 32 bits, so its allocations are "
	"missing" TRY_GROWTH};
static const struct hidden_heap stripped = {
	"its allocator is linked in and has no symbols, so those allocations are missing; do not "
	"strip it, or use --alloc=growth"};

static void take_definition(size_t *first, const char *name)
{
	for (size_t i = 0; i < *first; i++)
		if (*name == *runtimes[i].symbol && !strcmp(name, runtimes[i].symbol))
			*first = i;
}

static void take_export(void *first, const char *name, bool is_defined, u64 value)
{
	if (is_defined)
		take_definition(first, name);
}

static const struct hidden_heap *find_runtime(const struct binary *binary)
{
	size_t first = ARRAY_SIZE(runtimes);

	visit_dynamic_symbols(binary->elf, take_export, &first);
	vec_for_each(symbol, &binary->symbols.sorted)
		take_definition(&first, symbol->name);
	return first < ARRAY_SIZE(runtimes) ? runtimes[first].heap : NULL;
}

bool is_static_program(const struct elf_file *file)
{
	GElf_Phdr header;

	for (int i = 0; file->is_program && gelf_getphdr(file->elf, i, &header); i++)
		if (header.p_type == PT_INTERP)
			return false;
	return file->is_program;
}

/*
 * By how its messages begin. These are put together here, or profbpf itself would seem to have
 * them.
 */
static bool has_allocator_s_texts(const struct binary *binary)
{
	static const char *const halves[][2] = {
		{"<jemal", "loc>: "}, {"mimal", "loc: "}, {"tcmal", "loc: "}};
	address_list places = {0};

	for (size_t i = 0; i < ARRAY_SIZE(halves) && !places.count; i++) {
		auto_free char *text = xasprintf("%s%s", halves[i][0], halves[i][1]);

		find_bytes(binary->elf, bytes_of(text, strlen(text)), &places);
	}

	bool has_any = places.count;

	vec_deinit(&places);
	return has_any;
}

const struct hidden_heap *find_hidden_heap(const struct binary *binary, bool has_allocator)
{
	const struct hidden_heap *of_runtime = find_runtime(binary);

	if (!binary->elf->is_native)
		return binary->elf->is_program ? &of_other_machine : NULL;
	if (of_runtime || has_allocator || elf_file_section(binary->elf, ".symtab") ||
	    binary->debug)
		return of_runtime;
	return is_static_program(binary->elf) ||
			       (uses_any(binary, "mmap,mmap64") && has_allocator_s_texts(binary))
		       ? &stripped
		       : NULL;
}
