/* From a raw sample to a named stack: checks what BPF found, finishes it, and names it. */
#pragma once

#include "model/event.h"
#include "process/fallback_unwinder.h"
#include "process/jit_files.h"

/*
 * The copies of stacks whose samples have yet to come. Mostly there is one at a time, but a thread
 * can be preempted while it makes its copy, and then any number of others' come in between.
 */
struct stack_copies {
	struct map open;	  /* by the sample's time and CPU */
	struct stack_copy *spare; /* the last that was taken, whose memory serves the next */
	u64 swept_at;
};

void stack_copies_deinit(struct stack_copies *copies);

/* For a RECORD_HANDOVER or a RECORD_STACK_PAGE. */
void stack_copies_add(struct stack_copies *copies, const struct record_header *record);
/* The sample's copy, or NULL. It lasts until the next call of either function. */
const struct stack_copy *stack_copies_take(struct stack_copies *copies,
					   const struct record_header *sample);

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

/* What naming keeps from one stack to the next. Zero it, and give it the first two members. */
struct stack_naming {
	struct namer *namer;
	struct jit_budget jit_budget;
	struct unwinder_state {
		const struct unwinder *unwinder; /* NULL until its kind is met */
		void *state;
	} unwinders[MAX_RUNTIMES + 1]; /* by kind */
};

void stack_naming_deinit(struct stack_naming *naming);
/* For a catalog that has been emptied. */
void stack_naming_restart(struct stack_naming *naming);
void stack_naming_take(struct stack_naming *naming, const struct runtime_code_record *record,
		       u64 now);

struct found_stack {
	const struct sample_record *sample;
	struct kernel_stack kernel;
	struct native_stack native;
};

/* This may load DWARF, which can take a while. The process's `jit_files` are made if need be. */
struct named_stack name_stack(struct stack_naming *naming, struct jit_files **jit_files,
			      const struct found_stack *found);
/* For one of which nothing is known. */
struct named_stack name_lost_stack(struct namer *namer, enum stack_end why);
