/*
 * The files that targets have mapped, held open so that they can be read after the target has
 * gone, or the file has been deleted or replaced. A file is its inode and its last change, never
 * its path. Any thread may use the registry, and read a file.
 */
#pragma once

#include <pthread.h>
#include <sys/stat.h>

#include "base/map.h"
#include "os/procfs.h"

struct file_identity {
	u64 device, inode, size, modified;
};

struct mapped_file {
	int handle; /* O_PATH; -1 if the file could not be reached */
	int root;   /* O_PATH, of the first process that mapped it; -1 if that is our own */
	struct file_identity identity;
	bool is_vdso;
	bool is_trampolines; /* an arena of them: see process/unwinder.h */
	bool is_crowded_out; /* it could be reached, but there was no descriptor to spare */
	bool is_trusted;     /* only the host's root can have written it */
	char *path;	     /* as that process saw it */

	/* The registry's own. */
	u64 key;
	u64 last_found;
};

/* A zeroed one is empty. */
struct file_registry {
	pthread_mutex_t lock;
	struct map files;     /* by key: a hash of the identity, or of the path if it has none */
	size_t held;	      /* those of them that have a handle */
	struct map seen_as;   /* by a hash of a mapping's device, inode and path: its file's key */
	struct map our_disks; /* pairs of devices for a file of ours: mmap's and stat's */
};

/* The file of a mapping that `tid` made by the Unix time `mapped_by`. NULL if it is anonymous. */
const struct mapped_file *file_registry_find(struct file_registry *registry, u32 tid,
					     const struct code_mapping *mapping, u64 mapped_by);
/* A file with these contents. NULL if it cannot be made. */
const struct mapped_file *file_registry_add_trampolines(struct file_registry *registry,
							struct bytes image);
/* Frees the file and returns true, unless it has been found since that monotonic time. */
bool file_registry_release(struct file_registry *registry, const struct mapped_file *file,
			   u64 unless_found_since);
void file_registry_deinit(struct file_registry *registry);

/* An O_PATH handle for a mapping's file, which the registry need not hold; or -1. */
int open_mapped_handle(u32 tid, const struct code_mapping *mapping);

/* Whether the file still holds what was mapped: it can be overwritten in place. */
bool mapped_file_is_intact(const struct mapped_file *file);
/* A descriptor for reading, or -1. */
int mapped_file_open(const struct mapped_file *file);
