/* Runs --exec for each window, one at a time. A zeroed one is empty. */
#pragma once

#include <sys/types.h>

#include "daemon/stats.h"

struct exec_queue {
	VEC(int) summaries; /* descriptors, the oldest first */
	pid_t running;
	u64 deadline;
	bool is_failing, is_behind;
};

/* Takes over the descriptor. */
void exec_queue_add(struct exec_queue *queue, int summary, struct daemon_stats *stats);
/* Starts the next, or kills one that is overdue. Returns when to call it again. */
u64 exec_queue_tick(struct exec_queue *queue, const char *command, struct daemon_stats *stats);
/* `status` is as waitpid() gave it for the one that was running. */
void exec_queue_reap(struct exec_queue *queue, int status, struct daemon_stats *stats);
/* Kills what is still running. */
void exec_queue_deinit(struct exec_queue *queue);
