/*
 * Large programs copy their code to huge pages, and put those in the place of the file's mapping.
 * Such a copy is named and unwound by its file, but only where the two have been compared.
 */
#pragma once

#include "binary/elf_file.h"
#include "binary/rules.h"
#include "os/procfs.h"

/* Executable memory that may be a copy. */
struct text_copy {
	u32 tid;
	struct address_range range;
	int file;   /* that backs it, such as a memfd; else -1 */
	u64 offset; /* in that */
};

/* It has no file, or one of the kinds that hold huge pages. */
bool may_be_text_copy(const struct code_mapping *mapping);

/*
 * Appends the parts that hold the code of `file`, were that loaded at `bias`. Returns false if
 * others are still empty, as they are before the code has been copied.
 */
bool find_copied_code(const struct text_copy *copy, const struct elf_file *file, u64 bias,
		      range_list *parts);

/* As procfs_mappings() of code, with each copy described as the mapping that it has replaced. */
bool visit_code_mappings(u32 pid, mapping_visitor *visit, void *context);
