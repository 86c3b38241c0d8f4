/* The private state that several plugs keep about one object, such as a process or a thread. */
#pragma once

#include "base/map.h"

/* Each plug has a constant one, whose address is the key. */
struct state_type {
	size_t size;
	void (*deinit)(void *state); /* NULL if it is plain data */
};

/* It is created, zeroed, on first use. */
void *state_of(struct map *states, const struct state_type *type);
/* Of plain data only. */
void states_copy(struct map *to, const struct map *from);
void states_deinit(struct map *states);
