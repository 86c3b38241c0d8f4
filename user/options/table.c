#include "options/table.h"

#include "model/tasks.h"
#include "options/options.h"
#include "options/types.h"
#include "output/format.h"
#include "output/stream/export.h"

#define AT(member) FIELD_OF(struct options, member)
#define IN_SUMMARIES (IN_RECORD | IN_REPORT)
#define TARGET_LIST (OPTION_REPEATS | OPTION_IS_TARGET)
#define MEMORY_CAP .takes = "a size of 32M or more, such as 256M or 1.5G, or off"
#define ROWS .least = 1, .most = UINT32_MAX, .takes = "a number of rows, 1 or more"
#define PERIOD .least = 10 * NS_PER_MS, .takes = "a duration of 10ms or more, such as 10s or 1m"

const char *const option_headings[HEADING_LIMIT] = {
	[UNDER_COMPARISON] = "Comparison:",
	[UNDER_TARGET] = "Target (or give -- COMMAND ARGS, which runs as the user behind sudo):",
	[UNDER_SAMPLING] = "Sampling:",
	[UNDER_PROBES] =
		"Probes (a PATTERN is [MODULE:]FUNCTION, with * and ?; each may be repeated):",
	[UNDER_NAMES] = "Names:",
	[UNDER_SELECTION] =
		"Selection (repeat one for any of its values; a pattern may hold * and ?):",
	[UNDER_OUTPUT] = "Output:",
	[UNDER_STREAMING] = "While it runs:",
	[UNDER_INSPECTING] = "In place of the summary:",
	[UNDER_WINDOWS] = "Windows and recordings:",
	[UNDER_SERVING] = "Serving:",
	[UNDER_PUSHING] = "Pushing:",
	[UNDER_CHANGES] = "For add and remove:",
};

static const char *const unwinders[] = {
	[UNWINDER_AUTO] = "auto", [UNWINDER_BPF] = "bpf", [UNWINDER_USER] = "user", NULL};
static const char *const stream_formats[] = {
	[STREAM_TUPLES] = "tuples", [STREAM_JSONL] = "jsonl", [STREAM_XML] = "xml", NULL};
static const char *const push_formats[] = {
	[PUSH_PYROSCOPE] = "pyroscope", [PUSH_OTLP] = "otlp", NULL};
static const char *const served_diff_formats[] = {"html", "json", "svg", NULL};
static const char *const dump_views[] = {"threads", "tasks", NULL};
static const char *const status_formats[] = {"table", "json", NULL};

static const char *view_at(size_t index)
{
	if (!index)
		return "run";
	for_each_section(section)
		if (!--index)
			return section->name;
	return NULL;
}

static const char *type_at(size_t index)
{
	return weight_types[index] ? weight_types[index]->key : NULL;
}

static const char *format_at(enum output_use use, size_t index)
{
	return output_format_at(use, index) ? output_format_at(use, index)->name : NULL;
}

static const char *export_at(size_t index)
{
	return format_at(USE_EXPORT, index);
}

static const char *summary_format_at(size_t index)
{
	return format_at(USE_SUMMARY, index);
}

static const char *diff_format_at(size_t index)
{
	return format_at(USE_DIFF, index);
}

static const struct option_spec specs[] = {
	{"pid", "PID[,PID]", "Running processes: all their threads, and the children they start",
	 IN_LIVE, UNDER_TARGET, option_pids, AT(target.pids), TARGET_LIST, 'p'},
	{"pid", "PID[,PID]", "Also examine these processes' files", IN_DOCTOR, UNDER_NONE,
	 option_pids, AT(target.pids), OPTION_REPEATS, 'p'},
	{"children", NULL,
	 "With -p, also the children that they have already, such as a server's workers", IN_LIVE,
	 UNDER_TARGET, option_switch, AT(target.collector.targets.has_descendants)},
	{"container", "NAME|ID",
	 "A container, across restarts; a unique prefix will do. May be repeated, as may --pod and "
	 "--cgroup",
	 IN_LIVE, UNDER_TARGET, option_cgroup, AT(target), TARGET_LIST, .least = CHOOSE_CONTAINER},
	{"pod", "NAMESPACE/NAME", "All containers of a Kubernetes pod", IN_LIVE, UNDER_TARGET,
	 option_cgroup, AT(target), TARGET_LIST, .least = CHOOSE_POD},
	{"cgroup", "PATH", "A cgroup and all below it", IN_LIVE, UNDER_TARGET, option_cgroup,
	 AT(target), TARGET_LIST, .least = CHOOSE_CGROUP},
	{"all", NULL, "The whole host", IN_LIVE, UNDER_TARGET, option_switch,
	 AT(target.is_whole_host), OPTION_IS_TARGET, 'a'},

	{"duration", "TIME",
	 "Stop after 10 (seconds), 1.5s, 500ms, 2m (default: at Ctrl-C, or the target's exit)",
	 IN_RUNS, UNDER_SAMPLING, option_duration, AT(target.collector.duration_ns), .letter = 'd'},
	{"unwinder", "NAME", "Where stacks are unwound: auto (default), bpf, user", IN_RUNS,
	 UNDER_SAMPLING, option_choice, AT(target.collector.unwinder), .choices = unwinders},
	{"label", "KEY=VALUE", "Keep only what has this label, as in 'profbpf report'", IN_LIVE,
	 UNDER_SAMPLING, select_label, AT(selection), OPTION_REPEATS, .takes = "KEY=VALUE"},
	{"label-keys", "KEY[,KEY]", "Of the program's labels, keep only those with these keys",
	 IN_LIVE, UNDER_SAMPLING, option_label_keys, AT(selection.label_keys), OPTION_REPEATS},
	{"max-memory", "SIZE",
	 "Stay within SIZE, BPF maps included, by unloading binaries and trimming rare stacks; or "
	 "off (default: 512M; 2G for -p and a command)",
	 IN_LIVE, UNDER_SAMPLING, option_memory_cap, AT(target.collector.max_memory), MEMORY_CAP},

	{"probe-process", "NAME",
	 "Probe only the targets with such a name, also those that start later. With it, probes "
	 "work with -a",
	 IN_RUNS, UNDER_PROBES, option_process_name, AT(target.collector.probes.processes),
	 OPTION_REPEATS | OPTION_CHANGEABLE,
	 .takes = "a name as ps shows it, such as nginx or 'api*'"},
	{"list", NULL, "Show what would be probed, and at what cost, and do no more", IN_RUNS,
	 UNDER_PROBES, option_switch, AT(target.collector.probes.only_lists)},
	{"start-at", "PATTERN", "Record nothing until the target calls such a function", IN_RUNS,
	 UNDER_PROBES, option_patterns, AT(target.collector.probes.start_at), OPTION_REPEATS},
	{"stop-at", "PATTERN", "Stop when it calls such a function", IN_RUNS, UNDER_PROBES,
	 option_patterns, AT(target.collector.probes.stop_at), OPTION_REPEATS},
	{"max-overhead", "PERCENT",
	 "The most of its time that a thread may lose to probes, or off (default: 25; off for a "
	 "command). Beyond it, the hottest traced functions are taken off, and the rest is traced "
	 "in windows",
	 IN_RUNS, UNDER_PROBES, option_overhead, AT(target.collector.probes.max_overhead),
	 OPTION_CHANGEABLE, .takes = "a percentage from 0.01 to 100, such as 2, or off"},

	{"debug-dir", "DIR", "Look for debug files here, before /usr/lib/debug; may be repeated",
	 IN_LIVE, UNDER_NAMES, option_directories, AT(target.collector.search.directories),
	 OPTION_REPEATS | OPTION_IS_PATH},
	{"debuginfod", NULL, "Download missing debug files from $DEBUGINFOD_URLS", IN_LIVE,
	 UNDER_NAMES, option_switch, AT(target.collector.search.use_debuginfod)},

	{"from", "TIME",
	 "Start at TIME: 5s from the start, -15m before now, 03:10 (the latest such), or ISO 8601",
	 IN_READERS | IN_HTTP_REPORT, UNDER_SELECTION, option_moment, AT(selection.from)},
	{"to", "TIME", "End just before TIME", IN_READERS | IN_HTTP_REPORT, UNDER_SELECTION,
	 option_moment, AT(selection.to)},
	{"seconds", "N", NULL, IN_HTTP, UNDER_SELECTION, option_seconds_ago,
	 AT(ranges[BEFORE].from), .takes = "a whole number, 1 or more"},
	{"pid", "PID[,PID]", "Only these processes", IN_READERS, UNDER_SELECTION, select_pids,
	 AT(selection), OPTION_REPEATS, 'p'},
	{"process", "PATTERN", "Only processes with such a name", IN_READERS | IN_HTTP,
	 UNDER_SELECTION, select_task, AT(selection), OPTION_REPEATS, .least = KEY_COMM},
	{"thread", "PATTERN", "Only threads with such a name, or this ID", IN_READERS,
	 UNDER_SELECTION, select_task, AT(selection), OPTION_REPEATS, .least = KEY_THREAD},
	{"container", "PATTERN", NULL, IN_HTTP, UNDER_SELECTION, select_task, AT(selection),
	 OPTION_REPEATS, .least = KEY_PLACE + PLACE_CONTAINER},
	{"label", "KEY=VALUE", "Only samples with this label; KEY may also be " TASK_KEYS_IN_WORDS,
	 IN_READERS | IN_HTTP, UNDER_SELECTION, select_label, AT(selection), OPTION_REPEATS,
	 .takes = "KEY=VALUE"},
	{"label-keys", "KEY[,KEY]", "Of the program's labels, keep only those with these keys",
	 IN_READERS, UNDER_SELECTION, option_label_keys, AT(selection.label_keys), OPTION_REPEATS},
	{"function", "PATTERN", "Only stacks that hold such a [MODULE:]FUNCTION",
	 IN_READERS | IN_HTTP, UNDER_SELECTION, option_texts, AT(selection.functions),
	 OPTION_REPEATS},
	{"frequency", "HZ", "The rate at which a folded file was sampled, to show times",
	 IN_READERS, UNDER_SELECTION, option_number, AT(selection.folded_frequency_hz),
	 .letter = 'F', .least = 1, .most = 1000000,
	 .takes = "samples a second, from 1 to 1000000"},
	{"max-memory", "SIZE",
	 "Trim the outer frames of rare stacks to stay within SIZE (default: off)", IN_READERS,
	 UNDER_SELECTION, option_memory_cap, AT(selection.max_memory), MEMORY_CAP},

	{"output", "FILE", "Write FILE; may be repeated. Its ending picks the format: {endings}",
	 IN_SUMMARIES, UNDER_OUTPUT, option_texts, AT(output.paths), OPTION_REPEATS, 'o'},
	{"output-format", "NAME", "The format of every -o, whatever its ending: {choices}",
	 IN_SUMMARIES, UNDER_OUTPUT, option_name, AT(output.forced_format), .choice = export_at},
	{"flush-events", "N", "Flush a trace every N events (default 1024; 0 for only at the end)",
	 IN_SUMMARIES, UNDER_OUTPUT, option_number, AT(output.view.flush_events), .preset = "1024",
	 .most = UINT32_MAX, .takes = "a number of events, or 0"},
	{"format", "NAME", "The summary's format (default: table): {choices}",
	 IN_SUMMARIES | IN_DUMP, UNDER_OUTPUT, option_name, AT(output.summary_format),
	 .preset = "table", .choice = summary_format_at},
	{"summary", "FILE", "Write the summary to FILE, not to standard output",
	 IN_SUMMARIES | IN_DUMP | IN_DIFF, UNDER_OUTPUT, option_text, AT(output.summary_path)},
	{"view", "NAME", "Only one section: {choices}", IN_SUMMARIES, UNDER_OUTPUT, option_name,
	 AT(output.view.view), .choice = view_at},
	{"slower-than", "TIME",
	 "List only the {spans} that take this long, such as 10ms; the others count in the totals",
	 IN_SUMMARIES, UNDER_OUTPUT, option_duration, AT(output.slower_than_ns)},
	{"group-by", "KEY[,KEY]",
	 "Sum the time by labels of the program's, or by " TASK_KEYS_IN_WORDS,
	 IN_SUMMARIES | IN_HTTP, UNDER_OUTPUT, option_label_keys, AT(output.group_keys),
	 OPTION_REPEATS},
	{"type", "NAME",
	 "What stacks are weighted by (default: CPU time, or else what was recorded): {choices}",
	 IN_SUMMARIES | IN_TOP | IN_DIFF | IN_HTTP, UNDER_OUTPUT, option_name, AT(output.type),
	 .choice = type_at},
	{"top", "N", "Rows in each section (default: a few in a table, all in JSON and CSV)",
	 IN_SUMMARIES | IN_DUMP | IN_DIFF | IN_HTTP, UNDER_OUTPUT, option_number,
	 AT(output.view.top), ROWS},

	{"stream", "TO",
	 "Write {spans} as they end, and marks, to a FILE, to - (standard output), or to whoever "
	 "listens at unix:PATH or tcp:HOST:PORT",
	 IN_RECORD, UNDER_STREAMING, option_text, AT(output.stream_to),
	 .needs_flags = OPTION_TRACES},
	{"stream-format", "NAME", "tuples (default), jsonl or xml", IN_RECORD, UNDER_STREAMING,
	 option_choice, AT(output.stream_format), .choices = stream_formats},
	{"keep-last", "TIME",
	 "Hold only the latest events, and write them on SIGUSR1, at --stop-at or at the end",
	 IN_RECORD, UNDER_STREAMING, option_duration, AT(target.collector.keep_last_ns)},

	{"duration", "TIME", "Watch for so long, and show the state at the end (default 20ms)",
	 IN_DUMP, UNDER_SAMPLING, option_duration, AT(target.collector.duration_ns), .letter = 'd',
	 .preset = "20ms"},
	{"output", "FILE",
	 "Write the dump to a .txt, .json or .csv; or save it as .pbpf, .folded, .svg, .html or "
	 ".pb.gz. May be repeated",
	 IN_DUMP, UNDER_OUTPUT, option_texts, AT(output.paths), OPTION_REPEATS, 'o'},
	{"view", "NAME", "Only this section, with all frames: {choices}", IN_DUMP, UNDER_OUTPUT,
	 option_name, AT(output.view.view), .choices = dump_views},

	{"check", NULL,
	 "Say what is missing from each file; exit with 1 if one is damaged or cut short",
	 IN_REPORT, UNDER_INSPECTING, option_switch, AT(output.checks)},
	{"dump", NULL, "Print the events as JSON Lines", IN_REPORT, UNDER_INSPECTING, option_switch,
	 AT(output.dumps)},

	{"before", "FROM..TO",
	 "Only this range of BEFORE, such as 0s..10s or 03:10..03:15; an end may be left out",
	 IN_DIFF, UNDER_COMPARISON, option_range, AT(ranges[BEFORE]),
	 .takes = "a range such as 0s..10s or 03:10..03:15"},
	{"after", "FROM..TO", "Only this range of AFTER", IN_DIFF, UNDER_COMPARISON, option_range,
	 AT(ranges[AFTER]), .takes = "a range such as 0s..10s or 03:10..03:15"},
	{"before-from", "TIME", NULL, IN_HTTP_DIFF, UNDER_COMPARISON, option_moment,
	 AT(ranges[BEFORE].from)},
	{"before-to", "TIME", NULL, IN_HTTP_DIFF, UNDER_COMPARISON, option_moment,
	 AT(ranges[BEFORE].to)},
	{"after-from", "TIME", NULL, IN_HTTP_DIFF, UNDER_COMPARISON, option_moment,
	 AT(ranges[AFTER].from)},
	{"after-to", "TIME", NULL, IN_HTTP_DIFF, UNDER_COMPARISON, option_moment,
	 AT(ranges[AFTER].to)},
	{"normalize", "HOW",
	 "Scale AFTER to BEFORE's duration (time), to its total (share), or not (none). The "
	 "default is none for two runs of a command, and time otherwise",
	 IN_DIFF, UNDER_COMPARISON, option_choice, AT(diff.normalization),
	 .choices = normalization_names},
	{"per", "FUNCTION", "Compare the cost for each call of a function that both sides traced",
	 IN_DIFF | IN_HTTP_DIFF, UNDER_COMPARISON, option_text, AT(diff.per)},
	{"fail-above", "PERCENT",
	 "Exit with 3 if the total, or a function's self time, grew by more than this part of the "
	 "earlier total and by more than sampling noise; with 4 if the inputs cannot tell",
	 IN_DIFF, UNDER_COMPARISON, option_threshold, AT(diff),
	 .takes = "a percentage such as 5 or 2.5"},
	{"output", "FILE",
	 "Write a red and blue flame graph (.svg), or .json or .csv; may be repeated", IN_DIFF,
	 UNDER_OUTPUT, option_texts, AT(output.paths), OPTION_REPEATS, 'o'},
	{"format", "NAME", "The summary's format (default: table): {choices}", IN_DIFF,
	 UNDER_OUTPUT, option_name, AT(output.summary_format), .preset = "table",
	 .choice = diff_format_at},
	{"format", "NAME", NULL, IN_HTTP_DIFF, UNDER_OUTPUT, option_name, AT(output.summary_format),
	 .preset = "html", .choices = served_diff_formats},

	{"config", "FILE",
	 "Lines of NAME = VALUE, with the long options' names; SIGHUP reads it again", IN_DAEMON,
	 UNDER_WINDOWS, option_text, AT(daemon.config)},
	{"dir", "DIR", "Where recordings go (default " DEFAULT_DIRECTORY ")", IN_DAEMON,
	 UNDER_WINDOWS, option_text, AT(daemon.directory), OPTION_IS_PATH,
	 .preset = DEFAULT_DIRECTORY},
	{"window", "TIME", "Sample for so long, and then sum up (default 10s)", IN_DAEMON,
	 UNDER_WINDOWS, option_duration, AT(target.collector.window_ns), .preset = "10s", PERIOD},
	{"interval", "TIME", "Stay idle for so long between windows (default 0s)", IN_DAEMON,
	 UNDER_WINDOWS, option_duration, AT(target.collector.idle_ns), .preset = "0s",
	 .least = 10 * NS_PER_MS, .takes = "0, or a duration of 10ms or more, such as 10s or 1m"},
	{"keep", "TIME", "Delete recordings that are older (default 7d)", IN_DAEMON, UNDER_WINDOWS,
	 option_duration, AT(daemon.keep_ns), .preset = "7d", PERIOD},
	{"max-size", "SIZE", "And the oldest, to stay within SIZE (default 1G)", IN_DAEMON,
	 UNDER_WINDOWS, option_size, AT(daemon.max_size), .preset = "1G", .least = 64 * KIB,
	 .takes = "a size of 64K or more, such as 500M or 2G"},
	{"rotate", "TIME", "Begin a new file so often (default 10m)", IN_DAEMON, UNDER_WINDOWS,
	 option_duration, AT(daemon.rotate_ns), PERIOD},
	{"socket", "PATH", "For 'profbpf ctl' (default " DEFAULT_SOCKET ")", IN_DAEMON,
	 UNDER_WINDOWS, option_text, AT(daemon.socket), OPTION_IS_PATH, .preset = DEFAULT_SOCKET},
	{"exec", "COMMAND",
	 "A shell command, which gets each window's summary as JSON on its standard input",
	 IN_DAEMON, UNDER_WINDOWS, option_text, AT(daemon.exec), OPTION_IS_SHELL},
	{"group-by", "KEY[,KEY]", "The labels that a window's line and summary go by", IN_DAEMON,
	 UNDER_WINDOWS, option_label_keys, AT(output.group_keys), OPTION_REPEATS},
	{"top", "N", "Rows in each section of that summary (default: all)", IN_DAEMON,
	 UNDER_WINDOWS, option_number, AT(daemon.top), ROWS},
	{"slower-than", "TIME",
	 "Store only the {spans} that take this long; the others count in the totals", IN_DAEMON,
	 UNDER_WINDOWS, option_duration, AT(output.slower_than_ns), OPTION_CHANGEABLE,
	 .needs_flags = OPTION_TRACES},

	{"listen", "HOST:PORT",
	 "Serve reports, pprof, /metrics and /healthz to the users who can read --dir", IN_DAEMON,
	 UNDER_SERVING, option_text, AT(daemon.listen)},
	{"token-file", "FILE",
	 "Serve those who have this token instead; needed for any address but loopback", IN_DAEMON,
	 UNDER_SERVING, option_token_file, AT(daemon.token_file), OPTION_IS_PATH},
	{"metrics-top", "N",
	 "Locations in /metrics, for the figures that go by location (default 20)", IN_DAEMON,
	 UNDER_SERVING, option_number, AT(daemon.metrics_top), .preset = "20", .least = 1,
	 .most = 200, .takes = "a number from 1 to 200"},

	{"push", "URL", "Send each window to a backend", IN_DAEMON, UNDER_PUSHING, option_url,
	 AT(daemon.push_url)},
	{"push-format", "NAME", "pyroscope (default) or otlp", IN_DAEMON, UNDER_PUSHING,
	 option_choice, AT(daemon.push_format), .choices = push_formats},
	{"push-headers", "FILE", "Lines such as 'Authorization: Bearer TOKEN'", IN_DAEMON,
	 UNDER_PUSHING, option_headers_file, AT(daemon.push_headers_file), OPTION_IS_PATH},
	{"push-ca", "FILE", "Trust these certificates, and not the system's", IN_DAEMON,
	 UNDER_PUSHING, option_readable, AT(daemon.push_ca_file), OPTION_IS_PATH},
	{"push-cert", "FILE", "Our own certificate and its key, as PEM", IN_DAEMON, UNDER_PUSHING,
	 option_readable, AT(daemon.push_cert_file), OPTION_IS_PATH},
	{"service", "NAME",
	 "The service's name (default: each container's, unit's or program's own)", IN_DAEMON,
	 UNDER_PUSHING, option_text, AT(daemon.service)},

	{"socket", "PATH", "The daemon's (default " DEFAULT_SOCKET ")", IN_CTL, UNDER_NONE,
	 option_text, AT(daemon.socket), .preset = DEFAULT_SOCKET},
	{"format", "NAME", "Of the status: table (default) or json", IN_CTL, UNDER_NONE,
	 option_name, AT(output.summary_format), .preset = "table", .choices = status_formats},
};

const struct option_spec *option_at(size_t index, const struct feature **owner)
{
	if (index < ARRAY_SIZE(specs))
		return &specs[index];
	index -= ARRAY_SIZE(specs);
	for_each_feature(feature) {
		for (size_t i = 0; feature->options && feature->options->specs[i].name; i++) {
			if (index--)
				continue;
			if (owner)
				*owner = feature;
			return &feature->options->specs[i];
		}
	}
	return NULL;
}

const struct option_spec *find_option(const char *name, u32 places, const struct feature **owner)
{
	const struct option_spec *spec;

	for (size_t i = 0; (spec = option_at(i, owner)); i++)
		if (spec->places & places && !strcmp(spec->name, name))
			break;
	return spec;
}

u32 daemon_option_flags(const char *name)
{
	const struct option_spec *spec = find_option(name, IN_DAEMON, NULL);

	return spec ? spec->flags : 0;
}
