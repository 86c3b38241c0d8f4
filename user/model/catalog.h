/*
 * Everything that events refer to by ID: strings, modules, frames, stacks and label sets.
 *
 * Equal things get equal IDs. IDs are dense and never change, and 0 always stands for the empty
 * or unknown one. A catalog holds only valid UTF-8, but any character may occur in it.
 *
 * One stack at a time, with its callers, can be added as pending, to be kept or dropped later.
 * Until it is kept, nobody may hold on to its IDs, and a look-up does not find it.
 */
#pragma once

#include "base/buffer.h"
#include "base/interner.h"

#define MAX_STRING_SIZE 8192 /* longer ones are cut */
#define MAX_STACK_DEPTH 8192 /* counting inlined frames */
#define MAX_LABELS 256	     /* in one set */

/* Whoever fills a catalog from a file stops at these. */
#define MAX_CATALOG_STACKS (32 * MIB) /* each caller's stack counts too */
#define MAX_CATALOG_SIZE (512 * MIB)  /* of strings, modules, frames and label sets */

/* The name of the frame that stands for those that the memory cap took off a stack. */
#define TRIMMED_MARK "[trimmed]"

/* A binary, or a pseudo-file such as "[kernel]". All three are strings. */
struct module {
	u32 name;
	u32 path;
	u32 build_id; /* in hex */
};

enum frame_flag {
	FRAME_KERNEL = 1 << 0,
	FRAME_INLINED = 1 << 1, /* into the frame that calls it, at the same address */
};

#define FRAME_FLAG_BITS 2 /* a recording has the kind above these */

/* Recordings store these numbers. The others are those of unwinders: abi/frames.h. */
enum frame_kind {
	FRAME_NATIVE = 0,
	FRAME_JIT = 2, /* generated code that a perf map or a jitdump file names */
};

struct frame {
	u64 address; /* as the module's file has it; 0 if unknown */
	u32 name;    /* string: the function */
	u32 module;
	u32 file; /* string */
	u32 line;
	u32 flags;
	u32 kind;
};

/* Stacks form a tree: a stack is its innermost frame and the stack of that frame's caller. */
struct stack {
	u32 caller;
	u32 frame;
	u32 depth;
};

struct label_pair {
	u32 key; /* strings */
	u32 value;
};

struct catalog {
	struct interner strings, modules, frames, label_sets;
	VEC(struct stack) stacks;
	struct map stack_ids; /* by (caller, frame) */
	u32 first_pending;    /* stacks from this ID on are pending; 0 if none are */
	struct buffer scratch;
};

void catalog_init(struct catalog *catalog);
void catalog_deinit(struct catalog *catalog);

u32 catalog_add_text(struct catalog *catalog, const char *text, size_t size);
/* NULL counts as "". */
u32 catalog_add_string(struct catalog *catalog, const char *text);
u32 catalog_add_module(struct catalog *catalog, struct module module);
u32 catalog_add_frame(struct catalog *catalog, struct frame frame);
/* The stack in which `caller` calls `frame`. At MAX_STACK_DEPTH, `caller` itself. */
u32 catalog_add_stack(struct catalog *catalog, u32 caller, u32 frame);
/* The same for several frames, outermost first. */
u32 catalog_add_frames(struct catalog *catalog, u32 caller, const u32 *frames, size_t count);
/* The same for a frame that is only a name, such as "[cut]". */
u32 catalog_add_mark(struct catalog *catalog, u32 caller, const char *mark);
/* Sorts the pairs, which may be at most MAX_LABELS. */
u32 catalog_add_labels(struct catalog *catalog, struct label_pair *pairs, size_t count);

/* These give the ID here of what has that ID in another. */
u32 catalog_copy_string(struct catalog *catalog, const struct catalog *from, u32 string);
u32 catalog_copy_frame(struct catalog *catalog, const struct catalog *from, u32 id);
u32 catalog_copy_stack(struct catalog *catalog, const struct catalog *from, u32 stack);
u32 catalog_copy_labels(struct catalog *catalog, const struct catalog *from, u32 labels);

/* Roughly, in bytes. */
size_t catalog_memory(const struct catalog *catalog);
bool catalog_is_full(const struct catalog *catalog);

static inline void catalog_begin_pending(struct catalog *catalog)
{
	catalog->first_pending = catalog->stacks.count;
}

static inline bool catalog_is_pending(const struct catalog *catalog, u32 stack)
{
	return catalog->first_pending && stack >= catalog->first_pending;
}

/* These two do nothing if nothing is pending. */
void catalog_keep_pending(struct catalog *catalog);
void catalog_drop_pending(struct catalog *catalog);

/* 0 if it has not been added. */
static inline u32 catalog_find_stack(const struct catalog *catalog, u32 caller, u32 frame)
{
	return map_get(&catalog->stack_ids, pair_key(caller, frame));
}

static inline const char *catalog_string(const struct catalog *catalog, u32 id)
{
	return interner_data(&catalog->strings, id);
}

static inline const char *catalog_string_or_null(const struct catalog *catalog, u32 id)
{
	return id ? catalog_string(catalog, id) : NULL;
}

static inline const struct module *catalog_module(const struct catalog *catalog, u32 id)
{
	return interner_data(&catalog->modules, id);
}

static inline const struct frame *catalog_frame(const struct catalog *catalog, u32 id)
{
	return interner_data(&catalog->frames, id);
}

static inline struct stack catalog_stack(const struct catalog *catalog, u32 id)
{
	return catalog->stacks.items[id];
}

static inline const struct frame *innermost_frame_of(const struct catalog *catalog, u32 stack)
{
	return catalog_frame(catalog, catalog_stack(catalog, stack).frame);
}

static inline u32 outermost_frame_id(const struct catalog *catalog, u32 stack)
{
	while (catalog_stack(catalog, stack).caller)
		stack = catalog_stack(catalog, stack).caller;
	return catalog_stack(catalog, stack).frame;
}

static inline const char *frame_module_name(const struct catalog *catalog,
					    const struct frame *frame)
{
	return catalog_string_or_null(catalog, catalog_module(catalog, frame->module)->name);
}

static inline const struct label_pair *catalog_labels(const struct catalog *catalog, u32 id,
						      size_t *count)
{
	*count = catalog->label_sets.entries.items[id].size / sizeof(struct label_pair);
	return interner_data(&catalog->label_sets, id);
}

/* The frame's function, or "[unknown]". */
const char *frame_name(const struct catalog *catalog, const struct frame *frame);
/* Writes a stack's frame IDs, outermost first, and returns how many there are. */
size_t catalog_stack_frames(const struct catalog *catalog, u32 stack, u32 frames[MAX_STACK_DEPTH]);
/* The same for their names. */
size_t catalog_stack_names(const struct catalog *catalog, u32 stack,
			   const char *names[MAX_STACK_DEPTH]);
/* Appends "key=value, key=value". */
void describe_label_set(struct buffer *out, const struct catalog *catalog, u32 labels);
