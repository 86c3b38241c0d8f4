#include "cli/target_options.h"

#include <limits.h>

#include "base/text.h"
#include "base/units.h"
#include "cli/inputs.h"
#include "cli/probe_options.h"

/* Above this the kernel stretches cpu-clock's period, or a CPU does little but take samples. */
#define MAX_FREQUENCY_HZ 20000
#define HOST_FREQUENCY_HZ 99
#define HOST_MAX_MEMORY (512 * MIB)	/* where the targets are not known beforehand */
#define PROCESS_MAX_MEMORY (2048 * MIB) /* holds a compiler's DWARF, or ten million live blocks */
#define DEFAULT_MAX_OVERHEAD 0.25
#define USUAL_DELAY (250 * NS_PER_MS)

enum {
	OPTION_EVENT = 0x200,
	OPTION_UNWINDER,
	OPTION_DEBUG_DIR,
	OPTION_DEBUGINFOD,
	OPTION_MEASURE_WEIGHTS,
	OPTION_CHILDREN,
	OPTION_CONTAINER,
	OPTION_POD,
	OPTION_CGROUP,
	OPTION_OFF_CPU,
	OPTION_NO_CPU,
	OPTION_MAX_MEMORY,
	OPTION_LABEL,
	OPTION_LABEL_KEYS,
};

static const struct argp_option options[] = {
	{.doc = "Target (or give -- COMMAND ARGS, which runs as the user behind sudo):",
	 .group = 1},
	{"pid", 'p', "PID[,PID]", 0,
	 "Running processes: all their threads, and the children they start"},
	{"children", OPTION_CHILDREN, NULL, 0,
	 "With -p, also the children that they have already, such as a server's workers"},
	{"container", OPTION_CONTAINER, "NAME|ID", 0,
	 "A container, across restarts; a unique prefix will do. May be repeated, as may --pod and "
	 "--cgroup"},
	{"pod", OPTION_POD, "NAMESPACE/NAME", 0, "All containers of a Kubernetes pod"},
	{"cgroup", OPTION_CGROUP, "PATH", 0, "A cgroup and all below it"},
	{"all", 'a', NULL, 0, "The whole host"},
	{.doc = "Sampling:", .group = 2},
	{"off-cpu", OPTION_OFF_CPU, NULL, 0,
	 "Also record time blocked, and time waiting for a CPU"},
	{"no-cpu", OPTION_NO_CPU, NULL, 0, "Take no CPU samples"},
	{"duration", 'd', "TIME", 0,
	 "Stop after 10 (seconds), 1.5s, 500ms, 2m (default: at Ctrl-C, or the target's exit)"},
	{"frequency", 'F', "HZ", 0,
	 "Samples a second on each CPU (default 499; 99 with -a; 19 in the daemon)"},
	{"event", OPTION_EVENT, "NAME", 0,
	 "What triggers a sample: cpu-clock, cycles, or auto (default), which is cpu-clock"},
	{"unwinder", OPTION_UNWINDER, "NAME", 0,
	 "Where stacks are unwound: auto (default), bpf, user"},
	{"label", OPTION_LABEL, "KEY=VALUE", 0,
	 "Keep only what has this label, as in 'profbpf report'"},
	{"label-keys", OPTION_LABEL_KEYS, "KEY[,KEY]", 0, LABEL_KEYS_HELP},
	{"max-memory", OPTION_MAX_MEMORY, "SIZE", 0,
	 "Stay within SIZE, BPF maps included, by unloading binaries and trimming rare stacks; or "
	 "off (default: 512M; 2G for -p and a command)"},
	/* Weighs and sends samples as on cycles, so that machines without a PMU can test that. */
	{"measure-weights", OPTION_MEASURE_WEIGHTS, NULL, OPTION_HIDDEN, NULL},
	{.doc = "Names:", .group = 4},
	{"debug-dir", OPTION_DEBUG_DIR, "DIR", 0,
	 "Look for debug files here, before /usr/lib/debug; may be repeated"},
	{"debuginfod", OPTION_DEBUGINFOD, NULL, 0,
	 "Download missing debug files from $DEBUGINFOD_URLS"},
	{0},
};

void parse_pids(const char *list, struct id_list *pids)
{
	auto_free char *copy = xstrdup(list);
	size_t before = pids->count;
	char *rest;
	u64 pid;

	/* Spaces and newlines too, as in "$(pgrep nginx)". */
	for (char *word = strtok_r(copy, ", \t\r\n", &rest); word;
	     word = strtok_r(NULL, ", \t\r\n", &rest)) {
		if (!parse_number(word, 1, INT_MAX, &pid))
			usage_error("-p takes process IDs, not '%s'; for a name, try -p \"$(pgrep "
				    "NAME)\"",
				    word);
		vec_push(pids, pid);
	}
	if (pids->count == before)
		usage_error("-p was given no process ID");
}

static void add_cgroup(struct target_options *target, enum choice_kind kind, const char *option,
		       char *name)
{
	name = text_trim(name);
	if (!*name)
		usage_error("%s was given an empty name", option);
	vec_push(&target->cgroups, {kind, name});
}

static void check_target(const struct target_options *target)
{
	int kinds = !!target->command + !!target->pids.count + !!target->cgroups.count +
		    target->is_whole_host;

	if (target->command && !*target->command)
		usage_error("no command follows --");
	if (target->command && target->pids.count)
		usage_error("give -p PID or -- COMMAND, not both");
	if (kinds > 1)
		usage_error("give one kind of target: processes, a command, containers and "
			    "cgroups, or -a");
	if (target->collector.targets.has_descendants && !target->pids.count)
		usage_error("--children needs -p PID; the other targets include all children");
	if (!kinds)
		usage_error("nothing to profile; give -p PID, -- COMMAND, --container NAME or -a");
}

void target_options_settle(struct target_options *target)
{
	struct collector_options *collector = &target->collector;

	if (target->lacks_cpu && !collector->follows_waits && !request_traces(&collector->probes) &&
	    !collector->probes.alloc)
		usage_error("--no-cpu leaves nothing to record; add --off-cpu, --alloc, --coro, "
			    "--calls or "
			    "--zones");
	if (target->is_whole_host && request_has_probes(&collector->probes) &&
	    !collector->probes.processes.count)
		usage_error("-a would put probes into every process; choose some with "
			    "--probe-process NAME, or name the target with -p, "
			    "--container or --cgroup%s",
			    collector->probes.alloc ? ", or give --alloc=growth" : "");
	if (target->lacks_cpu)
		collector->frequency_hz = 0;
	else if (!collector->frequency_hz)
		collector->frequency_hz =
			target->is_whole_host ? HOST_FREQUENCY_HZ : DEFAULT_FREQUENCY_HZ;
	/* A command was started to be measured. Any other target has its own work to do. */
	if (!collector->probes.sets_overhead && !target->command)
		collector->probes.max_overhead = DEFAULT_MAX_OVERHEAD;
	if (!target->has_max_memory)
		collector->max_memory = target->is_whole_host || target->cgroups.count
						? HOST_MAX_MEMORY
						: PROCESS_MAX_MEMORY;
}

struct run target_options_run(const struct target_options *target)
{
	const struct collector_options *collector = &target->collector;
	const struct probe_request *probes = &collector->probes;

	return (struct run){
		.frequency_hz = collector->frequency_hz,
		.is_command = target->command,
		.lacks_cpu = target->lacks_cpu,
		.has_waits = collector->follows_waits,
		.is_whole_host = target->is_whole_host,
		.has_calls = probes->calls.count,
		.has_coroutines = probes->has_coroutines,
		.alloc_modes = probes->alloc,
		.has_zones = probes->has_zones,
		.has_gaps =
			probes->start_at.count || probes->stop_at.count || collector->keep_last_ns,
		.counters = probes->counters,
		.slower_than_ns = probes->slower_than_ns,
	};
}

static error_t parse_option(int key, char *value, struct argp_state *state)
{
	static const char *const events[] = {[SAMPLER_AUTO] = "auto",
					     [SAMPLER_CYCLES] = "cycles",
					     [SAMPLER_CPU_CLOCK] = "cpu-clock",
					     NULL};
	static const char *const unwinders[] = {
		[UNWINDER_AUTO] = "auto", [UNWINDER_BPF] = "bpf", [UNWINDER_USER] = "user", NULL};
	struct target_options *target = state->input;
	struct collector_options *collector = &target->collector;
	u64 number;

	switch (key) {
	case ARGP_KEY_INIT:
		state->child_inputs[0] = &collector->probes;
		return 0;
	case 'p':
		parse_pids(value, &target->pids);
		return 0;
	case OPTION_CHILDREN:
		collector->targets.has_descendants = true;
		return 0;
	case OPTION_CONTAINER:
		add_cgroup(target, CHOOSE_CONTAINER, "--container", value);
		return 0;
	case OPTION_POD:
		add_cgroup(target, CHOOSE_POD, "--pod", value);
		return 0;
	case OPTION_CGROUP:
		add_cgroup(target, CHOOSE_CGROUP, "--cgroup", value);
		return 0;
	case 'a':
		target->is_whole_host = true;
		return 0;
	case OPTION_LABEL:
		require_label(&target->selection, value);
		return 0;
	case OPTION_LABEL_KEYS:
		append_label_keys(&target->selection.label_keys, "--label-keys", value);
		return 0;
	case OPTION_OFF_CPU:
		collector->follows_waits = true;
		return 0;
	case OPTION_NO_CPU:
		target->lacks_cpu = true;
		return 0;
	case OPTION_MAX_MEMORY:
		collector->max_memory = parse_max_memory(value);
		target->has_max_memory = true;
		return 0;
	case 'd':
		collector->duration_ns = parse_duration_option("-d", value);
		return 0;
	case 'F':
		if (!parse_number(value, 1, MAX_FREQUENCY_HZ, &number))
			usage_error("-F takes a frequency from 1 to %u Hz, not '%s'",
				    MAX_FREQUENCY_HZ, value);
		collector->frequency_hz = number;
		return 0;
	case OPTION_EVENT:
		collector->sampler = parse_choice("--event", value, events);
		return 0;
	case OPTION_UNWINDER:
		collector->unwinder = parse_choice("--unwinder", value, unwinders);
		return 0;
	case OPTION_MEASURE_WEIGHTS:
		collector->measure_weights = true;
		return 0;
	case OPTION_DEBUG_DIR:
		if (access(value, X_OK))
			usage_error("--debug-dir %s: %m", value);
		vec_push(&collector->search.directories, value);
		return 0;
	case OPTION_DEBUGINFOD:
		collector->search.use_debuginfod = true;
		return 0;
	case ARGP_KEY_ARG:
		if (collector->probes.alloc && is_listed("exact,sampled,growth", value))
			usage_error("--alloc takes its mode after an equals sign: --alloc=%s",
				    value);
		usage_error("unexpected argument '%s'; to profile a command, put -- before it",
			    value);
	case ARGP_KEY_END:
		check_target(target);
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

static const struct argp_child children[] = {{&probe_argp}, {0}};
const struct argp target_argp = {options, parse_option, .children = children};

int target_options_init(struct target_options *target, int argc, char **argv)
{
	*target = (struct target_options){
		.collector = {.targets.pids = &target->pids,
			      .max_delay_ns = USUAL_DELAY,
			      .stop_descriptor = -1,
			      .dump_descriptor = -1,
			      .suspend_descriptor = -1},
	};
	for (int i = 1; i < argc; i++) {
		if (!strcmp(argv[i], "--")) {
			target->command = argv + i + 1;
			return i;
		}
	}
	return argc;
}

void target_options_deinit(struct target_options *target)
{
	vec_deinit(&target->pids);
	vec_deinit(&target->cgroups);
	selection_deinit(&target->selection);
	vec_deinit(&target->collector.search.directories);
	probe_request_deinit(&target->collector.probes);
	path_list_deinit(&target->collector.command_files);
}
