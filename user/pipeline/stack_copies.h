/*
 * The copies of stacks whose samples have yet to come. Mostly there is one at a time, but a thread
 * can be preempted while it makes its copy, and then any number of others' come in between.
 */
#pragma once

#include "base/map.h"
#include "process/fallback_unwinder.h"

/* A zeroed one is empty. */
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
