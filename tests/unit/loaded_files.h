/* Real binaries for the tests to read: the ones that the test itself has loaded. */
#pragma once

#include <dlfcn.h>
#include <fcntl.h>

#include "binary/elf_file.h"
#include "unit.h"

/* The library that exports a function. */
static inline struct elf_file *open_file_of(const char *function)
{
	Dl_info info;

	assert_non_null(dlopen("libdw.so.1", RTLD_NOW | RTLD_GLOBAL));
	assert_non_null(dlopen("libzstd.so.1", RTLD_NOW | RTLD_GLOBAL));
	assert_non_null(dlopen("libsqlite3.so.0", RTLD_NOW | RTLD_GLOBAL));
	assert_true(dladdr(dlsym(RTLD_DEFAULT, function), &info));

	struct elf_file *file = elf_file_create(open(info.dli_fname, O_RDONLY), NULL);

	assert_non_null(file);
	return file;
}
