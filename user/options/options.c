#include "options/options.h"

#include "collect/source.h"
#include "output/push/formats.h"

#define HOST_MAX_MEMORY (512 * MIB)	/* where the targets are not known beforehand */
#define PROCESS_MAX_MEMORY (2048 * MIB) /* holds a compiler's DWARF, or ten million allocations */
#define MAX_OVERHEAD 0.25
#define DAEMON_MAX_OVERHEAD 0.02
#define USUAL_DELAY (250 * NS_PER_MS)
#define ROTATE_TIME (600 * NS_PER_SECOND)
#define ROTATE_SIZE (64 * MIB)
#define FILES_IN_RETENTION 8 /* at least, so that deleting one takes only a part */

static void *field_of(struct options *options, const struct option_spec *spec,
		      const struct feature *owner)
{
	return (char *)(owner ? options_of(&options->features, owner) : options) +
	       spec->field.offset;
}

/* As the user is likely to have typed it. */
static char *label_of(const struct option_spec *spec, enum option_place place)
{
	char *label = spec->letter ? xasprintf("-%c", spec->letter)
				   : xasprintf("%s%s", place & IN_HTTP ? "" : "--", spec->name);

	for (char *at = label; place & IN_HTTP && (at = strchr(at, '-'));)
		*at = '_';
	return label;
}

static bool apply(struct options *options, enum option_place place,
		  const struct option_setting *setting, struct error *error)
{
	const struct feature *owner = NULL;
	const struct option_spec *spec = find_option(setting->name, place, &owner);
	const char *text = setting->value ?: spec ? spec->bare : NULL;

	vec_push(&options->texts, xstrdup(text ?: ""));
	if (!*setting->name) {
		vec_push(&options->operands, *vec_last(&options->texts));
		return true;
	}
	if (!spec || !text != !spec->argument)
		return error_set(error,
				 !spec	? "unknown option '--%s'"
				 : text ? "--%s takes no value"
					: "--%s needs a value",
				 setting->name);

	auto_free char *label = label_of(spec, place);

	*error->message = '\0';
	if (spec->type(&(struct option_value){spec, label, *vec_last(&options->texts), error},
		       field_of(options, spec, owner)))
		return true;
	if (!*error->message)
		error_set(error, "%s takes %s, not '%s'", label, spec->takes, text);
	return setting->origin && error_prefix(error, "%s", setting->origin);
}

static bool apply_all(struct options *options, enum option_place place, struct error *error)
{
	const struct option_spec *spec;
	settings list = {0};
	bool succeeded = true;

	for (size_t i = 0; (spec = option_at(i, NULL)); i++)
		if (spec->places & place && spec->preset &&
		    !settings_find(&options->settings, spec->name) &&
		    settings_meet_needs(&options->settings, spec, place, NULL))
			settings_add(&list, spec->name, spec->preset, NULL);
	settings_add_all(&list, &options->settings);
	vec_for_each(setting, &list)
		succeeded = succeeded && apply(options, place, setting, error);
	settings_deinit(&list);
	return succeeded;
}

static bool refuse_operand(const struct options *options, enum option_place place,
			   struct error *error)
{
	const char *word = *options->operands.items;

	vec_for_each(setting, &options->settings) {
		const struct option_spec *spec = find_option(setting->name, place, NULL);

		for (size_t i = 0; spec && spec->bare && option_choice_at(spec, i); i++)
			if (!strcmp(word, option_choice_at(spec, i)))
				return error_set(
					error, "--%s takes its mode after an equals sign: --%s=%s",
					spec->name, spec->name, word);
	}
	return error_set(error, "unexpected argument '%s'; to profile a command, put -- before it",
			 word);
}

static bool check_target(const struct target_options *target, struct error *error)
{
	int kinds = !!target->command + !!target->pids.count + !!target->cgroups.count +
		    target->is_whole_host;

	if (target->command && !*target->command)
		return error_set(error, "no command follows --");
	if (target->command && target->pids.count)
		return error_set(error, "give -p PID or -- COMMAND, not both");
	if (kinds > 1)
		return error_set(error, "give one kind of target: processes, a command, containers "
					"and cgroups, or -a");
	if (target->collector.targets.has_descendants && !target->pids.count)
		return error_set(error,
				 "--children needs -p PID; the other targets include all children");
	return kinds ||
	       error_set(error,
			 "nothing to profile; give -p PID, -- COMMAND, --container NAME or -a");
}

static bool check_probes(const struct target_options *target, struct error *error)
{
	const struct probe_request *probes = &target->collector.probes;
	struct source_needs needs = source_needs(&target->collector);
	auto_free char *switches = list_options(OPTION_PROBES, true);

	if (probes->only_lists && !needs.has_probes)
		return error_set(error, "--list needs %s; the pattern '*' lists all functions",
				 switches);
	if (target->is_whole_host && needs.has_probes && !probes->processes.count)
		return error_set(
			error,
			"-a would put probes into every process; choose some with --probe-process "
			"NAME, or name the target with -p, --container or --cgroup%s",
			needs.without_probes ?: "");
	return true;
}

/* The choice of --type if that needs the feature, or NULL. */
static const char *weight_of(const struct options *options, const struct feature *feature)
{
	const struct weight_type *type = weight_type_named(options->output.type);

	return type && (type->feature == feature || type->other_feature == feature) ? type->key
										    : NULL;
}

static bool apply_implied(struct options *options, enum option_place place, struct error *error)
{
	const struct section *view = find_section(options->output.view.view ?: "");
	const struct feature *owner = NULL;
	const struct option_spec *spec;

	for (size_t i = 0; (spec = option_at(i, &owner)); i++) {
		if (!(spec->flags & OPTION_IMPLIED) ||
		    !(weight_of(options, owner) || (view && section_feature(view) == owner)))
			continue;
		settings_add(&options->settings, spec->name, NULL, NULL);
		if (!apply(options, place, vec_last(&options->settings), error))
			return false;
	}
	return true;
}

static bool finalize_run(struct options *options, enum option_place place, struct error *error)
{
	struct target_options *target = &options->target;
	struct probe_request *probes = &target->collector.probes;
	bool has_overhead = settings_find(&options->settings, "max-overhead");
	bool is_open_ended = target->is_whole_host || target->cgroups.count;
	struct option_context context = {place, target->is_whole_host,
					 settings_flags(&options->settings, place)};

	if (options->operands.count)
		return refuse_operand(options, place, error);
	vec_for_each(setting, &options->settings)
		if (!settings_meet_needs(&options->settings,
					 find_option(setting->name, place, NULL), place, error))
			return false;
	if (!check_target(target, error))
		return false;
	for_each_feature(feature) {
		context.weight = weight_of(options, feature);
		if (feature->options && feature->options->finalize &&
		    !feature->options->finalize(options_of(&options->features, feature), &context,
						error))
			return false;
	}
	probes->slower_than_ns = options->output.slower_than_ns;
	probes->sets_overhead = place == IN_DAEMON || has_overhead;
	/* A command was started to be measured. Any other target has its own work to do. */
	if (!has_overhead && (place == IN_DAEMON || !target->command))
		probes->max_overhead = place == IN_DAEMON ? DAEMON_MAX_OVERHEAD : MAX_OVERHEAD;
	if (!settings_find(&options->settings, "max-memory"))
		target->collector.max_memory = is_open_ended ? HOST_MAX_MEMORY : PROCESS_MAX_MEMORY;
	return check_probes(target, error);
}

static bool finalize_daemon(struct options *options, struct error *error)
{
	struct daemon_options *daemon = &options->daemon;
	struct collector_options *collector = &options->target.collector;
	struct probe_request *probes = &collector->probes;
	size_t commas = 0;

	daemon->duration_ns = collector->duration_ns;
	collector->duration_ns = 0;
	daemon->rotate_ns =
		daemon->rotate_ns ?: min_u64(ROTATE_TIME, daemon->keep_ns / FILES_IN_RETENTION);
	daemon->rotate_size = min_u64(ROTATE_SIZE, daemon->max_size / FILES_IN_RETENTION);
	daemon->max_memory = collector->max_memory;
	daemon->group_by = options->output.view.group_by;
	daemon->label_keys = (const char *)options->selection.label_keys.data;
	daemon->service = daemon->service && *daemon->service ? daemon->service : NULL;
	for (const char *at = daemon->label_keys ?: ""; *at; at++)
		commas += *at == ',';
	if (probes->start_at.count || probes->stop_at.count || probes->only_lists)
		return error_set(error, "--start-at, --stop-at and --list are for a single run, "
					"and not for the daemon");
	return !daemon->push_url || commas < MAX_PUSHED_LABELS ||
	       error_set(error, "--push sends at most %u labels; give fewer --label-keys",
			 MAX_PUSHED_LABELS);
}

static bool is_backwards(struct selection selection)
{
	return selection.from.kind && selection.from.kind == selection.to.kind &&
	       selection.from.ns >= selection.to.ns;
}

static bool check_ranges(const struct options *options, struct error *error)
{
	if (is_backwards(options->selection))
		return error_set(error, "--from must come before --to");
	for (enum side side = 0; side < SIDE_COUNT; side++)
		if (is_backwards(selection_of_side(options, side)))
			return error_set(error, "%s %s ends before it starts",
					 side == BEFORE ? "--before" : "--after",
					 options->ranges[side].text);
	return true;
}

struct options *options_create(enum option_place place, const settings *list, char **command,
			       struct error *error)
{
	struct options *options = NEW(struct options);

	*options = (struct options){
		.target = {.command = command,
			   .selection = &options->selection,
			   .collector = {.targets.pids = &options->target.pids,
					 .features = &options->features,
					 .max_delay_ns = USUAL_DELAY,
					 .stop_descriptor = -1,
					 .dump_descriptor = -1,
					 .suspend_descriptor = -1}},
		.output.view.functions = &options->selection.functions,
		.diff.normalization = NORMALIZE_DEFAULT,
	};
	for_each_feature(feature)
		if (feature->options)
			options->features.of[feature_index(feature)] =
				xcalloc(1, feature->options->size);
	settings_add_all(&options->settings, list);

	bool is_parsed = apply_all(options, place, error);

	options->output.view.group_by = (const char *)options->output.group_keys.data;
	if (is_parsed &&
	    (!(place & IN_LIVE) ||
	     (apply_implied(options, place, error) && finalize_run(options, place, error))) &&
	    (place != IN_DAEMON || finalize_daemon(options, error)) &&
	    (!(place & IN_READERS) || check_ranges(options, error)))
		return options;
	options_destroy(options);
	return NULL;
}

void options_destroy(struct options *options)
{
	const struct feature *owner = NULL;
	const struct option_spec *spec;

	if (!options)
		return;
	for (size_t i = 0; (spec = option_at(i, &owner)); i++)
		if (spec->type == option_texts || spec->type == option_patterns)
			vec_deinit((pattern_list *)field_of(options, spec, owner));
	for (size_t i = 0; i < MAX_FEATURES; i++)
		free(options->features.of[i]);
	vec_free_all(&options->texts);
	vec_deinit(&options->operands);
	vec_deinit(&options->target.pids);
	vec_deinit(&options->target.cgroups);
	vec_deinit(&options->target.collector.probes.processes);
	vec_deinit(&options->target.collector.search.directories);
	vec_free_all(&options->target.collector.command_files);
	selection_deinit(&options->selection);
	buffer_deinit(&options->output.group_keys);
	settings_deinit(&options->settings);
	free(options);
}

struct selection selection_of_side(const struct options *options, enum side side)
{
	struct selection selection = options->selection;
	const struct time_range *range = &options->ranges[side];

	selection.from = range->from.kind ? range->from : selection.from;
	selection.to = range->to.kind ? range->to : selection.to;
	return selection;
}
