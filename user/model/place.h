/* Where a process runs: its cgroup, and what that belongs to. Events carry it as a label set. */
#pragma once

#include "model/catalog.h"

enum place_key {
	PLACE_CONTAINER, /* its name, or the start of its ID if it has none */
	PLACE_POD,
	PLACE_NAMESPACE, /* the pod's */
	PLACE_UNIT,	 /* systemd's */
	PLACE_CGROUP,
	PLACE_CONTAINER_ID,
	PLACE_KEY_LIMIT,
};

/* Recordings store these, so they never change. */
extern const char *const place_key_names[PLACE_KEY_LIMIT];

/* A value that is NULL or "" is left out. */
u32 catalog_add_place(struct catalog *catalog, const char *const values[PLACE_KEY_LIMIT]);
/* A string's ID; 0 if the place has no such value. */
u32 place_value(const struct catalog *catalog, u32 place, enum place_key key);
/* The same as text, or NULL. */
const char *place_text(const struct catalog *catalog, u32 place, enum place_key key);
