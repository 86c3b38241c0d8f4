/*
 * The files that targets have mapped, held open so that they can be read after the target has
 * gone, or the file has been deleted or replaced. A file is its inode and its last change, never
 * its path. One thread uses the registry; a file is constant, and any thread may read it.
 */
#pragma once

#include <sys/stat.h>

#include "base/interner.h"
#include "os/procfs.h"

struct file_identity {
	u64 device, inode, size, modified;
};

struct mapped_file {
	int handle; /* O_PATH; -1 if the file could not be reached */
	struct file_identity identity;
	bool is_vdso;
	char *path; /* as the first process that mapped it saw it */
};

/* A zeroed one is empty. */
struct file_registry {
	struct interner keys;
	VEC(struct mapped_file *) files; /* by key ID */
};

/*
 * The file behind a mapping that thread `tid` made at or before the Unix time `mapped_by`, or
 * NULL for anonymous memory.
 */
const struct mapped_file *file_registry_find(struct file_registry *registry, u32 tid,
					     const struct code_mapping *mapping, u64 mapped_by);
void file_registry_deinit(struct file_registry *registry);

/* Whether the file still holds what was mapped: it can be overwritten in place. */
bool mapped_file_is_intact(const struct mapped_file *file);
/* A descriptor for reading, or -1. */
int mapped_file_open(const struct mapped_file *file);
/* Opens a path that someone else chose. Refuses devices and pipes, where opening has effects. */
int open_regular_file(const char *path);
