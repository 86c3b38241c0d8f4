/* Cgroups, v1 or v2. A path is as in /proc/PID/cgroup; a directory is where that is mounted. */
#pragma once

#include "base/error.h"
#include "os/procfs.h"

#define UNIFIED_HIERARCHY 0 /* version 2 */

struct cgroup_mount {
	int hierarchy;
	char *directory;
	char *root; /* the path that is mounted there */
};

struct cgroup_mounts {
	VEC(struct cgroup_mount) list; /* first the one that best identifies containers */
};

/* From the text of /proc/self/mountinfo and /proc/self/cgroup. */
void cgroup_mounts_parse(struct cgroup_mounts *mounts, const char *mountinfo, const char *cgroups);
void cgroup_mounts_deinit(struct cgroup_mounts *mounts);

/* The caller frees the text that these return. It is NULL if there is none. */

/* A process's path in one hierarchy, from the text of its /proc/PID/cgroup. */
char *cgroup_path_in(const char *cgroups, int hierarchy);
/* Its path in the first mounted hierarchy where that is not the root. */
char *cgroup_main_path(const struct cgroup_mounts *mounts, const char *cgroups, int *hierarchy);
/* The innermost of systemd's services and scopes that it is in. */
char *cgroup_unit(const char *cgroups);
/* `path` may be NULL. */
char *cgroup_directory(const struct cgroup_mounts *mounts, int hierarchy, const char *path);
/* The directory that a user means, be it by a directory or by a path. */
char *cgroup_find(const struct cgroup_mounts *mounts, const char *given, int *hierarchy,
		  struct error *error);

/* As the kernel numbers it within its hierarchy. 0 if it is NULL or does not exist. */
u64 cgroup_id(const char *directory);
/* Appends the processes in it and in all below it. */
void cgroup_processes(const char *directory, struct id_list *pids);
