/* The names of Go's types, from the descriptions that the runtime keeps. */
#pragma once

#include "runtimes/go/pclntab.h"

#define GO_TYPE_SIZE 0
#define GO_TYPE_POINTER_BYTES 8

/* Such as "[]*main.node". NULL if no type is at that address in the file. The caller frees it. */
char *go_type_name(const struct elf_file *file, const struct function_table *table, u64 address);
