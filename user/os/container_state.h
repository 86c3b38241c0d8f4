/*
 * What container runtimes keep on disk about a running container. No runtime is ever asked, so
 * none can stall us or need a client. A user can write the files of a rootless one.
 */
#pragma once

#include "base/vec.h"

#define HOST_ROOT "/proc/1/root" /* from a container that shares the host's PIDs */

/* Its text is its own; what is unknown is NULL. */
struct container_state {
	char *id, *name, *pod, *namespace;
	u32 pid;
	/* Only runc records these. */
	u64 start_ticks;
	VEC(char *) cgroup_directories;
};

struct state_source {
	const char *pattern; /* for glob(), of the file that is written once the container runs */
	void (*read)(const char *path, struct container_state *state);
};

/* Ended by one without a pattern. Those that know a container's names come first. */
extern const struct state_source state_sources[];

void container_state_deinit(struct container_state *state);
