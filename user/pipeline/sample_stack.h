/*
 * From a raw sample to a named stack: checks what BPF found, finishes it if need be, and names it.
 */
#pragma once

#include "model/event.h"
#include "process/fallback_unwinder.h"
#include "process/jit_names.h"
#include "runtimes/python/frames.h"

/* `copy` is what was handed over for this sample, or NULL. */
enum stack_end find_user_stack(const struct sample_record *sample,
			       const struct address_space *space, const struct stack_copy *copy,
			       struct user_stack *stack);

/* Innermost first. */
struct kernel_stack {
	const __u64 *frames;
	size_t count;
	bool is_cut;
};

static inline struct kernel_stack kernel_stack_of(const struct sample_record *sample)
{
	return (struct kernel_stack){sample->frames, sample->kernel_frames,
				     sample->state & SAMPLE_KERNEL_CUT};
}

/* All but the innermost are return addresses, which may lie just past their function. */
static inline u64 kernel_stack_address(struct kernel_stack stack, size_t frame)
{
	return stack.frames[frame] - (frame > 0);
}

struct named_stack {
	u32 stack; /* in the catalog */
	u32 flags; /* enum sample_flag */
};

/* What naming keeps from one stack to the next. */
struct stack_naming {
	struct namer *namer;
	struct python_stacks python;
	struct jit_room jit_room;
};

/* What it keeps of one process. */
struct process_naming {
	struct jit_files *jit_files; /* NULL until it has run generated code */
	u64 explains_at;	     /* when it is next worth asking why some is missing */
};

struct found_stack {
	const struct sample_record *sample;
	const struct address_space *space;
	struct kernel_stack kernel;
	struct user_stack user;
	enum stack_end end;
};

/* This may load DWARF, which can take a while. */
struct named_stack name_stack(struct stack_naming *naming, struct process_naming *process,
			      const struct found_stack *found);
/* For one of which nothing is known. */
struct named_stack name_lost_stack(struct namer *namer, enum stack_end why);
