/* The options that say what to profile, and how. */
#pragma once

#include "cli/cli.h"
#include "collect/collector.h"
#include "pipeline/filter.h"

#define DEFAULT_FREQUENCY_HZ 499
#define TARGET_USAGE                                                                   \
	"-p PID[,PID]\n-- COMMAND [ARGS]\n--container NAME|ID\n--pod NAMESPACE/NAME\n" \
	"--cgroup PATH\n-a"

struct named_cgroup {
	enum choice_kind kind;
	const char *name;
};

struct target_options {
	struct id_list pids;
	char **command; /* what followed "--", or NULL */
	VEC(struct named_cgroup) cgroups;
	bool is_whole_host;
	bool lacks_cpu;
	bool has_max_memory;
	struct collector_options collector;
	struct selection selection;
};

/* Its input is a struct target_options that target_options_init() has prepared. */
extern const struct argp target_argp;

/* Takes the command off the end of the arguments, and returns how many are left. */
int target_options_init(struct target_options *options, int argc, char **argv);
/* After parsing: fills in the defaults that depend on other options. */
void target_options_settle(struct target_options *options);
/* What a run with them records. */
struct run target_options_run(const struct target_options *options);
void target_options_deinit(struct target_options *options);
/* Adds a list such as "12,34". A usage error if it is not one. */
void parse_pids(const char *list, struct id_list *pids);
