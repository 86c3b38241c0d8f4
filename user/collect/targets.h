/* What a run profiles: some processes, some cgroups, or the whole host. One thread at a time. */
#pragma once

#include "collect/task_watch.h"
#include "model/event.h"
#include "os/cgroup_choice.h"

/* With neither PIDs nor cgroups, it is the whole host. */
struct target_choice {
	const struct id_list *pids; /* the run ends when all have exited */
	bool has_descendants;	    /* those that they have already count too */
	bool is_before_exec;	    /* they are commands that we hold */
	struct cgroup_choice *cgroups;
};

struct targets;

/* Before the slow steps, so that a PID which is reused meanwhile still ends the run. */
struct targets *targets_create(const struct target_choice *choice, struct error *error);
void targets_destroy(struct targets *targets);

enum target_scope target_choice_scope(const struct target_choice *choice);
/* At the start. SIZE_MAX for the whole host. */
size_t targets_count_threads(const struct targets *targets);

/* Gives them to BPF, watches them, and describes them in `records`, now and from then on. */
bool targets_attach(struct targets *targets, struct programs *programs, struct task_watch *watch,
		    struct buffer *records, struct error *error);

/* Readable when one of the given processes has exited. */
int targets_descriptor(const struct targets *targets);
/* Call it then. False once all have. */
bool targets_remain(struct targets *targets);

/* Takes note of a RECORD_JOINED, RECORD_MOVED or RECORD_NEW_CGROUP. */
void targets_notice(struct targets *targets, const struct record_header *record);
/* Acts on those. Returns when it must be called again, at the latest. */
u64 targets_follow(struct targets *targets, u64 lost[LOSS_CAUSE_LIMIT]);
/* After BPF has lost records, which may have been such. */
void targets_recover(struct targets *targets);
