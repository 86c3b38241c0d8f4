#include "binary/demangle.h"
#include "binary/symbols.h"
#include "loaded_files.h"
#include "os/kernel_symbols.h"
#include "os/procfs.h"

static void symbols_read_as_in_the_source(void **state)
{
	static const char *const pairs[][2] = {
		{"main", "main"},
		{"_start", "_start"},
		{"_ZN4shop4CartIiE10sort_itemsEv", "shop::Cart<int>::sort_items"},
		{"_ZN4shop5serveEd.cold", "shop::serve"},
		{"_Znwm@plt", "operator new@plt"},
		{"parse.constprop.0.isra.0", "parse"},
		{"memcpy@@GLIBC_2.14", "memcpy"},
		{"_ZN6ledger11close_books17h0123456789abcdefE.llvm.42", "ledger::close_books"},
		{"_RNvCs1234_6ledger11close_books", "ledger::close_books"},
		{"_Z", "_Z"},
		{"scale.avx2", "scale"},
		{"scale.sse4.2.1", "scale"},
		{"scale.arch_x86_64_v3", "scale"},
		{"_Z5scalei.default", "scale"},
		{"_Z5scalei.resolver", "scale.resolver"},
		{"main._omp_fn.0", "main._omp_fn.0"},
	};
	auto_buffer struct buffer storage = {0};

	for (size_t i = 0; i < ARRAY_SIZE(pairs); i++)
		assert_string_equal(demangle(pairs[i][0], &storage), pairs[i][1]);
}

/* Each template argument repeats the one before it twice, so the text doubles 30 times. */
static void a_symbol_that_explodes_stays_mangled(void **state)
{
	auto_buffer struct buffer symbol = {0}, storage = {0};

	buffer_text(&symbol, "_Z1fI1aIiE");
	for (const char *digit = "123456789ABCDEFGHIJKLMNOPQRSTU"; *digit; digit++) {
		char argument[16];

		buffer_append(&symbol, argument,
			      sprintf(argument, "S0_IS%c_S%c_E", *digit, *digit));
	}
	buffer_text(&symbol, "Evv");
	assert_string_equal(demangle(buffer_string(&symbol), &storage), buffer_string(&symbol));
}

static void the_best_known_alias_wins(void **state)
{
	static const char *const functions[] = {"getpid", "kill", "opendir"};
	struct elf_file *libc = open_file_of("getpid");
	void *handle = dlopen("libc.so.6", RTLD_NOW);
	struct symbols symbols = {0};

	symbols_add_file(&symbols, libc);
	symbols_sort(&symbols);
	for (size_t i = 0; i < ARRAY_SIZE(functions); i++) {
		char *address = dlsym(handle, functions[i]);
		Dl_info info;

		assert_true(dladdr(address, &info));

		const struct symbol *symbol =
			symbols_covering(&symbols, address + 1 - (char *)info.dli_fbase);

		assert_string_equal(symbol->name, functions[i]);
		assert_ptr_not_equal(symbols_covering(&symbols, symbol->address + symbol->size),
				     symbol);
	}
	symbols_deinit(&symbols);
	elf_file_destroy(libc);
}

static const char *kernel_name(const struct kernel_symbols *symbols, u64 address)
{
	struct kernel_function function;

	return kernel_symbols_find(symbols, address, &function) ? function.name : "none";
}

static void kernel_symbols_end_with_their_code(void **state)
{
	char listing[] =
		"ffff1000 T _stext\nffff1000 T startup\nffff1100 t __pfx_work\nffff1110 t work\n"
		"ffff2000 T _etext\nffff3000 D jiffies\nffff8000 t ext4_read\t[ext4]\n"
		"ffff9000 t trampoline\t[bpf]\n\nnonsense";
	char loaded[] = "ext4 256 1 - Live 0xffff8000\n";
	auto_fclose FILE *kallsyms = fmemopen(listing, strlen(listing), "r");
	auto_fclose FILE *modules = fmemopen(loaded, strlen(loaded), "r");
	struct kernel_function function;
	struct kernel_symbols symbols;

	kernel_symbols_parse(&symbols, kallsyms, modules);
	assert_string_equal(kernel_name(&symbols, 0xffff0fff), "none");
	assert_string_equal(kernel_name(&symbols, 0xffff1000), "startup");
	assert_string_equal(kernel_name(&symbols, 0xffff1fff), "work");
	assert_string_equal(kernel_name(&symbols, 0xffff2000), "none");
	assert_string_equal(kernel_name(&symbols, 0xffff8100), "none");
	assert_string_equal(kernel_name(&symbols, 0xffff9001), "none");
	assert_true(kernel_symbols_find(&symbols, 0xffff80ff, &function));
	assert_string_equal(function.name, "ext4_read");
	assert_string_equal(function.module, "[ext4]");
	kernel_symbols_deinit(&symbols);
}

static void lines_of_proc_are_parsed(void **state)
{
	struct code_mapping mapping;
	struct id_list cpus = {0};

	assert_true(parse_maps_line("7f00-8000 r-xp 00001000 fe:00 42     /opt/my app (deleted)",
				    &mapping));
	assert_true(mapping.start == 0x7f00 && mapping.end == 0x8000 && mapping.offset == 0x1000);
	assert_int_equal(mapping.inode, 42);
	assert_false(mapping.is_data);
	assert_string_equal(mapping.path, "/opt/my app (deleted)");
	assert_true(parse_maps_line("1000-2000 rwxp 00000000 00:00 0 ", &mapping) &&
		    !*mapping.path);
	assert_false(mapping.is_data);
	assert_true(parse_maps_line("1000-2000 rw-p 00000000 00:00 0 [heap]", &mapping) &&
		    mapping.is_data);
	assert_false(parse_maps_line("1000-", &mapping));

	assert_true(parse_cpu_list("0-2,5", &cpus));
	assert_memory_equal(cpus.items, ((u32[]){0, 1, 2, 5}), 4 * sizeof(u32));
	assert_false(parse_cpu_list("0-99999999", &cpus));
	vec_deinit(&cpus);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(symbols_read_as_in_the_source),
		cmocka_unit_test(a_symbol_that_explodes_stays_mangled),
		cmocka_unit_test(the_best_known_alias_wins),
		cmocka_unit_test(kernel_symbols_end_with_their_code),
		cmocka_unit_test(lines_of_proc_are_parsed),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
