/* How a file's code reaches a thread-local variable. */
#pragma once

#include "abi/labels.h"
#include "binary/elf_file.h"

/* Except with TLS_FIXED, the location is an address in the file. */
struct tls_access {
	enum tls_model model;
	u64 location;
};

/* From .dynsym, or else from a program's .symtab. */
bool find_symbol(const struct elf_file *file, const char *name, GElf_Sym *symbol);
bool thread_local_by_symbol(const struct elf_file *file, const char *name, const GElf_Sym *symbol,
			    struct tls_access *found);
/* The first one that the code at `address` uses, in any of the forms that linkers leave. */
bool thread_local_by_code(const struct elf_file *file, u64 address, struct tls_access *found);
