/* What Go's compiler and runtime emit on this machine. Each machine has a directory with these. */
#pragma once

#include "binary/idioms.h"

extern const struct convention go_convention;

/* The rule for a Go function's frame of that size. */
u32 go_frame_rule(const char *name, enum rule_kind kind, i64 size);

/* One of the few functions that go on to another stack, from there on. */
struct go_switch {
	const char *name;
	i64 size;	      /* of its frame */
	u32 systemstack_rule; /* which finds the goroutine's stack without a frame pointer */
	u32 rule;	      /* at the next instruction, unless it is back */
	bool is_back;	      /* on the stack that it began on */
	int steps;	      /* of the kind that this machine counts */
};

void go_switch_begin(struct go_switch *at);
void go_switch_follow(struct go_switch *at, const struct instruction *done);
/* The offset of m.curg by the code of systemstack, or 0. */
u32 go_curg_offset_in(struct bytes code);
/* That of g.labels, by its setter's one store into a structure of this size; or 0. */
u32 go_labels_offset_in(struct bytes code);
#define LEAST_GO_OFFSET 128
#define MOST_GO_OFFSET 1024
/* Which function reaches the thread-local variable that holds the goroutine. */
extern const char go_user_of_g[];
/* The global variable that the first instruction loads or begins to; or 0. */
u64 go_variable_used_by(struct bytes code, u64 address);
