/* One of probed_processes.h, for the files that implement that, and for plan types. */
#pragma once

#include "base/states.h"
#include "collect/probes/probed_processes.h"
#include "collect/task_records.h"

/* A mapping of a file. It has no addresses if a command is only about to run that. */
struct code {
	struct probed_file *file;
	u64 start, end, offset;
	u64 since;
	bool is_copy;
	u16 reported_plans, examined_plans; /* a bit for each use */
};

/* It outlasts an exec, and takes effect whenever the process maps the file. */
struct attachment {
	struct probed_file *file;
	const struct stored_plan *plan;
	const struct plan_type *type;
	const struct file_plan *origin; /* NULL for a landing */
	bool is_in;			/* or the kernel has refused it */
	size_t groups_in;		/* until then */
	link_list links;
};

struct probed_process {
	u32 pid;
	VEC(struct code) code;
	VEC(struct attachment) attachments;
	size_t landing_count;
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
void probed_process_scan(struct probed_processes *processes, struct probed_process *process);
bool probed_process_plan(struct probed_processes *processes, struct probed_process *process,
			 struct error *error);
/* The attachments of one file, or with NULL all. */
void probed_process_detach(struct probed_processes *processes, struct probed_process *process,
			   const struct probed_file *file);

/* Some of its code had no probes for that time. */
void probed_process_note_delay(struct probed_processes *processes, struct probed_process *process,
			       u64 since, u64 until);
void probed_process_count_late(struct probed_processes *processes, struct probed_process *process);
/* Before its code is forgotten, which may have come and gone before it was even planned. */
void probed_process_settle_delays(struct probed_processes *processes,
				  struct probed_process *process, u64 time);
