#include "os/container_state.h"

#include <pwd.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/json_tree.h"
#include "base/text.h"
#include "os/foreign_path.h"

#define MAX_FILE_SIZE (4 * MIB)
#define MAX_NAME_SIZE 256

static const char *read_file(struct buffer *storage, const char *path)
{
	auto_close int fd = open_regular_file(OUR_ROOT, path);

	return fd >= 0 && read_to_end(fd, storage, MAX_FILE_SIZE) ? buffer_string(storage) : NULL;
}

static yajl_val read_json(const char *directory, const char *rest)
{
	auto_free char *path = xasprintf("%s%s", directory, rest);
	auto_buffer struct buffer storage = {0};

	return json_parse(read_file(&storage, path));
}

static void set_if_unknown(char **field, const char *value)
{
	if (!*field && value && *value)
		*field = xstrndup(value, MAX_NAME_SIZE);
}

/* The caller frees it. */
static char *directory_above(const char *path, int levels)
{
	char *directory = xstrdup(path);

	for (char *slash; levels-- && (slash = strrchr(directory, '/'));)
		*slash = '\0';
	return directory;
}

/* containerd has its own keys. CRI-O and Docker pass on the kubelet's. */
static void take_annotation(struct container_state *state, const char *key, const char *value)
{
	if (is_listed("io.kubernetes.cri.container-name,io.kubernetes.container.name,nerdctl/name",
		      key))
		set_if_unknown(&state->name, value);
	else if (is_listed("io.kubernetes.cri.sandbox-name,io.kubernetes.pod.name", key))
		set_if_unknown(&state->pod, value);
	else if (is_listed("io.kubernetes.cri.sandbox-namespace,io.kubernetes.pod.namespace", key))
		set_if_unknown(&state->namespace, value);
	else if (!strcmp(key, "io.kubernetes.cri.container-type") && !strcmp(value, "sandbox"))
		set_if_unknown(&state->name, "POD"); /* as the other runtimes call it */
}

static void take_annotations(struct container_state *state, yajl_val object)
{
	for (size_t i = 0; YAJL_IS_OBJECT(object) && i < object->u.object.len; i++)
		if (YAJL_IS_STRING(object->u.object.values[i]))
			take_annotation(state, object->u.object.keys[i],
					object->u.object.values[i]->u.string);
}

static void take_docker_names(struct container_state *state, const char *root, const char *home)
{
	auto_free char *directory = xasprintf("%s%s", root, home);
	auto_json yajl_val config = read_json(directory, "/config.v2.json");
	const char *name = json_member_text(config, "Name");

	take_annotations(state, json_member(json_member(config, "Config"), "Labels"));
	set_if_unknown(&state->name, name ? name + (*name == '/') : NULL);
}

/* An OCI bundle's directory, which holds the file with the PID. Returns its configuration. */
static yajl_val read_bundle(const char *pid_path, int levels_to_id, struct container_state *state)
{
	auto_free char *bundle = directory_above(pid_path, 1);
	auto_free char *home = directory_above(pid_path, levels_to_id);
	auto_buffer struct buffer storage = {0};
	yajl_val config = read_json(bundle, "/config.json");

	set_if_unknown(&state->id, path_basename(home));
	state->pid = strtoul(read_file(&storage, pid_path) ?: "", NULL, 10);
	take_annotations(state, json_member(config, "annotations"));
	return config;
}

/* What goes before a path that a runtime on the host wrote. */
static const char *host_root(const char *state_path)
{
	return starts_with(state_path, HOST_ROOT "/") ? HOST_ROOT : "";
}

static void read_containerd(const char *path, struct container_state *state)
{
	auto_json yajl_val config = read_bundle(path, 1, state);
	yajl_val mounts = json_member(config, "mounts");
	auto_free char *home = NULL;

	if (!strstr(path, "/moby/"))
		return;
	/* Docker's data may be anywhere, but it mounts the host name's file from there. */
	for (size_t i = 0; !home && json_item(mounts, i); i++) {
		const char *source = json_member_text(json_item(mounts, i), "source");

		if (source && ends_with(source, "/hostname") && strstr(source, state->id ?: "/"))
			home = directory_above(source, 1);
	}
	home = home ?: xasprintf("/var/lib/docker/containers/%s", state->id);
	take_docker_names(state, host_root(path), home);
}

static void take_stored_name(struct container_state *state, const char *home, const char *file)
{
	auto_json yajl_val list = read_json(home, file);

	for (size_t i = 0; json_item(list, i); i++) {
		yajl_val name = json_item(json_member(json_item(list, i), "names"), 0);

		if (!strcmp(json_member_text(json_item(list, i), "id") ?: "", state->id))
			set_if_unknown(&state->name, YAJL_GET_STRING(name));
	}
}

/* Podman and CRI-O share a library, which keeps DRIVER-containers/ID/userdata. */
static void read_storage(const char *path, struct container_state *state)
{
	auto_json yajl_val config = read_bundle(path, 2, state);
	auto_free char *containers = directory_above(path, 3);
	struct stat status;
	const struct passwd *owner =
		!stat(path, &status) && status.st_uid ? getpwuid(status.st_uid) : NULL;
	/* Where the owner of the state file keeps containers by default. */
	auto_free char *home = xasprintf(
		"%s%s%s/containers/storage/%s", host_root(path), owner ? owner->pw_dir : "",
		owner ? "/.local/share" : "/var/lib", path_basename(containers));

	if (state->id && !state->name)
		take_stored_name(state, home, "/containers.json");
	if (state->id && !state->name)
		take_stored_name(state, home, "/volatile-containers.json");
}

static void read_runc(const char *path, struct container_state *state)
{
	auto_json yajl_val root = read_json(path, "");
	yajl_val labels = json_member(json_member(root, "config"), "labels"), item;

	set_if_unknown(&state->id, json_member_text(root, "id"));
	state->pid = min_u64(json_member_number(root, "init_process_pid"), UINT32_MAX);
	state->start_ticks = json_member_number(root, "init_process_start");
	for (size_t i = 0; (item = json_item(labels, i)); i++) {
		auto_free char *key = xstrdup(YAJL_GET_STRING(item) ?: "");
		char *value = key;

		if (strsep(&value, "=") && value)
			take_annotation(state, key, value);
	}
	for (size_t i = 0; (item = json_item(json_member(root, "cgroup_paths"), i)); i++)
		if (YAJL_IS_STRING(item))
			vec_push(&state->cgroup_directories, xstrdup(item->u.string));
}

#define TASKS "/io.containerd.runtime.v2.task/*/*/init.pid"
#define USERDATA "/*-containers/*/userdata/pidfile"

const struct state_source state_sources[] = {
	{"/run/containerd" TASKS, read_containerd},
	{"/run/docker/containerd/daemon" TASKS, read_containerd},
	{"/run/k3s/containerd" TASKS, read_containerd},
	{"/run/k0s/containerd" TASKS, read_containerd},
	{"/var/snap/microk8s/common/run/containerd" TASKS, read_containerd},
	{"/run/containers/storage" USERDATA, read_storage},
	{"/run/user/*/containers" USERDATA, read_storage},
	{"/run/runc/*/state.json", read_runc},
	{"/run/containerd/runc/*/*/state.json", read_runc},
	{"/run/user/*/runc/*/state.json", read_runc},
	{0},
};

void container_state_deinit(struct container_state *state)
{
	free(state->id);
	free(state->name);
	free(state->pod);
	free(state->namespace);
	vec_free_all(&state->cgroup_directories);
}
