#include "options/settings.h"

#include <ctype.h>

#include "os/input_file.h"

void settings_add(settings *list, const char *name, const char *value, const char *origin)
{
	auto_free char *words =
		daemon_option_flags(name) & OPTION_IS_SET ? xstrdup_or_null(value) : NULL;
	size_t before = list->count;

	for (char *rest = words, *word; rest && (word = strtok_r(rest, ", \t\r\n", &rest));) {
		for (char *at = word; *at; at++)
			*at = (char)tolower((u8)*at);
		vec_push(list, {xstrdup(name), xstrdup(word), xstrdup_or_null(origin)});
	}
	if (list->count == before)
		vec_push(list, {xstrdup(name), xstrdup_or_null(value), xstrdup_or_null(origin)});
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

char *option_name_as_typed(const char *typed)
{
	char *name = xstrdup(typed);

	for (char *at = name; *at; at++)
		*at = (char)(*at == '_' ? '-' : tolower((u8)*at));
	return name;
}

u32 settings_flags(const settings *list, enum option_place place)
{
	u32 flags = 0;

	vec_for_each(setting, list) {
		const struct option_spec *spec = find_option(setting->name, place, NULL);

		flags |= spec ? spec->flags : 0;
	}
	return flags;
}

bool settings_meet_needs(const settings *list, const struct option_spec *spec,
			 enum option_place place, struct error *error)
{
	if (spec->needs_flags && !(settings_flags(list, place) & spec->needs_flags)) {
		auto_free char *choices = list_options(spec->needs_flags, true);

		return error_set(error, "--%s needs %s", spec->name, choices);
	}
	if (!spec->needs)
		return true;

	auto_free char *name = xstrdup(spec->needs);
	char *value = name;
	const struct option_setting *given = settings_find(list, strsep(&value, "="));

	return (given && (!value || !strcasecmp(given->value ?: "", value))) ||
	       error_set(error, value ? "--%s needs --%s" : "--%s needs --%s %s", spec->name,
			 spec->needs, find_option(name, place, NULL)->argument);
}

bool gather_settings(const settings *given, settings *gathered, struct error *error)
{
	const struct option_setting *file = settings_find(given, "config");
	bool has_target = settings_flags(given, IN_DAEMON) & OPTION_IS_TARGET;
	settings in_file = {0};
	auto_buffer struct buffer storage = {0};
	char *text = file ? read_text_file(file->value, &storage, error) : NULL;
	bool is_read = !file || (text && settings_from_text(&in_file, file->value, text, error));

	vec_for_each(setting, &in_file)
		if (!settings_find(given, setting->name) &&
		    !(has_target && daemon_option_flags(setting->name) & OPTION_IS_TARGET))
			settings_add(gathered, setting->name, setting->value, setting->origin);
	settings_add_all(gathered, given);
	settings_deinit(&in_file);
	return is_read;
}
