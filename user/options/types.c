#include "options/types.h"

#include <limits.h>

#include "base/text.h"
#include "base/units.h"
#include "model/own_labels.h"
#include "model/tasks.h"
#include "options/options.h"
#include "options/secrets.h"
#include "os/clock.h"

#define LEAST_MAX_MEMORY (32 * MIB)

bool option_pids(const struct option_value *value, void *field)
{
	struct id_list *pids = field;
	size_t before = pids->count;
	u64 pid;

	/* Spaces and newlines too, as in "$(pgrep nginx)". */
	for (char *rest = value->text, *word; (word = strtok_r(rest, ", \t\r\n", &rest));) {
		if (!parse_number(word, 1, INT_MAX, &pid))
			return error_set(value->error,
					 "-p takes process IDs, not '%s'; for a name, try -p "
					 "\"$(pgrep NAME)\"",
					 word);
		vec_push(pids, pid);
	}
	return pids->count > before || error_set(value->error, "-p was given no process ID");
}

bool option_cgroup(const struct option_value *value, void *field)
{
	struct target_options *target = field;
	const char *name = text_trim(value->text);

	vec_push(&target->cgroups, {value->spec->least, name});
	return *name || error_set(value->error, "%s was given an empty name", value->label);
}

bool option_process_name(const struct option_value *value, void *field)
{
	char *name = text_trim(value->text);

	if (!*name || strchr(name, '/'))
		return false;
	/* The kernel keeps only so much of a name. */
	if (strcspn(name, "*") >= COMM_SIZE)
		name[COMM_SIZE - 1] = '\0';
	vec_push((pattern_list *)field, name);
	return true;
}

bool option_directories(const struct option_value *value, void *field)
{
	return access(value->text, X_OK)
		       ? error_errno(value->error, "%s %s", value->label, value->text)
		       : option_texts(value, field);
}

bool option_readable(const struct option_value *value, void *field)
{
	return access(value->text, R_OK) ? error_errno(value->error, "cannot read %s", value->text)
					 : option_text(value, field);
}

bool option_token_file(const struct option_value *value, void *field)
{
	auto_free char *token = read_token(value->text, value->error);

	return token && option_text(value, field);
}

bool option_headers_file(const struct option_value *value, void *field)
{
	auto_buffer struct buffer headers = {0};

	return read_headers(value->text, &headers, value->error) && option_text(value, field);
}

/* No error quotes it, as it may hold a password. */
bool option_url(const struct option_value *value, void *field)
{
	const char *url = value->text, *host = strstr(url, "://");

	if ((strncasecmp(url, "http://", 7) != 0 && strncasecmp(url, "https://", 8) != 0) ||
	    strchr("/", host[3]) || strpbrk(url, " \t"))
		return error_set(value->error, "--push takes a URL that begins with http:// or "
					       "https://, such as http://localhost:4040");
	if (memchr(host + 3, '@', strcspn(host + 3, "/")))
		return error_set(value->error,
				 "a password in --push would show in ps; put an Authorization "
				 "header in a file, and give --push-headers");
	return option_text(value, field);
}

bool option_memory_cap(const struct option_value *value, void *field)
{
	u64 *size = field;

	*size = 0;
	return !strcmp(value->text, "off") ||
	       (parse_size(value->text, size) && *size >= LEAST_MAX_MEMORY);
}

bool option_overhead(const struct option_value *value, void *field)
{
	char *text = text_trim(value->text), *end;
	double percent = strtod(text, &end);

	*(double *)field = percent / 100;
	return !strcasecmp(text, "off") ||
	       (end > text && !end[strspn(end, " %")] && percent >= 0.01 && percent <= 100);
}

bool option_threshold(const struct option_value *value, void *field)
{
	struct diff_options *diff = field;
	char *text = value->text, *end;

	diff->has_threshold = true;
	diff->threshold = strtod(text, &end) / 100;
	return end > text && end == text + strspn(text, "0123456789.") &&
	       (!*end || !strcmp(end, "%"));
}

static bool parse_time(const struct option_value *value, char *text, struct moment *moment)
{
	return parse_moment(text_trim(text), unix_now(), moment) ||
	       error_set(value->error,
			 "%s takes a time such as 5s (from the start), -15m (before now), 03:10 or "
			 "2025-01-31T03:10:00Z, not '%s'",
			 value->label, text);
}

bool option_moment(const struct option_value *value, void *field)
{
	return parse_time(value, value->text, field);
}

bool option_seconds_ago(const struct option_value *value, void *field)
{
	u64 now = unix_now(), seconds = 0;
	bool is_valid = parse_number(value->text, 1, INT32_MAX, &seconds);

	*(struct moment *)field =
		(struct moment){MOMENT_UNIX, now - min_u64(now, seconds * NS_PER_SECOND)};
	return is_valid;
}

bool option_range(const struct option_value *value, void *field)
{
	struct time_range *range = field;
	auto_free char *from = xstrdup(value->text);
	char *dots = strstr(from, "..");

	*range = (struct time_range){.text = value->text};
	if (!dots)
		return false;
	*dots = '\0';
	return (!*from || parse_time(value, from, &range->from)) &&
	       (!dots[2] || parse_time(value, dots + 2, &range->to));
}

static bool check_label_key(const struct option_value *value, const char *key)
{
	return (*key &&
		(*key != '@' || task_key_named(key) != TASK_KEY_LIMIT || is_own_label_key(key))) ||
	       error_set(value->error,
			 "%s takes a label of the program's, " TASK_KEYS_IN_WORDS ", not '%s'",
			 value->label, key);
}

bool option_label_keys(const struct option_value *value, void *field)
{
	struct buffer *keys = field;

	for (char *rest = value->text, *key; (key = strsep(&rest, ","));) {
		key = text_trim(key);
		if (!check_label_key(value, key))
			return false;
		buffer_format(keys, "%s%s", keys->size ? "," : "", key);
	}
	return buffer_string(keys);
}

bool select_label(const struct option_value *value, void *field)
{
	char *rest = value->text, *key = strsep(&rest, "=");

	if (!rest || !check_label_key(value, key))
		return false;
	selection_require(field, key, rest, false);
	return true;
}

bool select_pids(const struct option_value *value, void *field)
{
	auto_free char *copy = xstrdup(value->text);
	u64 pid;

	for (char *rest = copy; rest;) {
		if (!parse_number(strsep(&rest, ","), 1, UINT32_MAX, &pid))
			return error_set(value->error,
					 "--pid takes PIDs joined with commas, not '%s'; to select "
					 "by name, use --process",
					 value->text);
		selection_require(field, task_key_names[KEY_PID],
				  format_caption("%" PRIu64, pid).text, false);
	}
	return true;
}

bool select_task(const struct option_value *value, void *field)
{
	selection_require(field, task_key_names[value->spec->least], value->text, true);
	return true;
}
