#include "os/cgroups.h"

#include <dirent.h>
#include <sys/stat.h>

#include "base/text.h"

#define MAX_DEPTH 32
#define MAX_CANDIDATES 8

/* One line of /proc/PID/cgroup. */
struct membership {
	int hierarchy;
	const char *controllers, *path;
};

/* Takes the next line off text that it may change. */
static bool next_membership(char **text, struct membership *membership)
{
	for (char *line; (line = strsep(text, "\n"));) {
		const char *number = strsep(&line, ":");

		membership->controllers = strsep(&line, ":");
		membership->path = line;
		membership->hierarchy = (int)strtol(number, NULL, 10);
		if (line && *line == '/')
			return true;
	}
	return false;
}

/* -1 if the mount's options name none of the hierarchies. */
static int hierarchy_with(const char *cgroups, const char *options)
{
	auto_free char *copy = xstrdup(cgroups);
	struct membership membership;

	for (char *rest = copy; next_membership(&rest, &membership);)
		if (*membership.controllers && is_word_of(options, membership.controllers, ","))
			return membership.hierarchy;
	return -1;
}

/* The kernel writes a space in a path as \040. */
static char *unescape(const char *text)
{
	char *plain = xstrdup(text), *out = plain;

	for (; *text; out++) {
		bool is_escape = *text == '\\' && strspn(text + 1, "01234567") >= 3;

		*out = is_escape ? (char)((text[1] & 3) << 6 | (text[2] & 7) << 3 | (text[3] & 7))
				 : *text;
		text += is_escape ? 4 : 1;
	}
	*out = '\0';
	return plain;
}

/* Adds the mount on a line of mountinfo, if it is of version 2 or else has that option. */
static void add_mount(struct cgroup_mounts *mounts, char *line, const char *cgroups,
		      const char *option)
{
	enum { ROOT = 3, DIRECTORY, FIELD_COUNT };
	char *type = strstr(line, " - "), *fields[FIELD_COUNT];

	if (!type || !starts_with(type, option ? " - cgroup " : " - cgroup2 "))
		return;

	const char *options = strrchr(type, ' ') + 1;
	int hierarchy = option ? hierarchy_with(cgroups, options) : UNIFIED_HIERARCHY;

	if (hierarchy < 0 || (option && !is_listed(options, option)))
		return;
	for (size_t i = 0; i < FIELD_COUNT; i++)
		fields[i] = strsep(&line, " ");
	if (fields[DIRECTORY])
		vec_push(&mounts->list,
			 {hierarchy, unescape(fields[DIRECTORY]), unescape(fields[ROOT])});
}

void cgroup_mounts_parse(struct cgroup_mounts *mounts, const char *mountinfo, const char *cgroups)
{
	/* Version 2 first. Every mount of version 1 is "rw" or "ro". */
	static const char *const preferred[] = {NULL, "cpu", "name=systemd", "rw", "ro"};

	*mounts = (struct cgroup_mounts){0};
	for (size_t i = 0; i < ARRAY_SIZE(preferred); i++) {
		auto_free char *copy = xstrdup(mountinfo);

		for (char *rest = copy, *line; (line = strsep(&rest, "\n"));)
			add_mount(mounts, line, cgroups, preferred[i]);
	}
}

void cgroup_mounts_deinit(struct cgroup_mounts *mounts)
{
	vec_for_each(mount, &mounts->list) {
		free(mount->directory);
		free(mount->root);
	}
	vec_deinit(&mounts->list);
}

char *cgroup_path_in(const char *cgroups, int hierarchy)
{
	auto_free char *copy = xstrdup(cgroups);
	struct membership membership;

	for (char *rest = copy; next_membership(&rest, &membership);)
		if (membership.hierarchy == hierarchy)
			return xstrdup(membership.path);
	return NULL;
}

char *cgroup_main_path(const struct cgroup_mounts *mounts, const char *cgroups, int *hierarchy)
{
	for (size_t i = 0; i < max_u64(mounts->list.count, 1); i++) {
		*hierarchy = i < mounts->list.count ? mounts->list.items[i].hierarchy
						    : UNIFIED_HIERARCHY;

		char *path = cgroup_path_in(cgroups, *hierarchy);

		if (path && strcmp(path, "/") != 0)
			return path;
		free(path);
	}
	return NULL;
}

char *cgroup_unit(const char *cgroups)
{
	auto_free char *copy = xstrdup(cgroups);
	struct membership membership;
	const char *unit = NULL;

	for (char *rest = copy; !unit && next_membership(&rest, &membership);) {
		if (*membership.controllers && strcmp(membership.controllers, "name=systemd") != 0)
			continue;
		for (char *path = (char *)membership.path, *name; (name = strsep(&path, "/"));)
			if (ends_with(name, ".service") || ends_with(name, ".scope"))
				unit = name;
	}
	return xstrdup_or_null(unit);
}

char *cgroup_directory(const struct cgroup_mounts *mounts, int hierarchy, const char *path)
{
	vec_for_each(mount, &mounts->list) {
		const char *rest = path ? path_below(path, mount->root) : NULL;

		/* A path outside our cgroup namespace begins with "..". */
		if (mount->hierarchy == hierarchy && rest && !path_below(rest, "/.."))
			return xasprintf("%s%s", mount->directory, rest);
	}
	return NULL;
}

u64 cgroup_id(const char *directory)
{
	struct stat status;

	return !stat(directory ?: "", &status) && S_ISDIR(status.st_mode) ? status.st_ino : 0;
}

/* Returns false to keep out of the directory. */
typedef bool cgroup_visitor(void *context, const char *directory);

static void walk(const char *directory, int depth, cgroup_visitor *visit, void *context)
{
	DIR *listing = visit(context, directory) && depth < MAX_DEPTH ? opendir(directory) : NULL;

	if (!listing)
		return;
	for (const struct dirent *entry; (entry = readdir(listing));) {
		if (entry->d_type != DT_DIR || !strcmp(entry->d_name, ".") ||
		    !strcmp(entry->d_name, ".."))
			continue;

		auto_free char *below = xasprintf("%s/%s", directory, entry->d_name);

		walk(below, depth + 1, visit, context);
	}
	closedir(listing);
}

static bool add_processes(void *context, const char *directory)
{
	auto_buffer struct buffer storage = {0};
	char *text = read_text(&storage, "%s/cgroup.procs", directory);

	for (const char *line; (line = strsep(&text, "\n"));) {
		u32 pid = strtoul(line, NULL, 10); /* 0 for one outside our PID namespace */

		if (pid)
			vec_push((struct id_list *)context, pid);
	}
	return true;
}

void cgroup_processes(const char *directory, struct id_list *pids)
{
	walk(directory, 0, add_processes, pids);
}

struct name_search {
	const char *name;
	struct buffer found;
	size_t count;
};

static bool add_if_alike(void *context, const char *directory)
{
	struct name_search *search = context;

	if (!strcasestr(path_basename(directory), search->name) || search->count > MAX_CANDIDATES)
		return search->count <= MAX_CANDIDATES;
	buffer_text(&search->found, search->count++ ? ", " : "");
	buffer_text(&search->found, search->count <= MAX_CANDIDATES ? directory : "...");
	return false;
}

static void explain_missing(const struct cgroup_mounts *mounts, const char *given,
			    struct error *error)
{
	struct name_search search = {path_basename(given)};

	walk(mounts->list.items->directory, 0, add_if_alike, &search);
	if (search.count)
		error_set(error, "there is no cgroup %s; with a like name: %s", given,
			  buffer_string(&search.found));
	else
		error_set(error, "there is no cgroup %s; /proc/PID/cgroup gives a process's",
			  given);
	buffer_deinit(&search.found);
}

static char *if_cgroup(const struct cgroup_mounts *mounts, const char *directory, int *hierarchy)
{
	auto_free char *real = cgroup_id(directory) ? realpath(directory, NULL) : NULL;
	const struct cgroup_mount *innermost = NULL;

	vec_for_each(mount, &mounts->list)
		if (real && path_below(real, mount->directory) &&
		    (!innermost || strlen(mount->directory) > strlen(innermost->directory)))
			innermost = mount;
	if (!innermost)
		return NULL;
	*hierarchy = innermost->hierarchy;
	return xstrdup(real);
}

char *cgroup_find(const struct cgroup_mounts *mounts, const char *given, int *hierarchy,
		  struct error *error)
{
	/* A whole line of /proc/PID/cgroup will do. */
	const char *pasted = starts_with(given, "0::") ? given + strlen("0::") : given;
	auto_free char *path = xasprintf("%s%s", *pasted == '/' ? "" : "/", pasted);
	char *found = if_cgroup(mounts, given, hierarchy);

	vec_for_each(mount, &mounts->list) {
		auto_free char *directory = cgroup_directory(mounts, mount->hierarchy, path);

		found = found ?: if_cgroup(mounts, directory, hierarchy);
	}
	if (!mounts->list.count)
		error_set(error, "no cgroups are mounted here; mount the host's /sys/fs/cgroup");
	else if (!found)
		explain_missing(mounts, given, error);
	return found;
}
