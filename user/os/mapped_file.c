#include "os/mapped_file.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/auxv.h>
#include <sys/mman.h>

#include "base/io.h"
#include "base/text.h"

#define DELETED " (deleted)"
#define VDSO "[vdso]"

static u64 nanoseconds(struct timespec time)
{
	return time.tv_sec * NS_PER_SECOND + time.tv_nsec;
}

static struct file_identity identify(const struct stat *status)
{
	return (struct file_identity){status->st_dev, status->st_ino, status->st_size,
				      nanoseconds(status->st_mtim)};
}

/*
 * Overlayfs and btrfs report another device to stat than to the mapping, and overlayfs may add
 * high bits to the inode, so only its low bits can be compared.
 */
static int open_if_same(const char *path, const struct code_mapping *mapping, struct stat *status)
{
	auto_close int handle = open(path, O_PATH | O_CLOEXEC);

	if (handle < 0 || fstat(handle, status) || !S_ISREG(status->st_mode) ||
	    (u32)status->st_ino != (u32)mapping->inode)
		return -1;
	return take_fd(&handle);
}

static int open_mapped(u32 tid, const struct code_mapping *mapping, u64 mapped_by,
		       struct stat *status)
{
	auto_free char *direct = xasprintf("/proc/%u/map_files/%" PRIx64 "-%" PRIx64, tid,
					   mapping->start, mapping->end);
	int handle = open_if_same(direct, mapping, status);

	if (handle >= 0)
		return handle;

	/* The mapping has been split or removed since, or the process is gone. */
	auto_free char *program = xasprintf("/proc/%u/exe", tid);
	auto_free char *in_root = xasprintf("/proc/%u/root%s", tid, mapping->path);
	const char *paths[] = {in_root, program, mapping->path};

	for (size_t i = 0; i < ARRAY_SIZE(paths); i++) {
		auto_close int candidate = open_if_same(paths[i], mapping, status);

		/* Inode numbers are reused at once: a file written since is another file. */
		if (candidate >= 0 &&
		    (nanoseconds(status->st_ctim) <= mapped_by || paths[i] == program))
			return take_fd(&candidate);
	}
	return -1;
}

/* Every 64-bit process has the same vDSO as we do. */
static int copy_own_vdso(const struct code_mapping *mapping, struct stat *status)
{
	const Elf64_Ehdr *image = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);

	if (!image || mapping->start <= UINT32_MAX)
		return -1;

	auto_close int copy = memfd_create("vdso", MFD_CLOEXEC);

	if (copy < 0 ||
	    !write_all(copy, image, image->e_shoff + (size_t)image->e_shnum * image->e_shentsize) ||
	    fstat(copy, status))
		return -1;
	return take_fd(&copy);
}

static struct mapped_file **find_entry(struct file_registry *registry, const void *key, size_t size)
{
	u32 id = interner_add(&registry->keys, key, size);

	if (id == registry->files.count)
		vec_push(&registry->files, NULL);
	return &registry->files.items[id];
}

static struct mapped_file *create_file(int handle, const struct stat *status, const char *path)
{
	struct mapped_file *file = NEW(struct mapped_file);

	*file = (struct mapped_file){handle, identify(status), false, xstrdup(path)};
	if (ends_with(path, DELETED))
		file->path[strlen(path) - strlen(DELETED)] = '\0';
	return file;
}

static const struct mapped_file *find_vdso(struct file_registry *registry,
					   const struct code_mapping *mapping)
{
	bool is_64_bit = mapping->start > UINT32_MAX;
	struct mapped_file **entry = find_entry(registry, &is_64_bit, sizeof(is_64_bit));
	struct stat status = {0};

	if (!*entry) {
		*entry = create_file(copy_own_vdso(mapping, &status), &status, VDSO);
		(*entry)->is_vdso = true;
	}
	return *entry;
}

const struct mapped_file *file_registry_find(struct file_registry *registry, u32 tid,
					     const struct code_mapping *mapping, u64 mapped_by)
{
	if (!strcmp(mapping->path, VDSO))
		return find_vdso(registry, mapping);
	if (!mapping->inode)
		return NULL;

	struct stat status = {0};
	auto_close int handle = open_mapped(tid, mapping, mapped_by, &status);
	struct file_identity identity = identify(&status);
	struct mapped_file **entry =
		handle >= 0 ? find_entry(registry, &identity, sizeof(identity))
			    : find_entry(registry, mapping->path, strlen(mapping->path) + 1);

	if (!*entry)
		*entry = create_file(take_fd(&handle), &status, mapping->path);
	return *entry;
}

void file_registry_deinit(struct file_registry *registry)
{
	vec_for_each(file, &registry->files) {
		cleanup_fd(&(*file)->handle);
		free((*file)->path);
		free(*file);
	}
	vec_deinit(&registry->files);
	interner_deinit(&registry->keys);
}

bool mapped_file_is_intact(const struct mapped_file *file)
{
	struct stat status;

	return file->handle >= 0 && !fstat(file->handle, &status) &&
	       (u64)status.st_size == file->identity.size &&
	       nanoseconds(status.st_mtim) == file->identity.modified;
}

/* O_NONBLOCK, or a lease that the file's owner holds would stall us. */
static int reopen(int handle)
{
	auto_free char *path = xasprintf("/proc/self/fd/%d", handle);

	return open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}

int mapped_file_open(const struct mapped_file *file)
{
	return mapped_file_is_intact(file) ? reopen(file->handle) : -1;
}

int open_regular_file(const char *path)
{
	auto_close int handle = open(path, O_PATH | O_CLOEXEC);
	struct stat status;

	if (handle < 0 || fstat(handle, &status))
		return -1;
	if (!S_ISREG(status.st_mode)) {
		errno = EINVAL;
		return -1;
	}
	return reopen(handle);
}
