/* The one table of options: the core's, and then each feature's. */
#pragma once

#include "model/option.h"

#define TARGET_USAGE                                                                   \
	"-p PID[,PID]\n-- COMMAND [ARGS]\n--container NAME|ID\n--pod NAMESPACE/NAME\n" \
	"--cgroup PATH\n-a"

extern const char *const option_headings[HEADING_LIMIT];

/* NULL past the last. Unless `owner` is NULL, it gets the option's feature, or NULL. */
const struct option_spec *option_at(size_t index, const struct feature **owner);

/* NULL if none of the places has it. */
const struct option_spec *find_option(const char *name, u32 places, const struct feature **owner);
/* Of an option of the daemon's; 0 if it has no such option. */
u32 daemon_option_flags(const char *name);
