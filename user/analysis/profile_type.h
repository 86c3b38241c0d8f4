/* What stacks are weighted by: the choices of --type. */
#pragma once

#include "analysis/profile.h"
#include "base/units.h"
#include "model/catalog.h"

enum profile_type {
	PROFILE_DEFAULT, /* CPU time, or else what was recorded */
	PROFILE_CPU,
	PROFILE_OFF_CPU,
	PROFILE_WALL,
	PROFILE_ALLOC_SPACE,
	PROFILE_ALLOC_OBJECTS,
	PROFILE_INUSE_SPACE,
	PROFILE_INUSE_OBJECTS,
	PROFILE_TYPE_LIMIT,
};

struct profile_type_name {
	const char *key;    /* for --type */
	const char *title;  /* "CPU time" */
	const char *suffix; /* after an amount: "of CPU" */
	const char *unit;   /* that keys end in: "ns" */
	struct label (*format)(u64 amount);
};

static inline bool type_is_of_memory(enum profile_type type)
{
	return type >= PROFILE_ALLOC_SPACE;
}

/* PROFILE_DEFAULT has none. */
extern const struct profile_type_name profile_type_names[PROFILE_TYPE_LIMIT];

/*
 * What an event adds to a profile of time; false if nothing. In wall time, a wait's stack ends in
 * a frame that tells its kind.
 */
bool weigh_event(enum profile_type type, struct catalog *catalog, const struct event *event,
		 u32 thread, struct profile_entry *entry);
