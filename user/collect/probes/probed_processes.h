/* Which files each target has mapped, and which plans are attached to it. One thread uses it. */
#pragma once

#include "base/states.h"
#include "collect/probes/child_holder.h"
#include "collect/probes/probed_files.h"
#include "collect/probes/uprobes.h"
#include "collect/task_records.h"

/* A mapping of a file. It has no addresses if a command is only about to run that. */
struct code {
	struct probed_file *file;
	u64 start, end, offset;
	u64 since;
	bool is_copy;
	u16 reported_plans, examined_plans; /* a bit for each use */
};

/* What a record means for probes. */
struct process_change {
	u16 kind; /* the record's. A RECORD_THREAD_EXIT is that of the first thread */
	u32 pid;
	u64 time;
	struct code code;	     /* of a mapping; its file is held */
	u32 parent_pid;		     /* of a fork */
	bool is_hold_over;	     /* see struct hold */
	u64 return_address;	     /* of a new caller */
	struct probe_target *callee; /* the same */
};

/* DETACH_TRACING spares the plans that stay between windows. */
enum detach_scope { DETACH_NONE, DETACH_TRACING, DETACH_ALL };

/* Zero it, and give it the first five members. */
struct probed_processes {
	const struct probe_needs *needs;
	struct probed_files *files;
	struct site_store *store;
	struct uprobes *uprobes;
	struct buffer *notes;
	struct map by_pid;
	struct id_list changed;
	VEC(struct process_change) new_callers;
	int modifications; /* inotify, of the files that have probes; -1 at first */
	u64 started_at;	   /* 0 until the run has */
	enum detach_scope detached;
	u64 attach_until;	     /* the deadline of probed_processes_attach() */
	bool may_have_return_probes; /* some plan of such a type has been attached */
	double default_overhead;     /* of the plans that have been */
	u64 cpu_ns, clocks_read_at;
	bool are_plans_stale;
	bool may_be_held;     /* so whether probes came late is known only afterwards */
	struct id_list held;  /* these may go on once all are attached */
	u64 longest_delay_ns; /* for which code has run without its probes */
};

void probed_processes_deinit(struct probed_processes *processes);

void probed_processes_apply(struct probed_processes *processes,
			    const struct process_change *change);
/* Scans the new files. Returns true if the tracing probes must be detached, and attached anew. */
bool probed_processes_scan(struct probed_processes *processes);
/* These two go on after a failure, and report the first. */
bool probed_processes_plan(struct probed_processes *processes, struct error *error);
/* Once it has taken `time_ns`, unless that is 0, it leaves the rest for the next call. */
bool probed_processes_attach(struct probed_processes *processes, u64 time_ns, struct error *error);
/* During the run: both of those, and a failure becomes a note. */
void probed_processes_catch_up(struct probed_processes *processes, u64 time_ns);

static inline bool probed_processes_are_attached(const struct probed_processes *processes)
{
	return !processes->changed.count;
}

/* Counts those that have run without their probes, as it does when one ends. */
void probed_processes_conclude(struct probed_processes *processes);
/* Lets those go on that have been waiting, if they have their probes. */
void probed_processes_release(struct probed_processes *processes,
			      const struct child_holder *holder);

/* Any probes outside that scope are attached again by the next probed_processes_attach(). */
void probed_processes_detach(struct probed_processes *processes, enum detach_scope scope);
/* Detaches the sites that the store has disabled. */
void probed_processes_relink(struct probed_processes *processes);
/* Whether it has probes, or had before they were detached. */
bool probed_processes_has(const struct probed_processes *processes, u32 pid);
/* Call it when `modifications` is readable. */
void probed_processes_check_files(struct probed_processes *processes);
/*
 * The CPU time of those with probes, since the start. A process takes its clock with it, so call
 * the first often; it may give an earlier reading. The second forgets the processes that have gone.
 */
u64 probed_processes_follow_clocks(struct probed_processes *processes, u64 now);
u64 probed_processes_cpu_time(struct probed_processes *processes);

/* The rest is for the files that implement the above, and for plan types. */

/* It outlasts an exec, and takes effect whenever the process maps the file. */
struct attachment {
	struct probed_file *file;
	const struct stored_plan *plan;
	const struct plan_type *type;
	const struct file_plan *origin; /* NULL for a return site */
	bool is_attached;		/* or the kernel has refused it */
	size_t attached_groups;		/* until then */
	link_list links;
};

struct probed_process {
	u32 pid;
	VEC(struct code) code;
	VEC(struct attachment) attachments;
	size_t return_site_count;
	u64 waiting_since; /* for probes in code that is new; else 0 */
	u64 delay_ns;	   /* by which they came late, unless it turns out to have been held */
	bool is_held, is_counted_late;
	bool is_changed, has_lost_first_thread;
	u64 gone_at;	   /* when it was found to be, although no record has said so */
	struct map states; /* the features' own, of plain data. A child begins with a copy */
	u64 cpu_ns;	   /* when last read; 0 if never */
};

#define for_each_changed(process, processes)                               \
	vec_for_each(pid_, &(processes)->changed)                          \
		for (struct probed_process *process =                      \
			     map_get_pointer(&(processes)->by_pid, *pid_); \
		     process; (process) = NULL)

static inline bool probed_process_needs(struct probed_process *process,
					const struct plan_type *type)
{
	return !type->is_needed || type->is_needed(process);
}

/* It is created if need be, and will be planned and attached anew. */
struct probed_process *probed_process_changed(struct probed_processes *processes, u32 pid);
/* The attachments of one file, or with NULL all. */
void probed_process_detach(struct probed_processes *processes, struct probed_process *process,
			   const struct probed_file *file);

/* Some of its code had no probes for that time. */
void probed_process_note_delay(struct probed_processes *processes, struct probed_process *process,
			       u64 since, u64 until);
void probed_process_count_late(struct probed_processes *processes, struct probed_process *process);
