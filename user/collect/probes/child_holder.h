/*
 * Makes a command's processes wait for their probes: a new one before it runs, and each after an
 * exec and whenever its loader has mapped a library.
 *
 * A helper process traces them for that. No parent sees such a stop, and the kernel lets them go on
 * when the helper ends, which it does when we do, however that comes. It is no thread of ours, so
 * that they go on while we are stopped, too.
 */
#pragma once

#include "base/common.h"

struct hold {
	u32 pid;
	u32 is_over; /* it has been let go without an answer, and may have run without probes */
};

/* A zeroed one holds nothing. */
struct child_holder {
	u32 helper;	    /* its PID */
	int holds, answers; /* pipes, of a struct hold and of a PID */
	bool awaits_tables; /* then each hold takes a second answer, once BPF has those */
};

/*
 * For a command that has yet to exec. Call it before starting threads or loading BPF, which the
 * helper would inherit. Where the kernel refuses, nothing is held.
 */
void child_holder_init(struct child_holder *holder, u32 command_pid, bool awaits_tables);
/* All go on. Answers are still taken, and do nothing. */
void child_holder_stop(const struct child_holder *holder);
void child_holder_deinit(struct child_holder *holder);

/* Readable when there is a hold. -1 if there is no helper. */
int child_holder_descriptor(const struct child_holder *holder);
/* The process's task records have been written by the time that this reports it. */
bool child_holder_next(struct child_holder *holder, struct hold *hold);
void child_holder_answer(const struct child_holder *holder, u32 pid);

/* Writes a first hold, of no process, once it traces the command. */
__attribute__((noreturn)) void run_holding(u32 command_pid, int holds, int answers,
					   u32 answers_needed);
