/* Finds where the machine code of a Rust async function uses the byte that holds its state. */
#pragma once

#include "binary/declarations.h"
#include "planner/function_body.h"

enum future_state { UNRESUMED, RETURNED };

/* Of a function that is given the future. */
struct state_byte {
	u64 entry;
	enum machine_register future;
	i32 offset;
};

/* False unless the function begins by branching on a byte of what an argument points to. */
bool find_state_byte(const struct binary *binary, u64 entry, struct state_byte *found);
/* Whether it panics if an async function is resumed after its end, as every poll does. */
bool checks_resumption(const struct binary *binary, u64 entry);
/* Whether it calls nothing but what copies and allocates. */
bool only_makes_future(const struct binary *binary, u64 entry);

struct state_store {
	u64 address;
	struct operand future;
	enum future_state state;
	bool is_certain; /* or it may store to some other byte */
};

typedef VEC(struct state_store) state_store_list;

/* Appends those in and around the poll. Returns whether any is for its return. */
bool find_state_stores(struct binary *binary, const struct inlined_poll *poll,
		       state_store_list *stores);
/* Marks where the branches on states lead, so that no probe is moved past such a place. */
void mark_resumptions(struct function_body *body);
