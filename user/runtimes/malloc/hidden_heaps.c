#include "runtimes/malloc/hidden_heaps.h"

#include "base/text.h"
#include "binary/pointers.h"
#include "planner/function_names.h"

// clang-format off
#define HEAP(...) &(const struct hidden_heap){__VA_ARGS__}
// clang-format on
#define TRY_GROWTH "; --alloc=growth shows which stacks make memory grow"
#define OWN_HEAP(runtime) runtime " keeps its objects in a heap of its own, so they are missing"

/* By a symbol that each defines even when it is stripped, if it has one. The first match counts. */
static const struct {
	const char *symbol;
	const struct hidden_heap *heap;
} known[] = {
	{"_Py_MergeZeroLocalRefcount", HEAP(OWN_HEAP("Python without the GIL") TRY_GROWTH)},
	{"PyEval_EvalCode",
	 HEAP("Python keeps objects of up to 512 bytes in arenas of its own, so they are missing; "
	      "to see them and their lines, start it with PYTHONMALLOC=malloc",
	      "PYTHONMALLOC=malloc")},
	{"zend_mm_startup",
	 HEAP(OWN_HEAP("PHP") "; to see them, start it with USE_ZEND_ALLOC=0", "USE_ZEND_ALLOC=0")},
	{"gHotSpotVMStructs", HEAP(OWN_HEAP("Java") TRY_GROWTH)},
	{"_ZN2v87Isolate10GetCurrentEv", HEAP(OWN_HEAP("V8") TRY_GROWTH)},
	{"rb_gc_start", HEAP(OWN_HEAP("Ruby") TRY_GROWTH)},
	{"g_dacTable", HEAP(OWN_HEAP(".NET") TRY_GROWTH)},
	{"mono_gc_collect", HEAP(OWN_HEAP("Mono") TRY_GROWTH)},
	{"luaopen_jit", HEAP(OWN_HEAP("LuaJIT") TRY_GROWTH)},
	{"erts_atom_table", HEAP(OWN_HEAP("Erlang") TRY_GROWTH)},
	{"caml_alloc_shr", HEAP(OWN_HEAP("OCaml") TRY_GROWTH)},
	{"hs_perform_gc", HEAP(OWN_HEAP("Haskell") TRY_GROWTH)},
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
		if (*name == *known[i].symbol && !strcmp(name, known[i].symbol))
			*first = i;
}

static const struct hidden_heap *find_runtime(const struct binary *binary)
{
	size_t first = ARRAY_SIZE(known);

	for_each_dynamic_symbol(symbol, binary->elf)
		if (symbol.is_defined)
			take_definition(&first, symbol.name);
	vec_for_each(symbol, &binary->symbols.sorted)
		take_definition(&first, symbol->name);
	return first < ARRAY_SIZE(known) ? known[first].heap : NULL;
}

bool is_static_program(const struct elf_file *file)
{
	GElf_Phdr header;

	for (int i = 0; file->is_program && gelf_getphdr(file->elf, i, &header); i++)
		if (header.p_type == PT_INTERP)
			return false;
	return file->is_program;
}

static bool has_text_at(const struct elf_file *file, u64 address, const char *text)
{
	auto_buffer struct buffer storage = {0};

	return bytes_start_with(elf_file_read(file, address, strlen(text), &storage), text,
				strlen(text));
}

/* By how its messages begin: what stands before and after that word. */
static bool has_allocator_s_texts(const struct elf_file *file)
{
	static const char word[] = "malloc", *const around[][2] = {
						     {"<je", ">: "}, {"mi", ": "}, {"tc", ": "}};
	address_list places = {0};
	bool has_any = false;

	find_bytes(file, bytes_of(word, strlen(word)), &places);
	vec_for_each(place, &places)
		for (size_t i = 0; i < ARRAY_SIZE(around); i++)
			has_any |= has_text_at(file, *place - strlen(around[i][0]), around[i][0]) &&
				   has_text_at(file, *place + strlen(word), around[i][1]);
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
	return is_static_program(binary->elf) || (uses_any(binary, "mmap,mmap64,sbrk,__sbrk") &&
						  has_allocator_s_texts(binary->elf))
		       ? &stripped
		       : NULL;
}
