#include "output/sqlite/scratch.h"

#include "base/alloc.h"

#define VFS_NAME "profbpf-scratch"
#define COPY_SIZE (64 * KIB)

static sqlite3_vfs *system_vfs;

/*
 * SQLite's own temporary databases would do, but that they keep pages in memory past a commit.
 * So it is told of an ordinary database, and given a temporary file for it.
 */
static int open_nameless(sqlite3_vfs *vfs, const char *name, sqlite3_file *file, int flags,
			 int *granted)
{
	return system_vfs->xOpen(system_vfs, NULL, file,
				 SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE |
					 SQLITE_OPEN_EXCLUSIVE | SQLITE_OPEN_DELETEONCLOSE |
					 SQLITE_OPEN_TEMP_DB,
				 granted);
}

static int delete_nothing(sqlite3_vfs *vfs, const char *name, int sync)
{
	return SQLITE_OK;
}

static int find_nothing(sqlite3_vfs *vfs, const char *name, int flags, int *exists)
{
	*exists = false;
	return SQLITE_OK;
}

static int keep_name(sqlite3_vfs *vfs, const char *name, int size, char *full_name)
{
	snprintf(full_name, size, "%s", name);
	return SQLITE_OK;
}

int scratch_database_open(sqlite3 **database)
{
	static sqlite3_vfs vfs;

	if (!system_vfs) {
		system_vfs = must_exist(sqlite3_vfs_find(NULL));
		vfs = *system_vfs;
		vfs.zName = VFS_NAME;
		vfs.xOpen = open_nameless;
		vfs.xDelete = delete_nothing;
		vfs.xAccess = find_nothing;
		vfs.xFullPathname = keep_name;
		sqlite3_vfs_register(&vfs, false);
	}
	return sqlite3_open_v2("scratch", database,
			       SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX,
			       VFS_NAME);
}

int scratch_database_copy(sqlite3 *database, FILE *out)
{
	auto_free u8 *chunk = xmalloc(COPY_SIZE);
	sqlite3_int64 size = 0;
	sqlite3_file *file;
	int result = sqlite3_file_control(database, "main", SQLITE_FCNTL_FILE_POINTER, &file);

	if (result == SQLITE_OK)
		result = file->pMethods->xFileSize(file, &size);
	for (sqlite3_int64 at = 0; at < size && result == SQLITE_OK; at += COPY_SIZE) {
		size_t length = min_u64(COPY_SIZE, size - at);

		result = file->pMethods->xRead(file, chunk, (int)length, at);
		if (result == SQLITE_OK)
			fwrite(chunk, 1, length, out);
	}
	return result;
}
