#include "cli/inputs.h"

#include "base/text.h"
#include "base/units.h"
#include "cli/status_line.h"
#include "model/own_labels.h"
#include "model/task_keys.h"
#include "os/clock.h"
#include "recording/archive.h"

#define BAR_WIDTH 30
#define MAX_FREQUENCY 1000000
#define LEAST_MAX_MEMORY (32 * MIB)

enum {
	OPTION_FROM = 0x300,
	OPTION_TO,
	OPTION_PROCESS,
	OPTION_THREAD,
	OPTION_LABEL,
	OPTION_LABEL_KEYS,
	OPTION_FUNCTION,
	OPTION_MAX_MEMORY,
};

static const struct argp_option options[] = {
	{.doc = "Selection (repeat one for any of its values; a pattern may hold * and ?):",
	 .group = 5},
	{"from", OPTION_FROM, "TIME", 0,
	 "Start at TIME: 5s from the start, -15m before now, 03:10 (the latest such), or ISO 8601"},
	{"to", OPTION_TO, "TIME", 0, "End just before TIME"},
	{"pid", 'p', "PID[,PID]", 0, "Only these processes"},
	{"process", OPTION_PROCESS, "PATTERN", 0, "Only processes with such a name"},
	{"thread", OPTION_THREAD, "PATTERN", 0, "Only threads with such a name, or this ID"},
	{"label", OPTION_LABEL, "KEY=VALUE", 0,
	 "Only samples with this label; KEY may also be " TASK_KEYS_IN_WORDS},
	{"label-keys", OPTION_LABEL_KEYS, "KEY[,KEY]", 0, LABEL_KEYS_HELP},
	{"function", OPTION_FUNCTION, "PATTERN", 0,
	 "Only stacks that hold such a [MODULE:]FUNCTION"},
	{"frequency", 'F', "HZ", 0, "The rate at which a folded file was sampled, to show times"},
	{"max-memory", OPTION_MAX_MEMORY, "SIZE", 0,
	 "Trim the outer frames of rare stacks to stay within SIZE (default: off)"},
	{0},
};

struct moment parse_time_option(const char *option, const char *text)
{
	struct moment moment;

	if (!parse_moment(text, unix_now(), &moment))
		usage_error(
			"%s takes a time such as 5s (from the start), -15m (before now), 03:10 or "
			"2025-01-31T03:10:00Z, not '%s'",
			option, text);
	return moment;
}

u64 parse_max_memory(const char *text)
{
	u64 size = 0;

	if (strcmp(text, "off") != 0 && (!parse_size(text, &size) || size < LEAST_MAX_MEMORY))
		usage_error("--max-memory takes a size of 32M or more, such as 256M or 1.5G, or "
			    "off, not '%s'",
			    text);
	return size;
}

enum profile_type parse_profile_type(const char *text)
{
	const char *names[PROFILE_TYPE_LIMIT] = {0};

	for (enum profile_type type = PROFILE_CPU; type < PROFILE_TYPE_LIMIT; type++)
		names[type - PROFILE_CPU] = profile_type_names[type].key;
	return PROFILE_CPU + parse_choice("--type", text, names);
}

void check_label_key(const char *option, const char *key)
{
	if (!*key ||
	    (*key == '@' && task_key_named(key) == TASK_KEY_LIMIT && !is_own_label_key(key)))
		usage_error("%s takes a label of the program's, " TASK_KEYS_IN_WORDS ", not '%s'",
			    option, key);
}

static void require_pids(struct selection *selection, const char *list)
{
	auto_free char *copy = xstrdup(list);
	char digits[24];
	u64 pid;

	for (char *rest = copy; rest;) {
		if (!parse_number(strsep(&rest, ","), 1, UINT32_MAX, &pid))
			usage_error(
				"--pid takes PIDs joined with commas, not '%s'; to select by name, "
				"use --process",
				list);
		sprintf(digits, "%" PRIu64, pid);
		selection_require(selection, task_key_names[KEY_PID], digits, false);
	}
}

void require_label(struct selection *selection, const char *pair)
{
	auto_free char *key = xstrdup(pair);
	char *equals = strchr(key, '=');

	if (!equals)
		usage_error("--label takes KEY=VALUE, not '%s'", pair);
	*equals = '\0';
	check_label_key("--label", key);
	selection_require(selection, key, equals + 1, false);
}

void append_label_keys(struct buffer *keys, const char *option, const char *list)
{
	auto_free char *copy = xstrdup(list);

	for (char *rest = copy, *key; (key = strsep(&rest, ","));) {
		key = text_trim(key);
		check_label_key(option, key);
		buffer_text(keys, keys->size ? "," : "");
		buffer_text(keys, key);
	}
	buffer_string(keys);
}

static error_t parse_option(int key, char *value, struct argp_state *state)
{
	struct selection *selection = state->input;
	u64 number;

	switch (key) {
	case OPTION_FROM:
		selection->from = parse_time_option("--from", value);
		return 0;
	case OPTION_TO:
		selection->to = parse_time_option("--to", value);
		return 0;
	case 'p':
		require_pids(selection, value);
		return 0;
	case OPTION_PROCESS:
		selection_require(selection, task_key_names[KEY_COMM], value, true);
		return 0;
	case OPTION_THREAD:
		selection_require(selection, task_key_names[KEY_THREAD], value, true);
		return 0;
	case OPTION_LABEL:
		require_label(selection, value);
		return 0;
	case OPTION_LABEL_KEYS:
		append_label_keys(&selection->label_keys, "--label-keys", value);
		return 0;
	case OPTION_FUNCTION:
		vec_push(&selection->functions, value);
		return 0;
	case OPTION_MAX_MEMORY:
		selection->max_memory = parse_max_memory(value);
		return 0;
	case 'F':
		if (!parse_number(value, 1, MAX_FREQUENCY, &number))
			usage_error("-F takes samples a second, from 1 to %u, not '%s'",
				    MAX_FREQUENCY, value);
		selection->folded_frequency_hz = number;
		return 0;
	case ARGP_KEY_END:
		if (selection->from.kind && selection->from.kind == selection->to.kind &&
		    selection->from.ns >= selection->to.ns)
			usage_error("--from must come before --to");
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

const struct argp selection_argp = {options, parse_option};

static void add_recordings(struct audience *audience, const char *directory)
{
	struct archive archive;

	archive_init(&archive, directory, NULL);
	for (size_t i = 0; i < archive.files.count; i++) {
		auto_free char *path = archive_path(&archive, i);

		audience_add_file(audience, path);
	}
	archive_deinit(&archive);
}

struct audience audience_of_inputs(const char *const *paths, size_t count)
{
	struct audience audience = {0};

	for (size_t i = 0; i < count; i++) {
		audience_add_file(&audience, paths[i]);
		if (is_directory(paths[i]))
			add_recordings(&audience, paths[i]);
	}
	return audience;
}

static void draw_bar(void *context, u64 done, u64 total)
{
	struct status_line *line = context;
	char bar[BAR_WIDTH + 1] = {0};

	if (!total || !status_line_is_due(line))
		return;
	done = min_u64(done, total);
	memset(bar, ' ', BAR_WIDTH);
	memset(bar, '=', done * BAR_WIDTH / total);
	status_line_draw(line, "Reading [%s] %" PRIu64 "%% of %s", bar, done * 100 / total,
			 format_size(total).text);
}

bool load_request(struct replay_request request, struct stream *stream, struct error *error)
{
	struct status_line line = {.drawn_at = monotonic_now()}; /* a short read shows no bar */
	const struct selection *selection = request.selection;

	request.progress = (struct progress){draw_bar, &line};

	bool succeeded = replay(&request, stream, error);

	status_line_clear(&line);
	if (succeeded && results_are_empty(&stream->results) && selection_narrows(selection)) {
		auto_free char *conditions = selection_describe(selection);
		bool has_range = selection->from.kind || selection->to.kind;

		say("No samples match%s%s%s; %s", *conditions ? " " : "", conditions,
		    has_range ? " in that range of time" : "",
		    *conditions ? "see what there is with --group-by KEY, or --view functions"
				: "widen it");
	}
	return succeeded;
}

bool load_files(const char *const *paths, size_t count, const struct selection *selection,
		struct stream *stream, struct error *error)
{
	return load_request((struct replay_request){paths, count, selection}, stream, error);
}
