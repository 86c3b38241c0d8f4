/*
 * The code objects that have been described, and the frames that they become. BPF describes one
 * again in each epoch that it is met in, so we keep only two generations of them.
 */
#pragma once

#include "abi/python.h"
#include "process/namer.h"

struct python_generation {
	struct interner codes; /* the workers of a server have the same ones */
	struct map by_id;      /* to an index of those, plus 1 */
	struct map frames;     /* by that and a position */
	size_t size;
};

/* A zeroed one is empty. */
struct python_codes {
	struct python_generation newer, older;
	u64 turns_at;
	struct map async_frames; /* the catalog's that can be awaited, to their code's flags */
};

void python_codes_deinit(struct python_codes *codes);
void python_codes_add(struct python_codes *codes, const struct python_code_record *record, u64 now);
/* For a catalog that has been emptied. */
void python_codes_restart(struct python_codes *codes);

/* A frame of Python's kind. `file` may be NULL. */
u32 add_python_source(struct namer *namer, const char *name, const char *file, u32 line);

/* Where an interpreter's constants are found, if they are not in memory. Its file may be NULL. */
struct python_file {
	const struct elf_file *file;
	u64 bias;
};

/* False if the frame's code is unknown, or is none. The result is 0 for one that Python hides. */
bool python_codes_frame(struct python_codes *codes, struct namer *namer,
			struct python_file interpreter, u64 frame, u32 *result);
