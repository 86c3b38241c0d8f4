/*
 * A snapshot is a stopped process: its threads' registers, its mappings, and the pages that were in
 * memory. Any other page cannot be read, just as BPF could not have read it.
 *
 * Its file is an ELF core. It refers to the mapped files by path, and holds no page that is still
 * as they have it.
 */
#pragma once

#include <sys/user.h>

#include "base/buffer.h"
#include "base/error.h"

struct alternate_stack {
	u64 start, size;
};

struct snapshot_thread {
	u32 tid;
	struct user_regs_struct registers; /* with the thread pointer */
	struct alternate_stack alternate_stack;
};

/* A run of pages that were in memory. */
struct snapshot_region {
	u64 start, size;
	bool is_in_file; /* the mapped one, and not in `contents` */
	size_t position; /* in `contents` */
};

/* A zeroed one is empty. */
struct snapshot {
	u64 taken_at;			     /* Unix time in ns */
	u64 stack_start;		     /* the top of the first thread's stack */
	VEC(struct snapshot_thread) threads; /* first, the one that was being followed */
	VEC(char *) maps;		     /* the lines of /proc/PID/maps */
	VEC(struct snapshot_region) regions; /* sorted */
	struct buffer contents;
	struct buffer auxiliary_vector; /* for debuggers */
};

/* One of `maps`. The path points into the line. */
struct maps_line {
	u64 start, end, offset, inode;
	bool is_readable;
	const char *path;
};

struct maps_line split_maps_line(const char *line);
/* Appends the lines of `text`, which it cuts up. */
void snapshot_add_maps(struct snapshot *snapshot, char *text);

bool snapshot_save(const struct snapshot *snapshot, const char *path, struct error *error);
bool snapshot_load(struct snapshot *snapshot, const char *path, struct error *error);
void snapshot_deinit(struct snapshot *snapshot);

/* Fails unless all of it was in memory. */
bool snapshot_read(const struct snapshot *snapshot, void *to, size_t size, u64 address);
