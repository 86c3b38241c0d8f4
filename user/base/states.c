#include "base/states.h"

#include <string.h>

void *state_of(struct map *states, const struct state_type *type)
{
	return map_get_or_allocate(states, (uintptr_t)type, type->size);
}

void states_copy(struct map *to, const struct map *from)
{
	map_for_each(slot, from) {
		const struct state_type *type = (const void *)(uintptr_t)slot->key;

		memcpy(state_of(to, type), map_slot_pointer(slot), type->size);
	}
}

void states_deinit(struct map *states)
{
	map_for_each(slot, states) {
		const struct state_type *type = (const void *)(uintptr_t)slot->key;

		if (type->deinit)
			type->deinit(map_slot_pointer(slot));
		free(map_slot_pointer(slot));
	}
	map_deinit(states);
}
