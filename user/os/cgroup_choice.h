/* From what a user names (containers, pods, cgroups) to the cgroups that it means at the moment. */
#pragma once

#include "os/containers.h"

enum choice_kind { CHOOSE_CONTAINER, CHOOSE_POD, CHOOSE_CGROUP };

/* All of it is in one hierarchy. One thread at a time may use it. */
struct cgroup_choice {
	struct containers containers;
	int hierarchy; /* -1 while nothing is chosen */
	/* Only the names, which a restart keeps. A NULL name stands for the whole pod. */
	VEC(struct container_state) followed;
	VEC(char *) given; /* directories */
	/* Those that the containers have had lately. One that comes back is known at once. */
	VEC(char *) seen;
	struct buffer description;
};

void cgroup_choice_init(struct cgroup_choice *choice);
void cgroup_choice_deinit(struct cgroup_choice *choice);

/* If the name is unknown or ambiguous, the error lists the candidates. */
bool cgroup_choice_add(struct cgroup_choice *choice, enum choice_kind kind, const char *name,
		       struct error *error);

/* A short one, of something that has been chosen. */
const char *cgroup_choice_name(const struct cgroup_choice *choice);

typedef void directory_visitor(void *context, const char *directory, u64 id);
/* Looks for containers that have been restarted, and visits the cgroups that exist now. */
void cgroup_choice_visit(struct cgroup_choice *choice, directory_visitor *visit, void *context);
