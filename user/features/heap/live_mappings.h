/* A process's anonymous mappings. Unlike an allocation, one can be unmapped in parts. */
#pragma once

#include "base/ranges.h"
#include "features/heap/allocation_events.h"

/* Set the output, and zero the rest. */
struct live_mappings {
	struct allocation_output output;
	struct ranges pieces;
};

/* Unmap what it replaces first. */
void mappings_add(struct live_mappings *mappings, const struct allocation *mapping);
/* Leaves alone what was mapped after `unless_after`. */
void mappings_remove(struct live_mappings *mappings, struct range range, struct freeing at,
		     u64 unless_after);
void live_mappings_deinit(struct live_mappings *mappings);
