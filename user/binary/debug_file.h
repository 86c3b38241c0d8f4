/* Finds the debug information that was stripped from a binary. */
#pragma once

#include "base/error.h"
#include "binary/elf_file.h"
#include "os/mapped_file.h"

struct debug_search {
	VEC(const char *) directories; /* tried before /usr/lib/debug */
	bool use_debuginfod;	       /* which blocks on the network */
};

/* Whether debuginfod can be used: its library is installed, and a server is named. */
bool debuginfod_check(struct error *error);

/* A binary's is sought under the root of the process that mapped it, then under ours. */
struct debug_places {
	const struct debug_search *search;
	const struct mapped_file *binary;
};

/* These return NULL if there is none. A file is accepted only if it matches the binary. */

/* By build ID, by the name in .gnu_debuglink, or from debuginfod. */
struct elf_file *find_debug_file(const struct elf_file *binary, struct debug_places places);
/* The file in which dwz put the DWARF that `debug` shares with others. */
struct elf_file *find_shared_debug_file(const struct elf_file *debug, struct debug_places places);
/* The symbols in .gnu_debugdata (MiniDebugInfo). */
struct elf_file *unpack_mini_debug_info(const struct elf_file *binary);
