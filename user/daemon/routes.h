/* What --listen serves. docs/daemon.md lists the paths and their parameters. */
#pragma once

#include "base/units.h"
#include "daemon/stats.h"
#include "options/daemon.h"
#include "os/output_file.h"

struct parameter {
	const char *key, *value;
};

struct request {
	const struct daemon_options *options;
	const struct daemon_stats *stats;
	const char *path;
	struct output_file *file; /* for the reply's body */
	unsigned status;
	const char *content_type, *disposition;
	bool is_unauthorized; /* who may learn only whether the daemon is up */
	bool has_scripts;     /* and a policy of its own */
	VEC(struct parameter) parameters;
};

struct route {
	const char *path, *content_type;
	void (*answer)(struct request *request);
	bool reads_recordings, is_public;
};

/* NULL if there is none. */
const struct route *find_route(const char *path);
/* Before anything else has been written. */
void refuse(struct request *request, unsigned status, const char *why);
