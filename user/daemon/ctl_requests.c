#include "daemon/ctl_requests.h"

#include "base/json.h"
#include "base/text.h"
#include "daemon/server.h"

void encode_request(struct buffer *packet, const char *verb, const settings *list)
{
	buffer_append(packet, verb, strlen(verb) + 1);
	vec_for_each(setting, list) {
		buffer_format(packet, "%s%s%s", setting->name, setting->value ? "=" : "",
			      setting->value ?: "");
		buffer_append(packet, "", 1);
	}
}

void decode_request(struct buffer *packet, struct ctl_request *request)
{
	char *word = buffer_string(packet), *end = word + packet->size;

	*request = (struct ctl_request){word};
	for (word += strlen(word) + 1; word < end; word += strlen(word) + 1) {
		auto_free char *copy = xstrdup(word);
		char *value = copy, *name = strsep(&value, "=");

		settings_add(&request->settings, name, value, NULL);
	}
}

static bool is_changeable(const struct option_setting *setting)
{
	return daemon_option_flags(setting->name) & OPTION_CHANGEABLE;
}

static char *describe_setting(const struct option_setting *setting)
{
	auto_free char *value = setting->value ? shell_quote(setting->value) : NULL;

	return xasprintf("--%s%s%s", setting->name, value ? "=" : "", value ?: "");
}

static u64 lost_events(const struct daemon_stats *stats)
{
	u64 lost = 0;

	for (size_t i = 0; i < ARRAY_SIZE(stats->lost); i++)
		lost += stats->lost[i];
	return lost;
}

static void print_pushing(FILE *out, const struct daemon_stats *stats)
{
	u64 lost = stats_lost_windows(stats);

	fprintf(out, "Pushed      up to %s, with %s retries and %s refusals\n",
		format_utc(stats->pushed_until).text, format_count(stats->push_retries).text,
		format_count(stats->push_rejections).text);
	if (lost)
		fprintf(out, "            %s window%s did not arrive whole; the log says why\n",
			format_count(lost).text, plural(lost));
	if (stats->push_repeats)
		fprintf(out, "            %s request%s may have arrived twice\n",
			format_count(stats->push_repeats).text, plural(stats->push_repeats));
}

static void print_status(FILE *out, const struct supervisor *supervisor, const char *problem,
			 const char *address)
{
	const struct daemon_options *options = &supervisor->current->daemon;
	const struct daemon_stats *stats = supervisor->stats;
	bool has_probes = false;

	fprintf(out, "State       %s, as PID %d since %s\n", daemon_phase_name(stats->phase),
		getpid(), format_utc(stats->started_at).text);
	if (*problem && (stats->phase == DAEMON_RUNNING || stats->phase == DAEMON_PAUSED))
		fprintf(out, "Trouble     %s\n", problem);
	fputs("Target      ", out);
	text_print(out, supervisor->target.message);
	vec_for_each(setting, &supervisor->current->settings) {
		auto_free char *text = describe_setting(setting);

		if (!is_changeable(setting))
			continue;
		fputs(has_probes ? " " : "\nWith        ", out);
		text_print(out, text);
		has_probes = true;
	}
	fprintf(out, "\nWindows     %s, with %s samples and %s events lost\n",
		format_count(stats->windows).text, format_count(stats->samples).text,
		format_count(lost_events(stats)).text);
	fprintf(out, "Recordings  %s in %s file%s, in ", format_size(stats->stored_bytes).text,
		format_count(stats->stored_files).text, plural(stats->stored_files));
	text_print(out, options->directory);
	fputc('\n', out);
	if (address)
		fprintf(out, "Serving     http://%s/\n", address);
	if (options->push_url)
		print_pushing(out, stats);
}

static void print_status_json(FILE *out, const struct supervisor *supervisor, const char *problem,
			      const char *address)
{
	const struct daemon_options *options = &supervisor->current->daemon;
	const struct daemon_stats *stats = supervisor->stats;
	struct json json;

	json_init(&json, out, true);
	json_begin_object(&json, NULL);
	json_uint_member(&json, "version", 1);
	json_string_member(&json, "state", daemon_phase_name(stats->phase));
	json_string_member(&json, "trouble", *problem ? problem : NULL);
	json_uint_member(&json, "pid", getpid());
	json_string_member(&json, "start_time", format_utc(stats->started_at).text);
	json_string_member(&json, "target", supervisor->target.message);
	json_begin_array(&json, "probes");
	vec_for_each(setting, &supervisor->current->settings) {
		auto_free char *text = describe_setting(setting);

		if (is_changeable(setting))
			json_string(&json, text);
	}
	json_end_array(&json);
	json_uint_member(&json, "windows", stats->windows);
	json_uint_member(&json, "samples", stats->samples);
	json_uint_member(&json, "lost_events", lost_events(stats));
	json_uint_member(&json, "restarts", stats->restarts);
	json_string_member(&json, "dir", options->directory);
	json_uint_member(&json, "files", stats->stored_files);
	json_uint_member(&json, "bytes", stats->stored_bytes);
	json_string_member(&json, "listen", address);
	json_string_member(&json, "pushed_until",
			   options->push_url ? format_utc(stats->pushed_until).text : NULL);
	json_uint_member(&json, "push_retries", stats->push_retries);
	json_uint_member(&json, "push_rejections", stats->push_rejections);
	json_uint_member(&json, "push_repeats", stats->push_repeats);
	json_uint_member(&json, "push_windows", stats->whole_windows);
	json_uint_member(&json, "push_lost_windows", stats_lost_windows(stats));
	json_end_object(&json);
	json_deinit(&json);
}

char *describe_status(const struct supervisor *supervisor, bool as_json)
{
	int listener = supervisor->services.listener;
	auto_free char *address = listener >= 0 ? server_address(listener) : NULL;
	auto_buffer struct buffer problem = {0};
	char *text;
	size_t size;
	FILE *out = must_exist(open_memstream(&text, &size));

	stats_is_healthy(supervisor->stats, &problem);
	(as_json ? print_status_json : print_status)(out, supervisor, buffer_string(&problem),
						     address);
	fclose(out);
	return text;
}

/* Returns whether the list has changed. */
static bool add_setting(settings *list, const struct option_setting *added)
{
	const struct option_spec *spec = find_option(added->name, IN_DAEMON, NULL);

	vec_for_each(setting, list)
		if (!strcmp(setting->name, added->name) &&
		    !strcmp(setting->value ?: "", added->value ?: ""))
			return false;
	if (!(spec->flags & OPTION_REPEATS))
		settings_remove(list, added->name, NULL);
	/* The first word would otherwise take the place of those that there are by default. */
	if (spec->flags & OPTION_IS_SET && !settings_find(list, spec->name))
		settings_add(list, spec->name, spec->preset, NULL);
	settings_remove(list, added->name, added->value);
	settings_add(list, added->name, added->value, NULL);
	return true;
}

static void remove_unneeded(settings *list)
{
	const struct option_spec *spec;

	for (size_t i = 0; (spec = option_at(i, NULL)); i++)
		if (spec->flags & OPTION_CHANGEABLE &&
		    !settings_meet_needs(list, spec, IN_DAEMON, NULL))
			settings_remove(list, spec->name, NULL);
}

static void change_settings(struct supervisor *supervisor, const struct ctl_request *request,
			    bool adds)
{
	settings list = {0};
	bool has_changed = false;

	settings_add_all(&list, &supervisor->current->settings);
	vec_for_each(setting, &request->settings) {
		bool repeats = daemon_option_flags(setting->name) & OPTION_REPEATS;

		if (!is_changeable(setting))
			error_set(&supervisor->failure, "--%s cannot be changed with ctl",
				  setting->name);
		else
			has_changed |= adds ? add_setting(&list, setting)
					    : settings_remove(&list, setting->name,
							      repeats ? setting->value : NULL);
	}
	if (!adds)
		remove_unneeded(&list);
	if (has_changed && !*supervisor->failure.message)
		supervisor_change(supervisor, &list, false);
	settings_deinit(&list);
}

void begin_request(struct supervisor *supervisor, const struct ctl_request *request)
{
	*supervisor->failure.message = *supervisor->warning.message = '\0';
	if (is_listed("pause,resume", request->verb))
		supervisor_pause(supervisor, !strcmp(request->verb, "pause"));
	else if (is_listed("add,remove", request->verb))
		change_settings(supervisor, request, !strcmp(request->verb, "add"));
	else
		error_set(&supervisor->failure, "this daemon does not know '%s'", request->verb);
}
