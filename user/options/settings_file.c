/* The daemon's file of settings. docs/daemon.md gives its syntax. */
#include <ctype.h>
#include <ini.h>
#include <libgen.h>
#include <xxhash.h>

#include "base/map.h"
#include "base/text.h"
#include "options/settings.h"

#define NO_BREAK_SPACE "\xc2\xa0"

struct settings_file {
	settings *list;
	const char *path;
	char *unread;
	unsigned line, next_line;
	struct map first_uses; /* by option: its line, and the hash of its value */
	struct error fault;
};

static bool is_comment_or_end(const char *text)
{
	return strchr("#;", text[strspn(text, " \t")]);
}

/* inih knows neither continued lines nor a space in place of =, so it gets lines without them. */
static char *next_line(char *line, int room, void *context)
{
	struct settings_file *file = context;
	char *text = file->unread;

	if (!text || *file->fault.message)
		return NULL;
	file->line = file->next_line++;
	for (char *end; (end = strchr(text, '\n')) && end > text && end[-1] == '\\';
	     file->next_line++)
		end[-1] = end[0] = ' ';
	strsep(&file->unread, "\n");
	text = text_trim(text);

	size_t size = strspn(text, ALPHANUMERICS "-_");
	char *rest = text + size + strspn(text + size, " \t");

	if (*text == '[' && (!strchr(text, ']') || !is_comment_or_end(strchr(text, ']') + 1)))
		error_set(&file->fault, "a heading such as [daemon] stands alone on its line");
	else if (*text != '[' && !is_comment_or_end(text) &&
		 (size == strspn(text, "-") || !strchr(" \t=:", text[size])))
		error_set(&file->fault, "expected NAME = VALUE, not '%.60s'", text);
	else if (size && !strchr("=:", *rest))
		text[size] = is_comment_or_end(rest) ? '\0' : '=';
	snprintf(line, room, "%s", *file->fault.message ? "" : text);
	return line;
}

/* Takes off its quotes, or else its comment. NULL if a quote is not closed. */
static char *bare_value(char *value, bool has_comments)
{
	static const char *const quotes[][2] = {{"\"", "\""}, {"'", "'"}, {"“", "”"}, {"‘", "’"}};

	for (size_t i = 0; i < ARRAY_SIZE(quotes); i++) {
		if (!starts_with(value, quotes[i][0]))
			continue;

		char *start = value + strlen(quotes[i][0]), *end = strstr(start, quotes[i][1]);

		if (!end)
			return NULL;
		if (is_comment_or_end(end + strlen(quotes[i][1]))) {
			*end = '\0';
			return start;
		}
	}
	for (char *at = value; has_comments && *at; at++)
		if (strchr("#;", *at) && (at == value || isblank((u8)at[-1])))
			memset(at, 0, strlen(at));
	return text_trim(value);
}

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

static bool refuse_unknown(const char *name, struct error *error)
{
	const struct option_spec *spec, *nearest = NULL;
	size_t least = SIZE_MAX;

	for (size_t i = 0; (spec = option_at(i, NULL)); i++) {
		if (spec->places & IN_DAEMON && spec->help &&
		    count_edits(name, spec->name) < least) {
			least = count_edits(name, spec->name);
			nearest = spec;
		}
	}
	if (nearest)
		return error_set(error, "there is no setting '%s'; did you mean '%s'?", name,
				 nearest->name);
	return error_set(error, "there is no setting '%s'; settings are the long options", name);
}

/* A path counts from the file, as the daemon's own directory is anybody's guess. */
static void add(const struct settings_file *file, const struct option_spec *spec, const char *value)
{
	auto_free char *origin = xasprintf("%s, line %u", file->path, file->line);
	auto_free char *copy = xstrdup(file->path);
	bool is_relative = spec->flags & OPTION_IS_PATH && value && *value != '/';
	auto_free char *whole = is_relative ? xasprintf("%s/%s", dirname(copy), value) : NULL;

	settings_add(file->list, spec->name, whole ?: value, origin);
}

static bool take_value(struct settings_file *file, const struct option_spec *spec,
		       const char *value)
{
	struct error *error = &file->fault;
	u64 earlier = map_get(&file->first_uses, (uintptr_t)spec);
	u32 hash = XXH3_64bits(value, value ? strlen(value) : 0);
	bool may_be_switch = !spec->argument || spec->bare;

	if (earlier && (u32)earlier != hash && !(spec->flags & OPTION_REPEATS))
		return error_set(error, "%s is set on line %" PRIu64 " too; keep one", spec->name,
				 earlier >> 32);
	map_put(&file->first_uses, (uintptr_t)spec, pair_key(file->line, hash));
	if (!spec->argument && truth_of(value) < 0)
		return error_set(error, "%s takes yes or no, not '%s'", spec->name, value);
	if (!may_be_switch && !value)
		return error_set(error, "%s needs a value, as in %s = %s", spec->name, spec->name,
				 spec->argument);
	if (!may_be_switch || truth_of(value))
		add(file, spec, may_be_switch && truth_of(value) > 0 ? NULL : value);
	return true;
}

static int take_line(void *context, const char *heading, const char *typed_name, const char *typed)
{
	struct settings_file *file = context;
	auto_free char *name = option_name_as_typed(typed_name + strspn(typed_name, "-"));
	auto_free char *copy = xstrdup(typed ?: "");
	const struct option_spec *spec = find_option(name, IN_DAEMON, NULL);

	if (!spec || !spec->help)
		return refuse_unknown(name, &file->fault);
	if (!strcmp(name, "config"))
		return error_set(&file->fault, "one file cannot name another");

	const char *value = bare_value(copy, !(spec->flags & OPTION_IS_SHELL));

	if (!value)
		return error_set(&file->fault, "a quote is not closed");
	return (typed && !*value) || take_value(file, spec, typed ? value : NULL);
}

bool settings_from_text(settings *list, const char *path, char *text, struct error *error)
{
	struct settings_file file = {list, path, text, .next_line = 1};

	for (char *at = file.unread; (at = strstr(at, NO_BREAK_SPACE));)
		at[0] = at[1] = ' ';
	ini_allow_no_value = true;
	ini_allow_multiline = ini_allow_inline_comments = ini_use_stack = false;
	ini_initial_alloc = ini_max_line = (int)strlen(text) + 1;
	ini_parse_stream(next_line, &file, take_line, &file);
	map_deinit(&file.first_uses);
	return !*file.fault.message ||
	       error_set(error, "%s, line %u: %s", path, file.line, file.fault.message);
}
