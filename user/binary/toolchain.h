/*
 * A toolchain is what a runtime's compiler and linker leave in a file, where that differs from C:
 * a table of functions, a calling convention, and ways to leave a call without returning from it.
 * Any member may be zero, which means "as in C". A library has no files of its own, and sets only
 * `exits` and `find_stack_roots`.
 *
 * Files are untrusted: read them with elf_file_read() and struct bytes, and fuzz the reader.
 *
 * To add one:
 *   1. Define it in runtimes/NAME/toolchain.c, and point to it from struct runtime.
 *   2. If it has a function table, set all callbacks of that group. Stacks then get their unwind
 *      rules and names from it, and its functions can be probed, even in a stripped file.
 *   3. Describe its calls. A wrong answer here misplaces probes.
 *   4. Put what depends on the instruction set into runtimes/NAME/x86_64/ and arm64/.
 */
#pragma once

#include "binary/elf_file.h"
#include "binary/idioms.h"
#include "binary/pointers.h"
#include "binary/source_frame.h"
#include "binary/symbols.h"
#include "model/runtime.h"

/* Each toolchain defines its own. Its functions are numbered in order of address. */
struct function_table;

typedef void function_name_visitor(void *context, const char *name);

/* How a language passes values, and how its DWARF describes them. */
struct language_abi {
	int dwarf_code; /* DW_LANG_* */
	const struct convention *parameters, *results;
	const char *string_type;  /* a glob for the struct that holds a text's pointer and size */
	const char *generic_mark; /* in the name of a function that may take unlisted parameters */
	bool has_c_strings;
	bool has_unstable_abi; /* only scalars and strings are sure to be passed as in C */
	bool passes_by_field;  /* each scalar of a struct gets a register, and not each word */
	bool lists_results;    /* among the parameters, whose locations are then not used */
};

/* Functions by which a thread leaves calls without returning from them. */
struct nonlocal_exit {
	const char *names; /* symbols, separated by commas, or one name in the function table */
	enum probe_role role;
	struct operand target; /* the stack pointer to come */
	i32 reach; /* of PROBE_CATCH: so many bytes of its callers' frames are left too */
};

/* CALLS_EXEC stands for fork and spawn too. */
enum process_call { CALLS_EXEC = 1, CALLS_PTRACE = 2 };

struct toolchain {
	bool (*has_built)(const struct elf_file *file);
	/* For code that bypasses libc: enum process_call. Without a table it may guess. */
	u32 (*process_calls)(const struct elf_file *file, const struct function_table *table);

	/* Its function table, to be free()d. open_table() may return NULL for an unknown one. */
	const char *table_name;
	const char *without_table; /* why nothing in such a file is probed */
	struct function_table *(*open_table)(const struct elf_file *file);
	size_t (*count)(const struct function_table *table);
	const char *(*name)(const struct function_table *table, size_t index);
	/* Empty for a function that the table lists but does not describe. */
	struct address_range (*range)(const struct function_table *table, size_t index);
	/* Why it must not be probed, or NULL. */
	const char *(*refusal)(const struct function_table *table, size_t index);
	void (*visit_rules)(const struct function_table *table, size_t index, rule_visitor *visit,
			    void *context);
	/* The first function of that name; empty if there is none. */
	struct address_range (*find)(const struct function_table *table, const char *name);
	bool (*is_entry)(const struct function_table *table, u64 address);
	/* False if the address is in none of its functions. The names are not mangled. */
	bool (*locate)(const struct function_table *table, u64 address,
		       struct source_frames *found);
	/* Each function that is inlined in another, perhaps many times. */
	void (*visit_inlined)(const struct function_table *table, function_name_visitor *visit,
			      void *context);

	/* How the functions of that table are called. */
	const struct language_abi *language;
	bool has_split_stacks;	/* a prologue checks for room, grows the stack and starts over */
	bool has_task_stacks;	/* stacks belong to tasks, and move. It rules out return probes */
	bool has_no_tail_calls; /* so an indirect jump is a switch */
	const struct nonlocal_exit *exits; /* ended by one without names */

	/* For any file. Appends the return addresses with which the stacks that it makes begin. */
	void (*find_stack_roots)(const struct elf_file *file, const struct symbols *symbols,
				 address_list *roots);
};

#define for_each_toolchain(each)   \
	for_each_runtime(runtime_) \
		for (const struct toolchain *each = runtime_->toolchain; each; each = NULL)

#define for_each_exit(each, list) \
	for (const struct nonlocal_exit *each = (list); (each) && (each)->names; (each)++)

/* NULL for C and its like. */
static inline const struct toolchain *toolchain_of(const struct elf_file *file)
{
	for_each_toolchain(toolchain)
		if (toolchain->has_built && toolchain->has_built(file))
			return toolchain;
	return NULL;
}
