#include "cli/configuration.h"

#include <fcntl.h>
#include <sys/wait.h>

#include "base/io.h"
#include "base/text.h"
#include "cli/inputs.h"
#include "daemon/secrets.h"
#include "output/push/formats.h"

#define FREQUENCY_HZ 19
#define WINDOW (10 * NS_PER_SECOND)
#define LEAST_SPAN (10 * NS_PER_MS)
#define KEEP (7 * 86400 * NS_PER_SECOND)
#define MAX_SIZE (1024 * MIB)
#define LEAST_MAX_SIZE (64 * KIB)
#define ROTATE_TIME (600 * NS_PER_SECOND)
#define ROTATE_SIZE (64 * MIB)
#define FILES_IN_RETENTION 8 /* at least, so that deleting one takes only a part */
#define MAX_OVERHEAD 0.02
#define METRICS_TOP 20
#define MAX_METRICS_TOP 200
#define TARGETS "pid,container,pod,cgroup,all"

enum {
	OPTION_CONFIG = 0x700,
	OPTION_ORIGIN,
	OPTION_DIR,
	OPTION_WINDOW,
	OPTION_INTERVAL,
	OPTION_KEEP,
	OPTION_MAX_SIZE,
	OPTION_ROTATE,
	OPTION_SOCKET,
	OPTION_EXEC,
	OPTION_GROUP_BY,
	OPTION_TOP,
	OPTION_SLOWER_THAN,
	OPTION_LISTEN,
	OPTION_TOKEN_FILE,
	OPTION_METRICS_TOP,
	OPTION_PUSH,
	OPTION_PUSH_FORMAT,
	OPTION_PUSH_HEADERS,
	OPTION_PUSH_CA,
	OPTION_PUSH_CERT,
	OPTION_SERVICE,
};

static const struct argp_option options[] = {
	{.doc = "Windows and recordings:", .group = 10},
	{"config", OPTION_CONFIG, "FILE", 0,
	 "Lines of NAME = VALUE, with the long options' names; SIGHUP reads it again"},
	{"origin", OPTION_ORIGIN, "TEXT", OPTION_HIDDEN, "Where the next option comes from"},
	{"dir", OPTION_DIR, "DIR", 0, "Where recordings go (default " DEFAULT_DIRECTORY ")"},
	{"window", OPTION_WINDOW, "TIME", 0, "Sample for so long, and then sum up (default 10s)"},
	{"interval", OPTION_INTERVAL, "TIME", 0, "Rest for so long between windows (default 0s)"},
	{"keep", OPTION_KEEP, "TIME", 0, "Delete recordings that are older (default 7d)"},
	{"max-size", OPTION_MAX_SIZE, "SIZE", 0,
	 "And the oldest, to stay within SIZE (default 1G)"},
	{"rotate", OPTION_ROTATE, "TIME", 0, "Begin a new file so often (default 10m)"},
	{"socket", OPTION_SOCKET, "PATH", 0, "For 'profbpf ctl' (default " DEFAULT_SOCKET ")"},
	{"exec", OPTION_EXEC, "COMMAND", 0,
	 "A shell command, which gets each window's summary as JSON on its standard input"},
	{"group-by", OPTION_GROUP_BY, "KEY[,KEY]", 0,
	 "The labels that a window's line and summary go by"},
	{"top", OPTION_TOP, "N", 0, "Rows in each section of that summary (default: all)"},
	{"slower-than", OPTION_SLOWER_THAN, "TIME", 0,
	 "Store only the calls, zones and runs that take this long; the others count in the "
	 "totals"},
	{.doc = "Serving:", .group = 11},
	{"listen", OPTION_LISTEN, "HOST:PORT", 0,
	 "Serve reports, pprof, /metrics and /healthz to the users who can read --dir"},
	{"token-file", OPTION_TOKEN_FILE, "FILE", 0,
	 "Serve those who have this token instead; needed for any address but loopback"},
	{"metrics-top", OPTION_METRICS_TOP, "N", 0, "Coroutine locations in /metrics (default 20)"},
	{.doc = "Pushing:", .group = 12},
	{"push", OPTION_PUSH, "URL", 0, "Send each window to a backend"},
	{"push-format", OPTION_PUSH_FORMAT, "NAME", 0, "pyroscope (default) or otlp"},
	{"push-headers", OPTION_PUSH_HEADERS, "FILE", 0,
	 "Lines such as 'Authorization: Bearer TOKEN'"},
	{"push-ca", OPTION_PUSH_CA, "FILE", 0, "Trust these certificates, and not the system's"},
	{"push-cert", OPTION_PUSH_CERT, "FILE", 0, "Our own certificate and its key, as PEM"},
	{"service", OPTION_SERVICE, "NAME", 0,
	 "The service's name (default: each container's, unit's or program's own)"},
	{0},
};

static u64 parse_span(const char *option, const char *text, bool may_be_zero)
{
	u64 ns;

	if (!parse_duration(text, &ns) || (ns < LEAST_SPAN && (ns || !may_be_zero)))
		usage_error("%s takes %sa duration of 10ms or more, such as 10s or 1m, not '%s'",
			    option, may_be_zero ? "0, or " : "", text);
	return ns;
}

static size_t parse_count(const char *option, const char *text, u64 most)
{
	u64 number;

	if (!parse_number(text, 1, most, &number))
		usage_error("%s takes a number from 1 to %" PRIu64 ", not '%s'", option, most,
			    text);
	return number;
}

static const char *check_url(const char *url)
{
	const char *host = strstr(url, "://");

	if ((strncasecmp(url, "http://", 7) != 0 && strncasecmp(url, "https://", 8) != 0) ||
	    strchr("/", host[3]) || strpbrk(url, " \t"))
		usage_error("--push takes a URL that begins with http:// or https://, such as "
			    "http://localhost:4040");
	if (memchr(host + 3, '@', strcspn(host + 3, "/")))
		usage_error("a password in --push would show in ps; put an Authorization header in "
			    "a file, and give --push-headers");
	return url;
}

static const char *check_file(int key, const char *path)
{
	auto_buffer struct buffer headers = {0};
	struct error error;
	auto_free char *token = key == OPTION_TOKEN_FILE ? read_token(path, &error) : NULL;

	if (access(path, R_OK))
		usage_error("cannot read %s: %m", path);
	if ((key == OPTION_TOKEN_FILE && !token) ||
	    (key == OPTION_PUSH_HEADERS && !read_headers(path, &headers, &error)))
		usage_error("%s", error.message);
	return path;
}

static error_t parse_push_option(int key, const char *value, struct daemon_options *daemon)
{
	static const char *const formats[] = {
		[PUSH_PYROSCOPE] = "pyroscope", [PUSH_OTLP] = "otlp", NULL};

	switch (key) {
	case OPTION_PUSH:
		daemon->push_url = check_url(value);
		return 0;
	case OPTION_PUSH_FORMAT:
		daemon->push_format = parse_choice("--push-format", value, formats);
		return 0;
	case OPTION_PUSH_HEADERS:
		daemon->push_headers_file = check_file(key, value);
		return 0;
	case OPTION_PUSH_CA:
		daemon->push_ca_file = check_file(key, value);
		return 0;
	case OPTION_PUSH_CERT:
		daemon->push_cert_file = check_file(key, value);
		return 0;
	case OPTION_SERVICE:
		daemon->service = *value ? value : NULL;
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

static error_t parse_option(int key, char *value, struct argp_state *state)
{
	struct configuration *configuration = state->input;
	struct daemon_options *daemon = &configuration->daemon;
	struct collector_options *collector = &configuration->target.collector;

	switch (key) {
	case ARGP_KEY_INIT:
		state->child_inputs[0] = &configuration->target;
		return 0;
	case OPTION_ORIGIN:
		set_usage_origin(*value ? value : NULL);
		return 0;
	case OPTION_CONFIG:
		return 0;
	case OPTION_DIR:
		daemon->directory = value;
		return 0;
	case OPTION_WINDOW:
		collector->window_ns = parse_span("--window", value, false);
		return 0;
	case OPTION_INTERVAL:
		collector->rest_ns = parse_span("--interval", value, true);
		return 0;
	case OPTION_KEEP:
		daemon->keep_ns = parse_span("--keep", value, false);
		return 0;
	case OPTION_ROTATE:
		daemon->rotate_ns = parse_span("--rotate", value, false);
		return 0;
	case OPTION_MAX_SIZE:
		if (!parse_size(value, &daemon->max_size) || daemon->max_size < LEAST_MAX_SIZE)
			usage_error("--max-size takes a size of 64K or more, such as 500M or 2G, "
				    "not '%s'",
				    value);
		return 0;
	case OPTION_SOCKET:
		daemon->socket = value;
		return 0;
	case OPTION_EXEC:
		daemon->exec = value;
		return 0;
	case OPTION_GROUP_BY:
		append_label_keys(&configuration->group_keys, "--group-by", value);
		return 0;
	case OPTION_TOP:
		daemon->top = parse_count("--top", value, UINT32_MAX);
		return 0;
	case OPTION_SLOWER_THAN:
		collector->probes.slower_than_ns = parse_duration_option("--slower-than", value);
		return 0;
	case OPTION_LISTEN:
		daemon->listen = value;
		return 0;
	case OPTION_TOKEN_FILE:
		daemon->token_file = check_file(key, value);
		return 0;
	case OPTION_METRICS_TOP:
		daemon->metrics_top = parse_count("--metrics-top", value, MAX_METRICS_TOP);
		return 0;
	default:
		return parse_push_option(key, value, daemon);
	}
}

static const struct argp_child children[] = {{&target_argp}, {0}};
const struct argp daemon_argp = {
	.options = options,
	.parser = parse_option,
	.args_doc = TARGET_USAGE "\n--config FILE",
	.doc = "Profiles all the time, into a directory that it keeps within an age and a size. "
	       "Needs root.\v"
	       "Read what it has recorded with 'profbpf report DIR --from -15m', and steer it with "
	       "'profbpf ctl'. --max-overhead is 2 unless given.",
	.children = children,
};

static void settle(struct configuration *configuration)
{
	struct daemon_options *daemon = &configuration->daemon;
	struct collector_options *collector = &configuration->target.collector;
	struct probe_request *probes = &collector->probes;

	if (probes->start_at.count || probes->stop_at.count || probes->only_lists)
		usage_error("--start-at, --stop-at and --list are for a single run, and not for "
			    "the daemon");
	if (probes->slower_than_ns && !request_traces(probes))
		usage_error("--slower-than needs --calls PATTERN, --zones or --coro");
	collector->frequency_hz = collector->frequency_hz ?: FREQUENCY_HZ;
	collector->window_ns = collector->window_ns ?: WINDOW;
	probes->max_overhead = probes->sets_overhead ? probes->max_overhead : MAX_OVERHEAD;
	probes->sets_overhead = true;
	target_options_settle(&configuration->target);
	configuration->duration_ns = collector->duration_ns;
	collector->duration_ns = 0;

	daemon->rotate_ns =
		daemon->rotate_ns ?: min_u64(ROTATE_TIME, daemon->keep_ns / FILES_IN_RETENTION);
	daemon->rotate_size = min_u64(ROTATE_SIZE, daemon->max_size / FILES_IN_RETENTION);
	daemon->max_memory = collector->max_memory;
	daemon->group_by = (const char *)configuration->group_keys.data;
	daemon->label_keys = (const char *)configuration->target.selection.label_keys.data;

	size_t commas = 0;

	for (const char *at = daemon->label_keys ?: ""; *at; at++)
		commas += *at == ',';
	if (daemon->push_url && commas >= MAX_PUSHED_LABELS)
		usage_error("--push sends at most %u labels; give fewer --label-keys",
			    MAX_PUSHED_LABELS);
}

static void parse(struct configuration *configuration, char **command)
{
	vec_push(&configuration->arguments, xstrdup("daemon"));
	vec_for_each(setting, &configuration->settings) {
		vec_push(&configuration->arguments,
			 xasprintf("--origin=%s", setting->origin ?: ""));
		vec_push(&configuration->arguments,
			 *setting->name ? xasprintf("--%s%s%s", setting->name,
						    setting->value ? "=" : "", setting->value ?: "")
					: xstrdup(setting->value));
	}
	vec_push(&configuration->arguments, xstrdup("--origin="));
	vec_push(&configuration->arguments, NULL);
	target_options_init(&configuration->target, 0, NULL);
	configuration->target.command = command;
	configuration->daemon = (struct daemon_options){DEFAULT_DIRECTORY, DEFAULT_SOCKET, KEEP,
							MAX_SIZE, .metrics_top = METRICS_TOP};
	parse_arguments(&daemon_argp, "profbpf daemon", (int)configuration->arguments.count - 1,
			configuration->arguments.items, configuration);
	settle(configuration);
}

/* The parsers exit on a bad option, so a child goes first. */
static bool try_parsing(struct configuration *configuration, char **command, struct error *error)
{
	auto_buffer struct buffer said = {0};
	int ends[2], status = 0;

	if (pipe2(ends, O_CLOEXEC))
		return error_errno(error, "cannot check the options");

	pid_t pid = fork();

	if (!pid) {
		dup2(ends[1], STDERR_FILENO);
		parse(configuration, command);
		_exit(EXIT_DONE);
	}
	close(ends[1]);
	read_to_end(ends[0], &said, MIB);
	close(ends[0]);
	if (pid < 0 || TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0)
		return error_errno(error, "cannot check the options");

	const char *text = buffer_string(&said);

	text += starts_with(text, "profbpf: ") ? strlen("profbpf: ") : 0;
	return !status || error_set(error, "%.*s", (int)strcspn(text, "\n"), text);
}

struct configuration *configuration_create(const settings *list, char **command,
					   struct error *error)
{
	struct configuration *configuration = NEW(struct configuration);

	settings_add_all(&configuration->settings, list);
	if (!try_parsing(configuration, command, error)) {
		configuration_destroy(configuration);
		return NULL;
	}
	parse(configuration, command);
	return configuration;
}

void configuration_destroy(struct configuration *configuration)
{
	if (!configuration)
		return;
	settings_deinit(&configuration->settings);
	target_options_deinit(&configuration->target);
	vec_for_each(argument, &configuration->arguments)
		free(*argument);
	vec_deinit(&configuration->arguments);
	buffer_deinit(&configuration->group_keys);
	free(configuration);
}

bool gather_settings(const settings *given, settings *gathered, struct error *error)
{
	const struct option_setting *file = settings_find(given, "config");
	auto_free char *targets = xstrdup(TARGETS);
	bool has_target = false;

	if (file && !settings_from_file(gathered, &daemon_argp, file->value, error))
		return false;
	vec_for_each(setting, given) {
		settings_remove(gathered, setting->name, NULL);
		has_target |= is_listed(TARGETS, setting->name);
	}
	for (char *rest = targets; has_target && rest;)
		settings_remove(gathered, strsep(&rest, ","), NULL);
	settings_add_all(gathered, given);
	return true;
}
