#include "output/sqlite/database.h"

#include "model/event_fields.h"

#define VFS_NAME "profbpf-scratch"
#define COPY_SIZE (64 * KIB)

static const char core_tables[] =
	"PRAGMA user_version = 1;\n"

	"CREATE TABLE run (\n"
	"  start_time TEXT, start_ns INTEGER, duration_ns INTEGER, frequency_hz INTEGER,\n"
	"  samples INTEGER, complete_stacks INTEGER, cpu_ns INTEGER, lost_events INTEGER,\n"
	"  damaged_batches INTEGER, truncated INTEGER, is_command INTEGER,\n"
	"  target TEXT, host TEXT, kernel TEXT, event TEXT, lower_bounds TEXT,\n"
	"  sampled_ns INTEGER, scale REAL);\n"

	"CREATE TABLE modules (id INTEGER PRIMARY KEY, name TEXT, path TEXT, build_id TEXT);\n"

	"CREATE TABLE frames (\n"
	"  id INTEGER PRIMARY KEY, function TEXT, module_id INTEGER REFERENCES modules,\n"
	"  address INTEGER, file TEXT, line INTEGER, is_kernel INTEGER, is_inlined INTEGER);\n"

	"CREATE TABLE stacks (\n"
	"  id INTEGER PRIMARY KEY, caller_id INTEGER REFERENCES stacks,\n"
	"  frame_id INTEGER REFERENCES frames, depth INTEGER);\n"

	"CREATE TABLE processes (\n"
	"  id INTEGER PRIMARY KEY, pid INTEGER, comm TEXT, first_seen_ns INTEGER,\n"
	"  container TEXT, container_id TEXT, pod TEXT, namespace TEXT, unit TEXT, cgroup TEXT);\n"

	"CREATE TABLE threads (\n"
	"  id INTEGER PRIMARY KEY, process_id INTEGER REFERENCES processes, tid INTEGER,\n"
	"  name TEXT);\n"

	"CREATE TABLE labels (label_set_id INTEGER, key TEXT, value TEXT);\n"
	"CREATE INDEX labels_by_set ON labels (label_set_id);\n"

	"CREATE TABLE events (\n"
	"  id INTEGER PRIMARY KEY, time_ns INTEGER, kind TEXT, cpu INTEGER, pid INTEGER,\n"
	"  tid INTEGER, thread_id INTEGER REFERENCES threads,\n"
	"  stack_id INTEGER REFERENCES stacks, label_set_id INTEGER, count INTEGER,\n"
	"  cpu_ns INTEGER, detail TEXT, duration_ns INTEGER, state TEXT, waker TEXT);\n";

static void add_stack_frames(struct buffer *schema, const char *stacks)
{
	buffer_format(
		schema,
		"CREATE VIEW stack_frames AS\n"
		"  WITH RECURSIVE walk (stack_id, level, at) AS (\n"
		"    SELECT stack_id, 0, stack_id FROM (%s)\n"
		"    UNION ALL\n"
		"    SELECT stack_id, level + 1, caller_id FROM walk JOIN stacks ON id = at\n"
		"    WHERE caller_id IS NOT NULL)\n"
		"  SELECT stack_id, level, frame_id, function, m.name AS module, file, line,\n"
		"    is_kernel, is_inlined\n"
		"  FROM walk JOIN stacks s ON s.id = at JOIN frames f ON f.id = frame_id\n"
		"  LEFT JOIN modules m ON m.id = module_id;\n",
		stacks);
}

static void write_schema(struct buffer *schema)
{
	const char *statements[MAX_SQL_POSITION + 1] = {core_tables};
	auto_free char *stacks = xstrdup("SELECT stack_id FROM events WHERE stack_id IS NOT NULL");

	for_each_feature(feature) {
		for (const struct sql_definition *sql = feature->sql; sql && sql->position; sql++) {
			statements[sql->position] = sql->statement;
			if (sql->stacks) {
				auto_free char *others = stacks;

				stacks = xasprintf("%s UNION\n      %s", sql->stacks, others);
			}
		}
	}
	for (size_t i = 0; i < ARRAY_SIZE(statements); i++)
		if (i == STACK_FRAMES_POSITION)
			add_stack_frames(schema, stacks);
		else
			buffer_text(schema, statements[i] ?: "");
}

static sqlite3_vfs *system_vfs;

/*
 * SQLite's own temporary databases would do, but that they keep pages in memory past a commit.
 * So it opens an ordinary database, and this gives it a temporary file for that.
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
	const int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX;
	auto_buffer struct buffer sql = {0};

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
	/* A database that fails is thrown away whole, so it needs no journal. */
	buffer_text(&sql, "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; BEGIN;");
	write_schema(&sql);
	return sqlite3_open_v2("scratch", database, flags, VFS_NAME)
		       ?: sqlite3_exec(*database, buffer_string(&sql), NULL, NULL, NULL);
}

int scratch_database_copy(sqlite3 *database, FILE *out)
{
	auto_free u8 *chunk = xmalloc(COPY_SIZE);
	sqlite3_int64 size = 0;
	sqlite3_file *file;
	int result = sqlite3_exec(database, "COMMIT", NULL, NULL, NULL);

	if (result == SQLITE_OK)
		result = sqlite3_file_control(database, "main", SQLITE_FCNTL_FILE_POINTER, &file);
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
