/*
 * An unwinder gives the frames of a runtime whose functions have no machine code in a file. Its BPF
 * half appends a list of words to each sample (abi/frames.h). This half names them, and says where
 * among the native frames they go. A compiler without such a list can still describe its `jit`.
 *
 * A name is never guessed: what cannot be checked stays a native frame. One with a `kind` needs
 * `state_size` and `place_frames`. The other members may be zero.
 *
 * To add one:
 *   1. Take a `kind` (abi/frames.h), and write the BPF half in bpf/unwinders/.
 *   2. Give it a `reader`, which recognizes the runtime and passes its layout to BPF.
 *   3. Write `place_frames`, and give the frames that kind in the catalog.
 *   4. Describe the language for the outputs: model/language.h.
 */
#pragma once

#include "model/runtime.h"
#include "process/fallback_unwinder.h"
#include "process/namer.h"
#include "process/thread_reader.h"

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

enum native_role {
	NATIVE_KEPT,
	NATIVE_REPLACED, /* by the runtime's frames that it runs, which may be none */
	NATIVE_HELPER,	 /* left out if its caller is one of the runtime's frames */
};

/* One sample's frames of one runtime. Both those and the native ones are innermost first. */
struct placed_frames {
	u32 frames[MAX_RUNTIME_FRAMES]; /* in the catalog; 0 for one that is hidden */
	size_t count;
	u8 roles[MAX_USER_FRAMES]; /* enum native_role */
	/*
	 * Native frame i runs those from ends[i] to before ends[i + 1]. Those after the last end
	 * have no place, as the native stack stops short of them.
	 */
	u16 ends[MAX_USER_FRAMES + 1];
};

struct native_stack {
	const struct address_space *space;
	struct user_stack user;
	enum stack_end end;
};

/* For a thread_reader of frames. */
#define FRAMES_WORDING(language)                                                              \
	.wording.what = language " frames", .wording.delayed = "have no " language " frames", \
	.wording.refused = {"", " shows only its native frames"},                             \
	.wording.refused_briefly = "only native frames"

struct unwinder {
	u8 kind; /* of its lists, its records and its frames; 0 if it has only a `jit` */
	const struct thread_reader *reader;

	/* Its state for the run starts out zeroed. Only the pipeline's thread uses it. */
	size_t state_size;
	void (*deinit)(void *state);
	/* The catalog has been emptied, so its IDs are void. */
	void (*restart)(void *state);
	/* Such a record comes ahead of the samples that need it. */
	void (*take_record)(void *state, const void *record, u64 now);
	/* Returns how the stack as a whole ends, if the native one is complete. */
	enum stack_end (*place_frames)(void *state, struct namer *namer,
				       const struct frame_list *list,
				       const struct native_stack *native,
				       struct placed_frames *placed);

	struct jit jit;
	/*
	 * How some symbol begins in a file whose large stretches without unwind data keep frame
	 * pointers, and none of the ABI's other rules.
	 */
	const char *builtins_symbol;

	/*
	 * For trampolines that it generates in arenas of this size. If one begins at the address,
	 * it returns an ELF file with the same code, from which an unwind table is built.
	 */
	u64 arena_size;
	const struct mapped_file *(*find_arena)(struct file_registry *registry, u32 tid,
						u64 address);
};

/* A `break` goes on to the next. */
#define for_each_unwinder(each)    \
	for_each_runtime(runtime_) \
		for (const struct unwinder *each = runtime_->unwinder; each; each = NULL)
