/*
 * Go's own table of functions (pclntab), which stripping leaves in place. It gives names, lines,
 * inlined calls and frame sizes. The layouts of Go 1.18 and later are understood.
 */
#pragma once

#include "binary/elf_file.h"
#include "binary/rules.h"
#include "binary/source_frame.h"

struct go_table;

/* NULL if the file has none that we understand. The file must outlive the table. */
struct go_table *go_table_create(const struct elf_file *file);
void go_table_destroy(struct go_table *table);

/* Functions are numbered in order of address. */
size_t go_table_count(const struct go_table *table);
/*
 * Empty for a function of C or of the linker's making, which the table lists but does not describe.
 */
struct address_range go_table_range(const struct go_table *table, size_t index);
void go_table_rules(const struct go_table *table, size_t index, rule_visitor *visit, void *context);

const char *go_table_name(const struct go_table *table, size_t index);
/* Whether it is entered as compiled Go is, with the goroutine in r14. Assembly need not be. */
bool go_table_is_compiled(const struct go_table *table, size_t index);

/* The first function of that name; empty if there is none. */
struct address_range go_table_find(const struct go_table *table, const char *name);
/* Of curg in runtime.m, or 0 if it is unknown. */
u32 go_table_curg_offset(const struct go_table *table);
/* The address from which the names of types count. */
u64 go_table_types(const struct go_table *table);
/* N for a file that Go 1.N built, or 0. */
u32 go_release(const struct elf_file *file);

/* The function that a wrapper of a go statement calls, if that is fixed; else `entry` itself. */
u64 go_table_unwrap(const struct go_table *table, u64 entry);
typedef void go_name_visitor(void *context, const char *name);
/* Each function that is inlined in another, perhaps many times. */
void go_table_inlined_functions(const struct go_table *table, go_name_visitor *visit,
				void *context);
/* False if the address is not in Go code. */
bool go_table_locate(const struct go_table *table, u64 address, struct source_frames *found);
