/* How a runtime's frames are found and named. */
#pragma once

#include "binary/source_frame.h"
#include "os/mapped_file.h"

#define ARENA_FILE_OFFSET (4 * KIB) /* where an arena's code begins in the file made for it */

/* A compiler that can name its code in a perf map or a jitdump file. The advice may be NULL. */
struct jit {
	const char *name;
	const char *files; /* one of which its process maps: "a,b.so", without versions */
	const char *advice_without_map, *advice_for_stale_map, *advice_for_frame_pointers;
	/*
	 * Cuts a name up in place, if it has this compiler's form, and returns whether it has. It
	 * is given the names of all processes, as a program may have a compiler linked in.
	 */
	bool (*split_name)(char *text, struct source_frame *frame);
};

struct unwinder {
	struct jit jit;

	/*
	 * For trampolines that it generates in arenas of this size. If one begins at the address,
	 * it returns an ELF file with the same code, from which an unwind table is built.
	 */
	u64 arena_size;
	const struct mapped_file *(*find_arena)(struct file_registry *registry, u32 tid,
						u64 address);
};
