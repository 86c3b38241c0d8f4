/* The containers that are running, each with its cgroup. One thread at a time may use it. */
#pragma once

#include "base/map.h"
#include "os/cgroups.h"
#include "os/container_state.h"

#define SHORT_ID_SIZE 12

struct container {
	struct container_state state; /* always with an ID and a name */
	char *cgroups;		      /* its first process's /proc/PID/cgroup */
	char *path;		      /* of its own cgroup */
	int hierarchy;
};

struct containers {
	struct cgroup_mounts mounts;
	VEC(struct container *) running; /* as of the last scan */
	struct map by_file;		 /* by a hash of the state file's path and status */
};

void containers_init(struct containers *containers);
void containers_deinit(struct containers *containers);

/* Reads only the files that are new. Containers that have gone are freed. */
void containers_scan(struct containers *containers);
/* The innermost one that a process with this /proc/PID/cgroup is in, or NULL. */
const struct container *containers_find(const struct containers *containers, const char *cgroups);

/* Its cgroup in some hierarchy, or NULL if it has none of its own. The caller frees it. */
char *container_path(const struct container *container, int hierarchy);
