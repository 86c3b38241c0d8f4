/* Finds in which cgroup, unit and container a process runs. One thread at a time may use it. */
#pragma once

#include "base/interner.h"
#include "os/containers.h"

/* Constant, so any thread may read it. What is unknown is NULL. */
struct place {
	const char *cgroup, *unit;
	const char *container_id, *container, *pod, *namespace;
};

struct places {
	struct containers containers;
	struct interner texts, distinct;
	struct map by_cgroups; /* by a hash of /proc/PID/cgroup and the cgroup's ID */
	struct map attempts;   /* the same: how often its container was looked for */
};

void places_init(struct places *places);
void places_deinit(struct places *places);

/* NULL if the process has gone. It lasts as long as `places` does. */
const struct place *places_of_process(struct places *places, u32 pid);
