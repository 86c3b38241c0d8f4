/* CPython's objects, and what its files say of their version. */
#pragma once

#include "abi/python.h"
#include "binary/elf_file.h"

#define PYTHON_OBJECT_TYPE 8
#define TYPE_NAME_AT 24

struct python_strings python_strings_of(u32 minor, bool is_free_threaded);

/* Fills in `found` if it is an interpreter that we know. Returns why another is not, or NULL. */
char *find_python(const struct elf_file *file, struct python_source *found);

/* 0 if the file does not define it. */
u64 defined_address(const struct elf_file *file, const char *name);
/* By the address of Py_Version. */
u32 python_minor_at(const struct elf_file *file, u64 address);

/* As UTF-8, from the first bytes of a string object. NULL if it is none. The caller frees it. */
char *python_text(struct python_strings strings, struct bytes object);
/* `position` is as in abi/python.h. 0 if it has no line, or lies beyond the table. */
u32 python_line_at(struct bytes table, u32 minor, i32 first_line, u32 position);
