/* A directory of recordings. The daemon's own have their start in their names. */
#pragma once

#include "base/error.h"
#include "base/units.h"
#include "base/vec.h"

struct archived_file {
	u64 start; /* Unix time in ns; 0 if it is not one of the daemon's */
	u64 modified_at, size;
	char *name;
};

struct archive {
	const char *path;
	VEC(struct archived_file) files; /* by start */
};

bool is_directory(const char *path);

/* Lists the regular files whose names end in .pbpf. Call archive_deinit() even if this fails. */
bool archive_init(struct archive *archive, const char *path, struct error *error);
void archive_deinit(struct archive *archive);

/* The caller frees it. */
char *archive_path(const struct archive *archive, size_t index);
/* False only if the file surely has nothing from `from` to before `to`. */
bool archive_may_cover(const struct archive *archive, size_t index, u64 from, u64 to);

struct caption archive_name_for(u64 start);
