/* The daemon's child that profiles. Each pause, and each change of options, takes a new one. */
#pragma once

#include "daemon/stats.h"
#include "options/options.h"

/* The processes that -p or a command named, distinguished from later ones with their IDs. */
struct named_processes {
	struct map start_ticks; /* by PID, + 1 */
	u64 since_ticks;	/* children from then on are targets too */
};

/* Takes note of those that are new. */
void named_processes_learn(struct named_processes *named, const struct id_list *pids);
/* Whether there are any, and all have exited. */
bool named_processes_are_gone(const struct named_processes *named, const struct id_list *pids);

struct recorder_setup {
	struct options *options;
	const struct named_processes *named;
	struct daemon_stats *stats;
	int directory;
	bool is_first;
};

/* A child_main, for a struct recorder_setup. SIGTERM ends it in good order. */
int run_recorder(void *setup, int channel);
