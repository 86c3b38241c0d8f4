/*
 * Go's own table of functions (pclntab), which stripping leaves in place. It gives names, lines,
 * inlined calls and frame sizes. The layouts of Go 1.18 and later are understood. Functions without
 * a comment here are those of struct toolchain.
 */
#pragma once

#include "abi/go/tasks.h"
#include "process/binary.h"

struct function_table {
	u64 types; /* what the names of types count from */
	const struct elf_file *file;
	bool is_1_18; /* or 1.19; else 1.20 and later */
	size_t count;
	u64 text;			      /* what the functions' addresses count from */
	u64 gofunc;			      /* what their data counts from */
	u32 curg_offset;		      /* in runtime.m, or 0 if it is unknown */
	size_t inlined_size, inlined_name_at; /* of the record of an inlined call */
	struct bytes names, units, files, values, functions;
};

extern const struct toolchain go_toolchain;

static inline bool is_built_by_go(const struct binary *binary)
{
	return binary->toolchain == &go_toolchain;
}

/* NULL if it is not Go's, or not understood. */
static inline const struct function_table *go_table_of(const struct binary *binary)
{
	return is_built_by_go(binary) ? binary->functions : NULL;
}

struct function_table *go_table_create(const struct elf_file *file);
struct address_range go_table_range(const struct function_table *table, size_t index);
const char *go_table_name(const struct function_table *table, size_t index);
const char *go_table_refusal(const struct function_table *table, size_t index);
void go_table_rules(const struct function_table *table, size_t index, rule_visitor *visit,
		    void *context);
void go_table_inlined_functions(const struct function_table *table, function_name_visitor *visit,
				void *context);
bool go_table_is_entry(const struct function_table *table, u64 address);
struct address_range go_table_find(const struct function_table *table, const char *name);
bool go_table_locate(const struct function_table *table, u64 address, struct source_frames *found);

/* The address of a function, or 0. The binary must have a table. */
#define go_entry(binary, name) go_table_find((binary)->functions, name).start
/* Such as "[]*main.node". NULL if no type is at that address in the file. The caller frees it. */
char *go_type_name(const struct function_table *table, u64 address);
/* N for a file that Go 1.N built, or 0. */
u32 go_release(const struct elf_file *file);
/* Whether the address is in a wrapper that go_table_unwrap() sees through. */
bool go_table_is_wrapper(const struct function_table *table, u64 address);
/* The function that a wrapper of a go statement calls, if that is fixed; else `entry` itself. */
u64 go_table_unwrap(const struct function_table *table, u64 entry);
