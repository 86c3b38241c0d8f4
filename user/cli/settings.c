#include "cli/settings.h"

#include <ctype.h>
#include <libgen.h>
#include <xxhash.h>

#include "base/map.h"
#include "base/text.h"
#include "cli/ini_reader.h"
#include "os/text_file.h"
#include "planner/near_names.h"

#define PATHS "dir,socket,debug-dir,token-file,push-headers,push-ca,push-cert"

static char *copy_of(const char *text)
{
	return text ? xstrdup(text) : NULL;
}

void settings_add(settings *list, const char *name, const char *value, const char *origin)
{
	auto_free char *words = !strcmp(name, "counters") ? copy_of(value) : NULL;
	size_t before = list->count;
	char *rest;

	for (char *word = words ? strtok_r(words, ", \t", &rest) : NULL; word;
	     word = strtok_r(NULL, ", \t", &rest)) {
		for (char *at = word; *at; at++)
			*at = (char)tolower((u8)*at);
		vec_push(list, {xstrdup(name), xstrdup(word), copy_of(origin)});
	}
	if (list->count == before)
		vec_push(list, {xstrdup(name), copy_of(value), copy_of(origin)});
}

void settings_add_all(settings *list, const settings *more)
{
	vec_for_each(setting, more)
		settings_add(list, setting->name, setting->value, setting->origin);
}

static void free_setting(struct option_setting *setting)
{
	free(setting->name);
	free(setting->value);
	free(setting->origin);
}

bool settings_remove(settings *list, const char *name, const char *value)
{
	size_t before = list->count, kept = 0;

	vec_for_each(setting, list) {
		if (!strcmp(setting->name, name) &&
		    (!value || !strcmp(setting->value ?: "", value)))
			free_setting(setting);
		else
			list->items[kept++] = *setting;
	}
	list->count = kept;
	return kept < before;
}

const struct option_setting *settings_find(const settings *list, const char *name)
{
	for (size_t i = list->count; i--;)
		if (!strcmp(list->items[i].name, name))
			return &list->items[i];
	return NULL;
}

void settings_deinit(settings *list)
{
	vec_for_each(setting, list)
		free_setting(setting);
	vec_deinit(list);
}

bool is_repeatable(const char *name)
{
	return is_listed("pid,container,pod,cgroup,label,label-keys,group-by,debug-dir,calls,"
			 "exclude,counters,probe-process",
			 name);
}

static void flatten(const struct argp *argp, option_list *options)
{
	for (const struct argp_option *option = argp->options;
	     option && (option->name || option->doc); option++)
		vec_push(options, *option);
	for (const struct argp_child *child = argp->children; child && child->argp; child++)
		flatten(child->argp, options);
}

struct listing {
	settings *list;
	option_list options;
	bool may_take_value; /* the last option came without one */
};

static error_t list_option(int key, char *value, struct argp_state *state)
{
	struct listing *listing = state->input;

	if (key == ARGP_KEY_ARG) {
		auto_free char *name =
			xstrdup(listing->may_take_value ? vec_last(listing->list)->name : "");

		if (*name)
			free_setting(&listing->list->items[--listing->list->count]);
		settings_add(listing->list, name, value, NULL);
		listing->may_take_value = false;
		return 0;
	}
	vec_for_each(option, &listing->options) {
		if (option->name && option->key == key) {
			settings_add(listing->list, option->name, value, NULL);
			listing->may_take_value = option->arg && !value;
			return 0;
		}
	}
	return ARGP_ERR_UNKNOWN;
}

void settings_from_arguments(settings *list, const struct argp *argp, const char *command, int argc,
			     char **argv, bool has_optional_values)
{
	struct listing listing = {list};

	flatten(argp, &listing.options);
	vec_for_each(option, &listing.options)
		option->flags |= has_optional_values && option->arg ? OPTION_ARG_OPTIONAL : 0;
	vec_push(&listing.options, {0});
	parse_arguments(
		&(struct argp){listing.options.items, list_option, argp->args_doc, argp->doc},
		command, argc, argv, &listing);
	vec_deinit(&listing.options);
}

struct file_listing {
	settings *list;
	option_list options;
	const char *path;
	struct map given_at; /* by option's key: the line, and the hash of its value */
};

/* 1, 0, or -1 if it is neither. */
static int truth_of(const char *value)
{
	static const char *const words[] = {"no", "yes", "false", "true", "off",
					    "on", "0",	 "1",	  "n",	  "y"};

	for (size_t i = 0; value && i < ARRAY_SIZE(words); i++)
		if (!strcasecmp(value, words[i]))
			return (int)(i % 2);
	return value ? -1 : 1;
}

static bool refuse_unknown(const struct file_listing *listing, const char *key, struct error *error)
{
	const char *nearest = NULL;
	size_t least = SIZE_MAX;

	vec_for_each(option, &listing->options) {
		if (option->name && !(option->flags & OPTION_HIDDEN) &&
		    count_edits(key, option->name) < least) {
			least = count_edits(key, option->name);
			nearest = option->name;
		}
	}
	if (nearest)
		return error_set(error, "there is no setting '%s'; did you mean '%s'?", key,
				 nearest);
	return error_set(
		error,
		"there is no setting '%s'; they are the long options of 'profbpf daemon --help'",
		key);
}

/* A path counts from the file, as the daemon's own directory is anybody's guess. */
static void add_from_file(const struct file_listing *listing, const struct ini_line *line,
			  const char *value)
{
	auto_free char *origin = xasprintf("%s, line %u", listing->path, line->number);
	auto_free char *copy = xstrdup(listing->path);
	bool is_relative = value && is_listed(PATHS, line->key) && *value != '/';
	auto_free char *whole = is_relative ? xasprintf("%s/%s", dirname(copy), value) : NULL;

	settings_add(listing->list, line->key, whole ?: value, origin);
}

static bool list_line(void *context, const struct ini_line *line, struct error *error)
{
	struct file_listing *listing = context;
	const struct argp_option *option = NULL;
	/* A shell has its own ideas of ; and #. */
	const char *value =
		line->value && !strcmp(line->key, "exec") ? line->as_typed : line->value;

	vec_for_each(each, &listing->options)
		if (each->name && !strcmp(each->name, line->key) && !(each->flags & OPTION_HIDDEN))
			option = each;
	if (!option)
		return refuse_unknown(listing, line->key, error);
	if (!strcmp(line->key, "config"))
		return error_set(error, "one file cannot name another");
	if (value && !*value)
		return true;

	u64 earlier = map_get(&listing->given_at, option->key),
	    hash = (u32)XXH3_64bits(value, value ? strlen(value) : 0);
	bool may_be_flag = !option->arg || option->flags & OPTION_ARG_OPTIONAL;

	if (earlier && (u32)earlier != hash && !is_repeatable(line->key))
		return error_set(error, "%s is set on line %" PRIu64 " too; keep one", line->key,
				 earlier >> 32);
	map_put(&listing->given_at, option->key, pair_key(line->number, hash));
	if (!option->arg && truth_of(value) < 0)
		return error_set(error, "%s takes yes or no, not '%s'", line->key, value);
	if (!may_be_flag && !value)
		return error_set(error, "%s needs a value, as in %s = %s", line->key, line->key,
				 option->arg);
	if (!may_be_flag || truth_of(value))
		add_from_file(listing, line, may_be_flag && truth_of(value) > 0 ? NULL : value);
	return true;
}

bool settings_from_file(settings *list, const struct argp *argp, const char *path,
			struct error *error)
{
	struct file_listing listing = {list, .path = path};
	auto_buffer struct buffer storage = {0};
	char *text = read_text_file(path, &storage, error);
	struct error cause;

	flatten(argp, &listing.options);

	bool is_read = text && (read_ini(text, list_line, &listing, &cause) ||
				error_set(error, "%s, %s", path, cause.message));

	vec_deinit(&listing.options);
	map_deinit(&listing.given_at);
	return is_read;
}
