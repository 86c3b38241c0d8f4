#include "os/output_file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "base/io.h"
#include "base/map.h"

#define MAX_LINKS 40
#define OWN_DESCRIPTORS "/proc/self/fd"

static bool is_trusted(uid_t owner)
{
	struct sudo_user sudo_user;

	return !owner || owner == geteuid() ||
	       (find_sudo_user(&sudo_user) && owner == sudo_user.uid);
}

/* Whether a third user may have put it there to receive what we write, as anyone can in /tmp. */
static bool may_be_planted(int directory, uid_t owner)
{
	struct stat status;

	return !is_trusted(owner) &&
	       (fstat(directory, &status) ||
		(status.st_mode & (S_IWGRP | S_IWOTH) && owner != status.st_uid));
}

/* Some file systems have no owners. The file is still worth writing there. */
static void give_to_sudo_user(int fd, bool keeps_group)
{
	struct sudo_user sudo_user;

	if (find_sudo_user(&sudo_user) &&
	    fchown(fd, sudo_user.uid, keeps_group ? (gid_t)-1 : sudo_user.gid))
		errno = 0;
}

static bool fail(const struct output_file *file, struct error *error)
{
	return error_errno(error, "cannot write %s", file->path);
}

static bool refuse(const struct output_file *file, const char *what, uid_t owner,
		   struct error *error)
{
	return error_set(
		error,
		"will not write %s: '%s' is a %s that belongs to user %u; choose another path",
		file->path, file->name, what, owner);
}

static void enter(struct output_file *file, int directory)
{
	cleanup_fd(&file->directory);
	file->directory = directory;
}

static bool is_in_proc(int directory)
{
	struct statfs filesystem;

	return !fstatfs(directory, &filesystem) && filesystem.f_type == PROC_SUPER_MAGIC;
}

/*
 * Sets `directory` and `name`. It follows links itself, a component at a time, so that it sees who
 * owns each. Links in /proc, such as the one behind /dev/stdout, are left to the kernel.
 */
static bool resolve(struct output_file *file, struct error *error)
{
	auto_free char *rest = xstrdup(file->path);
	int links = 0;

	for (const char *at = rest;;) {
		if (at == rest && (*at == '/' || file->directory < 0))
			enter(file, open(*at == '/' ? "/" : ".", O_PATH | O_CLOEXEC));
		at += strspn(at, "/");
		free(file->name);
		file->name = xstrndup(at, strcspn(at, "/"));
		at += strlen(file->name);

		int no_follow = is_in_proc(file->directory) ? 0 : O_NOFOLLOW;
		auto_close int entry = openat(file->directory, *file->name ? file->name : ".",
					      O_PATH | O_CLOEXEC | no_follow);
		char target[PATH_MAX] = {0};
		struct stat status;

		if (entry < 0 || fstat(entry, &status))
			return (errno == ENOENT && !*at) || fail(file, error);
		if (!S_ISLNK(status.st_mode)) {
			if (!*at)
				return true;
			enter(file, take_fd(&entry));
			continue;
		}
		if (!is_trusted(status.st_uid))
			return refuse(file, "link", status.st_uid, error);
		errno = ELOOP;
		if (++links > MAX_LINKS || readlinkat(entry, "", target, sizeof(target) - 1) < 0)
			return fail(file, error);

		char *expanded = xasprintf("%s%s", target, at);

		free(rest);
		at = rest = expanded;
	}
}

static int create_temporary(struct output_file *file)
{
	static unsigned serial;
	auto_free char *name = xasprintf(".profbpf-%08x%u.tmp", (u32)hash_seed, serial++);
	int fd = access(OWN_DESCRIPTORS, X_OK)
			 ? -1
			 : openat(file->directory, ".", O_WRONLY | O_TMPFILE | O_CLOEXEC,
				  PRIVATE_FILE_MODE);

	file->is_unlinked = fd >= 0;
	if (fd < 0)
		fd = openat(file->directory, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
			    PRIVATE_FILE_MODE);
	file->temporary = fd >= 0 ? xstrdup(name) : NULL;
	return fd;
}

/* After one failure nothing more is written, so a file never has a hole in its middle. */
static ssize_t write_through(void *cookie, const char *data, size_t size)
{
	struct output_file *file = cookie;

	if (!file->write_error && !write_all(file->fd, data, size))
		file->write_error = errno;
	return file->write_error ? 0 : (ssize_t)size;
}

static bool open_descriptor(struct output_file *file, struct error *error)
{
	bool in_proc = is_in_proc(file->directory);
	struct stat status;

	if (!*file->name) {
		errno = EISDIR;
		return fail(file, error);
	}
	if (!in_proc && (fstatat(file->directory, file->name, &status, AT_SYMLINK_NOFOLLOW) ||
			 S_ISREG(status.st_mode)))
		file->fd = create_temporary(file);
	else if (!in_proc && S_ISFIFO(status.st_mode) && !is_trusted(status.st_uid))
		return refuse(file, "pipe", status.st_uid, error);
	else
		file->fd = openat(file->directory, file->name,
				  O_WRONLY | O_APPEND | O_CLOEXEC | O_NOCTTY |
					  (in_proc ? 0 : O_NOFOLLOW));
	return file->fd >= 0 || fail(file, error);
}

struct output_file *output_file_adopt(int fd, const char *path)
{
	struct output_file *file = NEW(struct output_file);

	*file = (struct output_file){.path = xstrdup(path), .fd = fd, .directory = -1};
	file->stream =
		must_exist(fopencookie(file, "w", (cookie_io_functions_t){.write = write_through}));
	return file;
}

struct output_file *output_file_create(const char *path, struct error *error)
{
	if (!strcmp(path, "-"))
		return output_file_adopt(fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0),
					 "standard output");

	struct output_file *file = output_file_adopt(-1, path);

	if (resolve(file, error) && open_descriptor(file, error))
		return file;
	output_file_destroy(file);
	return NULL;
}

int output_directory_open(const char *path, struct error *error)
{
	struct output_file *file = output_file_adopt(-1, path);
	int fd = -1;

	for (size_t size = strlen(path); size > 1 && file->path[size - 1] == '/';)
		file->path[--size] = '\0';
	if (resolve(file, error)) {
		const char *name = *file->name ? file->name : ".";
		bool is_new = !mkdirat(file->directory, name, PRIVATE_DIRECTORY_MODE);

		if (is_new || errno == EEXIST)
			fd = openat(file->directory, name, O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
		if (fd < 0)
			fail(file, error);
		else if (is_new)
			give_to_sudo_user(fd, false);
	}
	output_file_destroy(file);
	return fd;
}

int output_directory_add(int directory, const char *name)
{
	const mode_t listing = S_IRGRP | S_IXGRP;
	int fd =
		openat(directory, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, PRIVATE_FILE_MODE);
	struct stat status;

	if (fd < 0)
		return -1;

	/* A third user does not get to choose the readers. */
	bool is_shared = !fstat(directory, &status) && is_trusted(status.st_uid) &&
			 (status.st_mode & listing) == listing && !fchown(fd, -1, status.st_gid) &&
			 !fchmod(fd, PRIVATE_FILE_MODE | S_IRGRP);

	give_to_sudo_user(fd, is_shared);
	return fd;
}

static int open_entry(const struct output_file *file)
{
	return openat(file->directory, file->name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
}

int output_socket_find(const char *path, struct error *error)
{
	struct output_file *file = output_file_adopt(-1, path);
	bool is_resolved = resolve(file, error);
	auto_close int fd = is_resolved ? open_entry(file) : -1;
	struct stat status;
	int found = -1;

	if (is_resolved && (fd < 0 || fstat(fd, &status)))
		error_set(error, "cannot stream to unix:%s: %s; its reader must be listening first",
			  path, describe_errno(errno));
	else if (is_resolved && may_be_planted(file->directory, status.st_uid))
		refuse(file, "socket", status.st_uid, error);
	else
		found = take_fd(&fd);
	output_file_destroy(file);
	return found;
}

/* False if no file is being replaced, or if its owner has no claim to what we have written. */
static bool inherit_permissions(const struct output_file *file)
{
	auto_close int replaced = open_entry(file);
	SCOPED(permissions) old = {0};

	if (replaced < 0 || !permissions_init_from(&old, replaced) || !S_ISREG(old.mode) ||
	    may_be_planted(file->directory, old.owner) ||
	    !(is_trusted(old.owner) || audience_includes(&file->inputs, old.owner)))
		return false;
	permissions_narrow(&old, &file->inputs);
	permissions_apply(&old, file->fd);
	return true;
}

bool output_file_publish(struct output_file *file, struct error *error)
{
	if (!file->temporary)
		return true;

	auto_free char *own = xasprintf(OWN_DESCRIPTORS "/%d", file->fd);

	if (file->is_unlinked &&
	    linkat(AT_FDCWD, own, file->directory, file->temporary, AT_SYMLINK_FOLLOW))
		return fail(file, error);
	file->is_unlinked = false;
	if (!inherit_permissions(file))
		give_to_sudo_user(file->fd, false);
	if (renameat(file->directory, file->temporary, file->directory, file->name))
		return fail(file, error);
	free(file->temporary);
	file->temporary = NULL;
	return true;
}

bool output_file_flush(struct output_file *file, struct error *error)
{
	fflush(file->stream);
	errno = file->write_error;
	return !errno || fail(file, error);
}

bool output_file_finish(struct output_file *file, struct error *error)
{
	return output_file_flush(file, error) && output_file_publish(file, error);
}

void output_file_destroy(struct output_file *file)
{
	if (!file)
		return;
	cleanup_stream(&file->stream);
	cleanup_fd(&file->fd);
	if (file->temporary && !file->is_unlinked)
		unlinkat(file->directory, file->temporary, 0);
	cleanup_fd(&file->directory);
	free(file->temporary);
	free(file->name);
	free(file->path);
	free(file);
}
