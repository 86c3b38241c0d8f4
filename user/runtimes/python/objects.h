/* CPython's objects, and what its files say of their version. */
#pragma once

#include "abi/python/tasks.h"
#include "binary/elf_file.h"

/* Of the releases whose coroutines we know. */
#define OLDEST_ASYNC_PYTHON 11
#define NEWEST_ASYNC_PYTHON 15

/* NULL for any other. */
const struct python_layout *python_layout_of(u32 minor);
struct python_strings python_strings_of(u32 minor, bool is_free_threaded);

/* Fills in `found` if it is an interpreter that we know. Returns why another is not, or NULL. */
char *find_python(const struct elf_file *file, struct python_source *found);

/* Where an interpreter of that file keeps sys.modules, from 3.11 on. */
u32 python_modules_offset(const struct elf_file *file, u32 minor);

/* 0 if the file does not define it. */
u64 defined_address(const struct elf_file *file, const char *name);
/* By the address of Py_Version. */
u32 python_minor_at(const struct elf_file *file, u64 address);

/* Of a string object with the GIL, up to the end of its characters. */
u64 python_text_size(struct python_strings strings, struct bytes header);
/* As UTF-8, from the first bytes of a string object. NULL if it is none. The caller frees it. */
char *python_text(struct python_strings strings, struct bytes object);
/* `position` is as in abi/python.h. 0 if it has no line, or lies beyond the table. */
u32 python_line_at(struct bytes table, u32 minor, i32 first_line, u32 position);
