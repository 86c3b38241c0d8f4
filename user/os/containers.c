#include "os/containers.h"

#include <glob.h>
#include <limits.h>
#include <sys/stat.h>
#include <xxhash.h>

#include "base/text.h"

#define MAX_STATE_FILES 16384 /* for each source */

void containers_init(struct containers *containers)
{
	auto_buffer struct buffer mountinfo = {0}, cgroups = {0};

	*containers = (struct containers){0};
	cgroup_mounts_parse(&containers->mounts,
			    read_text(&mountinfo, "/proc/self/mountinfo") ?: "",
			    read_text(&cgroups, "/proc/self/cgroup") ?: "");
}

static void container_destroy(struct container *container)
{
	container_state_deinit(&container->state);
	free(container->cgroups);
	free(container->path);
	free(container);
}

void containers_deinit(struct containers *containers)
{
	map_destroy(&containers->by_file, container_destroy);
	vec_deinit(&containers->running);
	cgroup_mounts_deinit(&containers->mounts);
}

/* As in ID, docker-ID.scope and SLICE:cri-containerd:ID. */
static bool is_named_after(const char *name, size_t size, const char *id)
{
	auto_free char *whole = xstrndup(name, size);

	if (ends_with(whole, ".scope"))
		whole[size - strlen(".scope")] = '\0';

	size_t before = strlen(whole) - strlen(id);

	return ends_with(whole, id) && (!before || strchr("-:", whole[before - 1]));
}

/* The first process may be further down, as it is when that is systemd. */
static char *cut_after_id(char *path, const char *id)
{
	char *end = NULL;

	for (char *slash = path; *slash; slash = strchrnul(slash + 1, '/'))
		if (is_named_after(slash + 1, strcspn(slash + 1, "/"), id))
			end = strchrnul(slash + 1, '/');
	if (end)
		*end = '\0';
	return end ? path : NULL;
}

/* runc allows any path, named after the ID or not. The caller frees it. */
static char *path_from_runc(const char *inner, const struct container_state *state)
{
	for (size_t size = strlen(inner); size > 1;
	     size = (char *)memrchr(inner, '/', size) - inner) {
		char *path = xstrndup(inner, size);

		vec_for_each(directory, &state->cgroup_directories)
			if (ends_with(*directory, path))
				return path;
		free(path);
	}
	return NULL;
}

/* A container without a cgroup of its own shares one with processes that are not its own. */
char *container_path(const struct container *container, int hierarchy)
{
	auto_free char *path = cgroup_path_in(container->cgroups, hierarchy);

	if (!path)
		return NULL;
	return path_from_runc(path, &container->state)
		       ?: xstrdup_or_null(cut_after_id(path, container->state.id));
}

/* Without this check, any user could give a name to other people's processes. */
static bool may_describe(const struct containers *containers, const struct container *container,
			 uid_t writer)
{
	auto_free char *directory =
		cgroup_directory(&containers->mounts, container->hierarchy, container->path);
	struct stat status;

	return !writer || (directory && !stat(directory, &status) && status.st_uid == writer);
}

/* A state file can outlive its container, and the PID in it be given to another process. */
static bool find_cgroup(const struct containers *containers, struct container *container,
			uid_t writer)
{
	const struct container_state *state = &container->state;
	auto_buffer struct buffer storage = {0};
	const char *cgroups = state->id ? read_text(&storage, "/proc/%u/cgroup", state->pid) : NULL;
	struct process_status status;

	if (!cgroups || !procfs_status(state->pid, &status) || status.has_exited ||
	    (state->start_ticks && state->start_ticks != status.start_ticks))
		return false;
	container->cgroups = xstrdup(cgroups);
	for (size_t i = 0; !container->path && i < containers->mounts.list.count; i++) {
		container->hierarchy = containers->mounts.list.items[i].hierarchy;
		container->path = container_path(container, container->hierarchy);
	}
	return container->path && may_describe(containers, container, writer);
}

static struct container *read_container(const struct containers *containers,
					const struct state_source *source, const char *path,
					uid_t writer)
{
	struct container *container = NEW(struct container);
	struct container_state *state = &container->state;

	source->read(path, state);
	if (!find_cgroup(containers, container, writer))
		state->pid = 0; /* it is kept all the same, so that the file is not read again */
	else if (!state->name)
		state->name = xstrndup(state->id, is_hex_id(state->id) ? SHORT_ID_SIZE : INT_MAX);
	return container;
}

static void take_file(struct containers *containers, struct map *known,
		      const struct state_source *source, const char *path)
{
	struct stat status;

	if (lstat(path, &status) || !S_ISREG(status.st_mode))
		return;

	const u64 version[] = {status.st_ino, status.st_size, status.st_mtim.tv_sec,
			       status.st_mtim.tv_nsec};
	u64 key = XXH3_64bits_withSeed(path, strlen(path), XXH3_64bits(version, sizeof(version)));
	struct container *container =
		map_get_pointer(known, key)
			?: read_container(containers, source, path, status.st_uid);

	map_remove(known, key);
	map_put_pointer(&containers->by_file, key, container);
	if (!procfs_exists(container->state.pid))
		container->state.pid = 0;
	if (container->state.pid &&
	    !vec_find(other, &containers->running, (*other)->state.pid == container->state.pid))
		vec_push(&containers->running, container);
}

static void scan_below(struct containers *containers, struct map *known, const char *root)
{
	for (const struct state_source *source = state_sources; source->pattern; source++) {
		auto_free char *pattern = xasprintf("%s%s", root, source->pattern);
		glob_t found = {0};

		glob(pattern, 0, NULL, &found);
		for (size_t i = 0; i < min_u64(found.gl_pathc, MAX_STATE_FILES); i++)
			take_file(containers, known, source, found.gl_pathv[i]);
		globfree(&found);
	}
}

static int compare_names(const void *left, const void *right)
{
	return strcmp((*(struct container *const *)left)->state.name,
		      (*(struct container *const *)right)->state.name);
}

void containers_scan(struct containers *containers)
{
	struct map known = containers->by_file;

	containers->by_file = (struct map){0};
	containers->running.count = 0;
	/* As when we run in a container that shares the host's PIDs. */
	if (are_different_files("/", HOST_ROOT))
		scan_below(containers, &known, HOST_ROOT);
	scan_below(containers, &known, "");
	map_destroy(&known, container_destroy);
	vec_sort(&containers->running, compare_names);
}

const struct container *containers_find(const struct containers *containers, const char *cgroups)
{
	const struct container *innermost = NULL;

	vec_for_each(container, &containers->running) {
		auto_free char *path = cgroup_path_in(cgroups, (*container)->hierarchy);

		if (path && path_below(path, (*container)->path) &&
		    (!innermost || strlen((*container)->path) > strlen(innermost->path)))
			innermost = *container;
	}
	return innermost;
}
