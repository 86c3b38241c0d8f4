/* Keeps the server and the pusher running, as far as the options ask for them. */
#pragma once

#include "daemon/children.h"
#include "daemon/stats.h"
#include "options/daemon.h"

/* Set the stats, set each descriptor to -1, and zero the rest. */
struct services {
	struct daemon_stats *stats;
	int directory;
	const struct daemon_options *options;
	int listener, next_listener, cursor;
	char *listening_on; /* as it was given */
	struct child server, pusher;
	u64 retry_at;
};

/* The pusher gets a moment to send what is left. */
void services_deinit(struct services *services);

/* Does what can fail before anything that runs is disturbed. */
bool services_prepare(struct services *services, const struct daemon_options *options,
		      struct error *error);
/* Starts them anew, with the options that were prepared, which must last. */
bool services_start(struct services *services, const struct daemon_options *options,
		    struct error *error);
/* Starts again what has ended. Returns when to call it next. */
u64 services_tick(struct services *services);
void services_reap(struct services *services, pid_t pid, int status);
