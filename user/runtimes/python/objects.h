/* Where CPython keeps what names a function, by its minor version, in builds with the GIL. */
#pragma once

#include "abi/python.h"
#include "binary/elf_file.h"

#define PYTHON_OBJECT_TYPE 8

struct python_layout {
	i32 coroutine_code;
	i32 code_name, code_file, code_line; /* the name is the qualified one */
	i32 tuple_items;
};

/* For 3.11 or later. */
const struct python_layout *python_layout_of(u32 minor);

struct python_strings python_strings_of(u32 minor, bool is_free_threaded);

/* Fills in `found` if it is an interpreter that we know. Returns why another is not, or NULL. */
char *find_python(const struct elf_file *file, struct python_source *found);

/* By the address of Py_Version. */
u32 python_minor_at(const struct elf_file *file, u64 address);
/* Of an interpreter, from 3.11 on; else 0. */
u32 python_minor_of(const struct elf_file *file);
/* Of an extension module such as _asyncio.cpython-312-x86_64-linux-gnu.so; else 0. */
u32 python_minor_by_name(const char *path);

/* As UTF-8, from the first bytes of a string object. NULL if it is none. The caller frees it. */
char *python_text(struct python_strings strings, struct bytes object);
/* `position` is as in abi/python.h. 0 if it has no line, or lies beyond the table. */
u32 python_line_at(struct bytes table, u32 minor, i32 first_line, u32 position);
