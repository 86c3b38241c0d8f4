/* What stacks are weighted by: the choices of --type. */
#pragma once

#include "analysis/profile.h"
#include "model/catalog.h"

enum profile_type {
	PROFILE_DEFAULT, /* CPU time, or time blocked if only that was recorded */
	PROFILE_CPU,
	PROFILE_OFF_CPU,
	PROFILE_WALL,
	PROFILE_TYPE_LIMIT,
};

struct profile_type_name {
	const char *key;    /* for --type */
	const char *title;  /* "CPU time" */
	const char *suffix; /* after a duration: "of CPU" */
};

/* PROFILE_DEFAULT has none. */
extern const struct profile_type_name profile_type_names[PROFILE_TYPE_LIMIT];

/*
 * What an event adds to a type of profile; false if nothing. In wall time, a wait's stack ends in
 * a frame that tells its kind.
 */
bool weigh_event(enum profile_type type, struct catalog *catalog, const struct event *event,
		 u32 thread, struct profile_entry *entry);
