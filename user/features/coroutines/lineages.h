/*
 * A coroutine's lineage is a stack in the catalog: its own location innermost, under each other
 * location that any of its ancestors had, once. So no ancestor has to be kept, and an endless chain
 * of spawns comes to a lineage that no longer changes.
 */
#pragma once

#include "model/catalog.h"

#define MAX_ANCESTOR_LOCATIONS 256
#define MAX_LINEAGES 100000

/* A zeroed one, given a `catalog`, is empty. Only its map needs freeing. */
struct lineages {
	struct catalog *catalog;
	struct map known;  /* by (the parent's lineage, location) */
	bool is_cut_short; /* past a limit, only the parent's location is kept */
};

/* `parent` is a lineage, or 0. */
u32 lineage_of(struct lineages *lineages, u32 parent, u32 location);
