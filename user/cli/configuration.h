/* The daemon's options, parsed. Bad ones are an error and no exit, as they can come while it runs.
 */
#pragma once

#include "cli/settings.h"
#include "cli/target_options.h"
#include "daemon/options.h"

struct configuration {
	settings settings;
	struct target_options target;
	struct daemon_options daemon;
	u64 duration_ns; /* of the daemon's life; 0 for no limit */

	VEC(char *) arguments; /* which the options point into, as they do into this */
	struct buffer group_keys;
};

extern const struct argp daemon_argp;

/* Those of the command line, over those of the file that it may name. */
bool gather_settings(const settings *given, settings *gathered, struct error *error);
/* `command` is what followed "--", or NULL. */
struct configuration *configuration_create(const settings *list, char **command,
					   struct error *error);
void configuration_destroy(struct configuration *configuration);
