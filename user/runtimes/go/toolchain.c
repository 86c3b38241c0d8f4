#include "runtimes/go/idioms.h"
#include "runtimes/go/pclntab.h"

#define WHOLE_STACK (1 << 30) /* the limit on a goroutine's */

static const struct elf_section *table_section(const struct elf_file *file)
{
	return elf_file_section(file, ".gopclntab")
		       ?: elf_file_section(file, ".data.rel.ro.gopclntab");
}

static bool has_built(const struct elf_file *file)
{
	return elf_file_section(file, ".go.buildinfo") || table_section(file);
}

static size_t go_table_count(const struct function_table *table)
{
	return table->count;
}

/* Without a table, it searches the text of one. */
static bool has_function(const struct elf_file *file, const struct function_table *table,
			 const char *name)
{
	struct bytes text = elf_section_bytes(table ? NULL : table_section(file));

	return table ? go_table_find(table, name).start != 0
		     : text.size && memmem(text.data, text.size, name, strlen(name));
}

/* Go makes its own system calls, and its linker leaves out what a program does not use. */
static u32 process_calls(const struct elf_file *file, const struct function_table *table)
{
	bool may_exec = (!table && !table_section(file)) ||
			has_function(file, table, "syscall.forkExec") ||
			has_function(file, table, "syscall.Exec");
	bool may_trace = has_function(file, table, "syscall.ptrace") ||
			 has_function(file, table, "unix.ptrace");

	return (may_exec ? CALLS_EXEC : 0) | (may_trace ? CALLS_PTRACE : 0);
}

/* A generic function takes a dictionary that its DWARF does not always list. */
static const struct language_abi language = {
	DW_LANG_Go,	     &go_convention,	      &go_convention,	    "string",
	.generic_mark = "[", .passes_by_field = true, .lists_results = true};

static const struct nonlocal_exit exits[] = {
	/* A function that has recovered from a panic goes on there. */
	{"runtime.deferreturn", PROBE_CATCH},
	{"runtime.Goexit", PROBE_CATCH, .reach = WHOLE_STACK},
	{NULL},
};

const struct toolchain go_toolchain = {
	.has_built = has_built,
	.process_calls = process_calls,
	.table_name = "Go's table",
	.without_table = "it was built by a Go older than 1.18",
	.open_table = go_table_create,
	.count = go_table_count,
	.name = go_table_name,
	.range = go_table_range,
	.refusal = go_table_refusal,
	.visit_rules = go_table_rules,
	.find = go_table_find,
	.is_entry = go_table_is_entry,
	.locate = go_table_locate,
	.visit_inlined = go_table_inlined_functions,
	.language = &language,
	.has_split_stacks = true,
	.has_task_stacks = true,
	.has_no_tail_calls = true,
	.exits = exits,
};
