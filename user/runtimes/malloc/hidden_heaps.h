/* Memory that no probe or library can follow, as a file manages it by itself. */
#pragma once

#include "process/binary.h"

struct hidden_heap {
	const char *note; /* what is missing and what to do, to follow the file's name; may be "" */
	const char *setting; /* NULL, or how a variable begins with which it uses malloc instead */
};

/* NULL if it has none. `has_allocator` tells that one of its own was recognized. */
const struct hidden_heap *find_hidden_heap(const struct binary *binary, bool has_allocator);
/* It is a program that no loader starts. */
bool is_static_program(const struct elf_file *file);
