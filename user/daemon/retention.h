/* The daemon's directory: holding it, and keeping it within its age and size. */
#pragma once

#include "base/error.h"
#include "daemon/stats.h"
#include "options/daemon.h"

/* Makes it if need be, and locks it for as long as the descriptor is open. -1 on failure. */
int claim_directory(const char *path, struct error *error);
/* Deletes only recordings that a daemon has made, the oldest first. */
void enforce_retention(const struct daemon_options *options, int directory,
		       struct daemon_stats *stats);
