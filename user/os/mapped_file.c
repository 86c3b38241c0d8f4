#include "os/mapped_file.h"

#include <elf.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/vfs.h>
#include <xxhash.h>

#include "base/io.h"
#include "base/text.h"
#include "os/clock.h"
#include "os/foreign_path.h"
#include "os/thread.h"

#define DELETED " (deleted)"
#define VDSO "[vdso]"
#define AMBIGUOUS 1 /* in place of a key, which is even */
#define MAX_REMEMBERED_MAPPINGS 16384
#define DESCRIPTORS_PER_FILE 3 /* its handle, its root, and one to read it */
#define SPARE_DESCRIPTORS 16

/* The search for one mapping's file. */
struct search {
	struct file_registry *registry;
	const struct code_mapping *mapping;
	u32 tid;
	u64 mapped_by;
	struct stat status; /* of the last candidate */
};

static struct file_identity identify(const struct stat *status)
{
	return (struct file_identity){status->st_dev, status->st_ino, status->st_size,
				      timespec_ns(status->st_mtim)};
}

static u64 key_of(const void *data, size_t size, u64 salt)
{
	return XXH3_64bits_withSeed(data, size, hash_seed ^ salt) << 1 ?: 2;
}

static u64 mapping_key(const struct code_mapping *mapping)
{
	return key_of(mapping->path, strlen(mapping->path),
		      key_of(&mapping->inode, sizeof(mapping->inode), mapping->device));
}

/*
 * Each container sees the files of its image on a device of its own. Their time of change tells
 * them apart all the same, as only root could forge that for a file of root's.
 */
static u64 file_key(int handle, const struct stat *status)
{
	struct file_identity identity = identify(status);
	struct statfs system;

	if (!status->st_uid && !fstatfs(handle, &system) && system.f_type == OVERLAYFS_SUPER_MAGIC)
		identity.device = timespec_ns(status->st_ctim);
	return key_of(&identity, sizeof(identity), 0);
}

/* Takes over the handle. Overlayfs may add high bits to the inode that stat reports. */
static int if_same_inode(struct search *search, int handle)
{
	auto_close int candidate = handle;

	if (candidate < 0 || fstat(candidate, &search->status) ||
	    !S_ISREG(search->status.st_mode) ||
	    (u32)search->status.st_ino != (u32)search->mapping->inode)
		return -1;
	return take_fd(&candidate);
}

static int open_by_path(struct search *search, int root)
{
	auto_close int handle = if_same_inode(search, open_handle_in(root, search->mapping->path));

	/* Inode numbers are reused at once: a file written since is another file. */
	if (handle < 0 || timespec_ns(search->status.st_ctim) > search->mapped_by)
		return -1;
	return take_fd(&handle);
}

static int open_in_proc(const struct search *search, const char *name)
{
	auto_free char *path = xasprintf("/proc/%u/%s", search->tid, name);

	return open_handle_in(OUR_ROOT, path);
}

static int open_through_process(struct search *search)
{
	auto_free char *name = xasprintf("map_files/%" PRIx64 "-%" PRIx64, search->mapping->start,
					 search->mapping->end);
	int handle = if_same_inode(search, open_in_proc(search, name));

	if (handle >= 0)
		return handle;

	/* The mapping has been split or removed since, or we lack the capability. */
	auto_close int root = open_in_proc(search, "root");

	handle = root >= 0 ? open_by_path(search, root) : -1;
	return handle >= 0 ? handle : if_same_inode(search, open_in_proc(search, "exe"));
}

int open_mapped_handle(u32 tid, const struct code_mapping *mapping)
{
	return open_through_process(&(struct search){NULL, mapping, tid, UINT64_MAX});
}

/* Overlayfs and btrfs report another device to stat than to the mapping. */
static u64 disk_key(const struct search *search)
{
	return key_of(&search->mapping->device, sizeof(u64), search->status.st_dev);
}

/* The process may have been in a container, where the same path is another file. */
static int open_if_ours(struct search *search)
{
	auto_close int handle = open_by_path(search, OUR_ROOT);

	return handle >= 0 && (search->status.st_dev == search->mapping->device ||
			       map_get(&search->registry->our_disks, disk_key(search)))
		       ? take_fd(&handle)
		       : -1;
}

static bool is_our_root(int root)
{
	struct statx ours, theirs;

	return !statx(AT_FDCWD, "/", 0, STATX_INO | STATX_MNT_ID, &ours) &&
	       !statx(root, "", AT_EMPTY_PATH, STATX_INO | STATX_MNT_ID, &theirs) &&
	       ours.stx_mnt_id == theirs.stx_mnt_id && ours.stx_ino == theirs.stx_ino;
}

static void find_home(struct search *search, struct mapped_file *file)
{
	auto_close int root = open_in_proc(search, "root");
	auto_close int ours = open_handle_in(OUR_ROOT, file->path);
	struct stat status;
	bool is_ours = ours >= 0 && !fstat(ours, &status) &&
		       status.st_dev == file->identity.device &&
		       status.st_ino == file->identity.inode;
	bool has_our_root = root >= 0 && is_our_root(root);

	if (is_ours)
		map_put(&search->registry->our_disks, disk_key(search), true);
	if (!has_our_root)
		file->root = take_fd(&root);
	file->is_trusted = (is_ours || has_our_root) && !search->status.st_uid &&
			   !(search->status.st_mode & S_IWOTH);
}

static struct mapped_file *add_file(struct search *search, u64 key, int handle)
{
	struct mapped_file *file = NEW(struct mapped_file);
	const char *path = search->mapping->path;

	*file = (struct mapped_file){handle, OUR_ROOT, identify(&search->status),
				     .path = xstrdup(path), .key = key};
	if (ends_with(path, DELETED))
		file->path[strlen(path) - strlen(DELETED)] = '\0';
	map_put_pointer(&search->registry->files, key, file);
	search->registry->held += handle >= 0;
	return file;
}

static int make_file(struct bytes contents, struct stat *status)
{
	auto_close int file = memfd_create("code", MFD_CLOEXEC);

	if (file < 0 || !write_all(file, contents.data, contents.size) || fstat(file, status))
		return -1;
	return take_fd(&file);
}

/* Every 64-bit process has the same vDSO as we do. */
static int copy_own_vdso(struct stat *status)
{
	const Elf64_Ehdr *image = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
	size_t size = image ? image->e_shoff + (size_t)image->e_shnum * image->e_shentsize : 0;

	return image ? make_file(bytes_of(image, size), status) : -1;
}

static struct mapped_file *find_vdso(struct search *search)
{
	bool is_64_bit = search->mapping->start > UINT32_MAX;
	u64 key = key_of(VDSO, strlen(VDSO), is_64_bit);
	struct mapped_file *file = map_get_pointer(&search->registry->files, key);

	if (!file) {
		file = add_file(search, key, is_64_bit ? copy_own_vdso(&search->status) : -1);
		file->is_vdso = file->is_trusted = true;
	}
	return file;
}

/* A brief process is often gone before we see its mappings, but another may have had the same. */
static struct mapped_file *find_remembered(const struct search *search)
{
	struct file_registry *registry = search->registry;
	struct mapped_file *file = map_get_pointer(
		&registry->files, map_get(&registry->seen_as, mapping_key(search->mapping)));

	return file && mapped_file_is_intact(file) ? file : NULL;
}

/* Snapshots of one btrfs volume can have different files with all of that alike. */
static void remember(const struct search *search, const struct mapped_file *file)
{
	struct map *seen_as = &search->registry->seen_as;
	u64 key = mapping_key(search->mapping), before = map_get(seen_as, key);

	if (before == file->key || before == AMBIGUOUS)
		return;
	if (seen_as->count >= MAX_REMEMBERED_MAPPINGS)
		map_deinit(seen_as);
	map_put(seen_as, key, find_remembered(search) ? AMBIGUOUS : file->key);
}

/*
 * Some descriptors must stay free, or the files that we already hold could not be read. The kernel
 * gives out the lowest free number, so `handle` tells how many are in use for any purpose.
 */
static bool can_hold(const struct file_registry *registry, int handle)
{
	struct rlimit limit;

	return getrlimit(RLIMIT_NOFILE, &limit) ||
	       (registry->held < limit.rlim_cur / DESCRIPTORS_PER_FILE &&
		(rlim_t)handle + SPARE_DESCRIPTORS < limit.rlim_cur);
}

static struct mapped_file *find_file(struct search *search)
{
	const struct map *files = &search->registry->files;
	auto_close int handle = open_through_process(search);
	struct mapped_file *file = handle < 0 ? find_remembered(search) : NULL;

	if (file)
		return file;
	if (handle < 0)
		handle = open_if_ours(search);

	u64 key = handle >= 0 ? file_key(handle, &search->status) : mapping_key(search->mapping);

	file = map_get_pointer(files, key);
	if (!file) {
		bool is_crowded_out = handle >= 0 && !can_hold(search->registry, handle);

		file = add_file(search, key, is_crowded_out ? -1 : take_fd(&handle));
		file->is_crowded_out = is_crowded_out;
		if (file->handle >= 0)
			find_home(search, file);
	}
	if (file->handle >= 0)
		remember(search, file);
	return file;
}

const struct mapped_file *file_registry_find(struct file_registry *registry, u32 tid,
					     const struct code_mapping *mapping, u64 mapped_by)
{
	struct search search = {registry, mapping->original ?: mapping, tid, mapped_by};
	bool is_vdso = !strcmp(mapping->path, VDSO);

	if (!is_vdso && !mapping->inode)
		return NULL;
	hold_lock(&registry->lock);

	struct mapped_file *file = is_vdso ? find_vdso(&search) : find_file(&search);

	file->last_found = monotonic_now();
	return file;
}

const struct mapped_file *file_registry_add_trampolines(struct file_registry *registry,
							struct bytes image)
{
	struct search search = {registry, &(struct code_mapping){.path = "[trampolines]"}};
	u64 key = key_of(image.data, image.size, 0);

	hold_lock(&registry->lock);

	struct mapped_file *file = map_get_pointer(&registry->files, key);
	auto_close int handle = file ? -1 : make_file(image, &search.status);

	if (handle >= 0 && can_hold(registry, handle)) {
		file = add_file(&search, key, take_fd(&handle));
		file->is_trampolines = true;
	}
	if (file)
		file->last_found = monotonic_now();
	return file;
}

static void destroy_file(struct mapped_file *file)
{
	cleanup_fd(&file->handle);
	cleanup_fd(&file->root);
	free(file->path);
	free(file);
}

bool file_registry_release(struct file_registry *registry, const struct mapped_file *file,
			   u64 unless_found_since)
{
	pthread_mutex_lock(&registry->lock);

	bool is_released = file->last_found < unless_found_since;

	if (is_released) {
		map_remove(&registry->files, file->key);
		registry->held -= file->handle >= 0;
	}
	pthread_mutex_unlock(&registry->lock);
	if (is_released)
		destroy_file((struct mapped_file *)file);
	return is_released;
}

void file_registry_deinit(struct file_registry *registry)
{
	map_destroy(&registry->files, destroy_file);
	map_deinit(&registry->seen_as);
	map_deinit(&registry->our_disks);
}

bool mapped_file_is_intact(const struct mapped_file *file)
{
	struct stat status;

	return file->handle >= 0 && !fstat(file->handle, &status) &&
	       (u64)status.st_size == file->identity.size &&
	       timespec_ns(status.st_mtim) == file->identity.modified;
}

int mapped_file_open(const struct mapped_file *file)
{
	return mapped_file_is_intact(file) ? reopen_handle(file->handle) : -1;
}
