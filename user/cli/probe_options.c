#include "cli/probe_options.h"

#include "abi/sampler.h"
#include "base/text.h"
#include "base/units.h"
#include "model/details.h"
#include "os/procfs.h"

enum {
	OPTION_CALLS = 0x500,
	OPTION_EXCLUDE,
	OPTION_LIST,
	OPTION_ZONES,
	OPTION_CORO,
	OPTION_ALLOC,
	OPTION_SAMPLE_BYTES,
	OPTION_COUNTERS,
	OPTION_START_AT,
	OPTION_STOP_AT,
	OPTION_MAX_OVERHEAD,
	OPTION_PROBE_PROCESS,
};

static const struct argp_option options[] = {
	{.doc = "Probes (a PATTERN is [MODULE:]FUNCTION, with * and ?; each may be repeated):",
	 .group = 3},
	{"coro", OPTION_CORO, NULL, 0,
	 "Time coroutines, goroutines, tasks and fibers, and find the runs that stall"},
	{"alloc", OPTION_ALLOC, "MODE", OPTION_ARG_OPTIONAL,
	 "Record who allocates, what is still alive, and what leaks: exact (default; every "
	 "allocation), sampled (cheap estimates) or growth (of resident memory, with no probes)"},
	{"sample-bytes", OPTION_SAMPLE_BYTES, "SIZE", 0,
	 "The mean distance between samples of --alloc=sampled (default 512K)"},
	{"calls", OPTION_CALLS, "PATTERN", 0, "Time every call of these functions"},
	{"exclude", OPTION_EXCLUDE, "PATTERN", 0, "But not of these"},
	{"zones", OPTION_ZONES, NULL, 0, "Record what the program marks with profbpf.h"},
	{"probe-process", OPTION_PROBE_PROCESS, "NAME", 0,
	 "Probe only the targets with such a name, also those that start later. With it, probes "
	 "work with -a"},
	{"list", OPTION_LIST, NULL, 0,
	 "Show what would be probed, and at what cost, and do no more"},
	{"counters", OPTION_COUNTERS, "LIST", 0,
	 "What each call carries: time, ticks, cpu, memory, io, pc, event, statement (default: "
	 "time,ticks)"},
	{"start-at", OPTION_START_AT, "PATTERN", 0,
	 "Record nothing until the target calls such a function"},
	{"stop-at", OPTION_STOP_AT, "PATTERN", 0, "Stop when it calls such a function"},
	{"max-overhead", OPTION_MAX_OVERHEAD, "PERCENT", 0,
	 "The most of its time that a thread may lose to probes, or off (default: 25; off for a "
	 "command). "
	 "Beyond it, the hottest functions of --calls are taken off, and the rest is traced in "
	 "windows"},
	{0},
};

static void add_pattern(pattern_list *patterns, const char *option, char *pattern)
{
	pattern = text_trim(pattern);
	if (!*pattern_function_part(pattern))
		usage_error("%s takes FUNCTION or MODULE:FUNCTION, not '%s'; * stands for any text",
			    option, pattern);
	vec_push(patterns, pattern);
}

static u32 parse_counters(char *list)
{
	u32 counters = 0;
	char *rest;

	for (char *name = strtok_r(list, ", \t\r\n", &rest); name;
	     name = strtok_r(NULL, ", \t\r\n", &rest))
		counters |= 1U << parse_choice("--counters", name, counter_names);
	return counters ?: 1U << parse_choice("--counters", "", counter_names);
}

/* 0 for off. */
static double parse_share(const char *text)
{
	char *end;
	double percent = strtod(text, &end);

	if (!strcasecmp(text, "off"))
		return 0;
	if (end == text || end[strspn(end, " %")] || !(percent >= 0.01 && percent <= 100))
		usage_error("--max-overhead takes a percentage from 0.01 to 100, such as 2, or "
			    "off, not '%s'",
			    text);
	return percent / 100;
}

static void check_request(struct probe_request *request)
{
	if (request->excluded.count && !request->calls.count)
		usage_error("--exclude needs --calls PATTERN");
	if (request->only_lists && !request_has_probes(request))
		usage_error("--list needs --calls PATTERN, --zones, --coro or --alloc; try --calls "
			    "'*' --list");
	if (request->counters && !request_traces(request))
		usage_error("--counters needs --calls PATTERN or --zones");
	if (request->sample_bytes && request->alloc != ALLOC_SAMPLED)
		usage_error("--sample-bytes needs --alloc=sampled");
	request->sample_bytes = request->sample_bytes ?: DEFAULT_SAMPLE_BYTES;
	if (request_traces(request))
		request->counters = request->counters ?: DEFAULT_COUNTERS;
}

static error_t parse_option(int key, char *value, struct argp_state *state)
{
	static const char *const alloc_modes[] = {"exact", "sampled", "growth", NULL};
	struct probe_request *request = state->input;

	switch (key) {
	case OPTION_CALLS:
		add_pattern(&request->calls, "--calls", value);
		return 0;
	case OPTION_EXCLUDE:
		add_pattern(&request->excluded, "--exclude", value);
		return 0;
	case OPTION_START_AT:
		add_pattern(&request->start_at, "--start-at", value);
		return 0;
	case OPTION_STOP_AT:
		add_pattern(&request->stop_at, "--stop-at", value);
		return 0;
	case OPTION_PROBE_PROCESS:
		value = text_trim(value);
		if (!*value || strchr(value, '/'))
			usage_error("--probe-process takes a name as ps shows it, such as nginx or "
				    "'api*', not '%s'",
				    value);
		/* The kernel keeps only so much of a name. */
		if (strcspn(value, "*") >= COMM_SIZE)
			value[COMM_SIZE - 1] = '\0';
		vec_push(&request->processes, value);
		return 0;
	case OPTION_ZONES:
		request->has_zones = true;
		return 0;
	case OPTION_CORO:
		request->has_coroutines = true;
		return 0;
	case OPTION_ALLOC:
		request->alloc = 1U << parse_choice("--alloc", value ?: "exact", alloc_modes);
		return 0;
	case OPTION_SAMPLE_BYTES:
		if (!parse_size(value, &request->sample_bytes) || !request->sample_bytes ||
		    request->sample_bytes > MAX_SAMPLE_BYTES)
			usage_error("--sample-bytes takes a size from 1 to 1024G, such as 64K, not "
				    "'%s'",
				    value);
		return 0;
	case OPTION_LIST:
		request->only_lists = true;
		return 0;
	case OPTION_COUNTERS:
		request->counters |= parse_counters(value);
		return 0;
	case OPTION_MAX_OVERHEAD:
		request->max_overhead = parse_share(text_trim(value));
		request->sets_overhead = true;
		return 0;
	case ARGP_KEY_END:
		check_request(request);
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

const struct argp probe_argp = {options, parse_option};

void probe_request_deinit(struct probe_request *request)
{
	vec_deinit(&request->calls);
	vec_deinit(&request->excluded);
	vec_deinit(&request->processes);
	vec_deinit(&request->start_at);
	vec_deinit(&request->stop_at);
}
