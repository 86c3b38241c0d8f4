#include "process/jit_files.h"

#include <xxhash.h>

#include "base/io.h"
#include "base/text.h"
#include "os/foreign_path.h"

#define CHUNK_SIZE (64 * KIB)
#define TAIL_SIZE 256
/* So that a file without end holds nothing up. The rest is read with later samples. */
#define MAX_READ_TIME (250 * NS_PER_MS)
#define READ_SHARE 10 /* beyond that much, a file gets a tenth of the time */
#define FILE_TIME_STEP (10 * NS_PER_MS)
#define EXPLAINING_INTERVAL NS_PER_SECOND
#define CLOCK_SLACK (2 * NS_PER_SECOND)

struct followed_file {
	int fd;
	u64 position;
	struct jit_map map;
	bool is_behind; /* what has not been read yet may override what has */
};

struct jit_files {
	u32 pid;
	struct process_identity process;
	u64 looked_at, reads_from; /* monotonic */
	u64 explains_at;	   /* when to look again for why some code has no name */
	const char *refusal;	   /* why a perf map that is there is not read */

	struct followed_file lines;
	struct stat status; /* of that, when it was last read */
	u64 tail_hash;

	struct followed_file dump;
	struct jit_dump_header header;
	u64 dump_size, next_record_at;
};

struct jit_files *jit_files_create(u32 pid, struct jit_budget *budget)
{
	struct jit_files *files = NEW(struct jit_files);

	*files = (struct jit_files){pid, procfs_identity(pid)};
	files->lines = files->dump = (struct followed_file){-1, .map = {budget}};
	return files;
}

static void forget(struct followed_file *file)
{
	cleanup_fd(&file->fd);
	jit_map_clear(&file->map);
}

void jit_files_destroy(struct jit_files *files)
{
	if (!files)
		return;
	forget(&files->lines);
	forget(&files->dump);
	free(files);
}

/* Anyone can write in /tmp, and maps are left there when their processes end. */
static const char *refusal_for(const struct jit_files *files, const struct stat *status)
{
	if (status->st_uid && status->st_uid != files->process.uid)
		return "it belongs to another user";
	if (status->st_nlink > 1)
		return "it is a link to another file";
	if ((u64)status->st_mtime * NS_PER_SECOND + CLOCK_SLACK < files->process.started_at)
		return "it is older than the process";
	return NULL;
}

/* Once the process has gone, the file that is open stays. */
static void open_perf_map(struct jit_files *files)
{
	auto_free char *home = xasprintf("/proc/%u/root", files->pid),
		       *path = xasprintf("/tmp/perf-%u.map", files->process.own_pid);
	auto_close int root = open_handle_in(OUR_ROOT, home);
	auto_close int fd = root >= 0 ? open_regular_file_itself(root, path) : -1;
	struct stat status;

	if (fd < 0 || fstat(fd, &status) ||
	    (files->lines.fd >= 0 && status.st_ino == files->status.st_ino))
		return;
	files->refusal = refusal_for(files, &status);
	if (files->refusal)
		return;
	cleanup_fd(&files->lines.fd);
	files->lines.fd = take_fd(&fd);
	files->lines.position = 0;
	files->status = (struct stat){0};
}

static u64 hash_tail(const struct followed_file *file)
{
	u8 tail[TAIL_SIZE];
	size_t size = min_u64(file->position, sizeof(tail));

	return read_all_at(file->fd, tail, size, file->position - size) ? XXH3_64bits(tail, size)
									: 0;
}

/* Monotonic. */
static u64 last_written_by(const struct jit_files *files)
{
	u64 now = unix_now();
	u64 age = now - min_u64(now, timespec_ns(files->status.st_ctim) + FILE_TIME_STEP);
	u64 read_at = monotonic_now(); /* last, so that a delay errs on the late side */

	return read_at - min_u64(read_at, age);
}

static void read_perf_map(struct jit_files *files)
{
	struct followed_file *file = &files->lines;
	struct stat before = files->status;
	u64 deadline = monotonic_now() + MAX_READ_TIME;

	if (fstat(file->fd, &files->status) ||
	    (!file->is_behind && files->status.st_size == before.st_size &&
	     !memcmp(&files->status.st_mtim, &before.st_mtim, sizeof(before.st_mtim))))
		return;
	/* Some runtimes write it afresh each time that they are asked to. */
	if ((!file->is_behind && files->status.st_size == before.st_size) ||
	    hash_tail(file) != files->tail_hash)
		file->position = 0;

	/* Its lines have no times, and even the first look at it may come late. */
	u64 written_by = last_written_by(files);
	auto_free u8 *chunk = xcalloc(1, CHUNK_SIZE);
	size_t used;

	do {
		u64 left = files->status.st_size - min_u64(files->status.st_size, file->position);
		ssize_t size =
			pread(file->fd, chunk, min_u64(left, CHUNK_SIZE), (off_t)file->position);

		used = size > 0 ? jit_map_add_lines(&file->map, bytes_of(chunk, size), written_by)
				: 0;
		file->position += used;
	} while (used && monotonic_now() < deadline);
	file->is_behind = used;
	files->tail_hash = hash_tail(file);
}

/* A runtime maps it so that profilers can find it. A child process has that mapping too. */
static void open_dump(struct jit_files *files, const struct address_space *space)
{
	auto_free char *name = xasprintf("jit-%u.dump", files->process.own_pid);

	vec_for_each(mapping, &space->mappings)
		if (files->dump.fd < 0 && mapping->binary && mapping->binary->source->handle >= 0 &&
		    !strcmp(path_basename(mapping->binary->source->path), name))
			files->dump.fd = reopen_handle(mapping->binary->source->handle);
}

static void measure_dump(struct jit_files *files)
{
	u8 start[JIT_DUMP_HEADER_SIZE];
	struct stat status;

	files->dump_size = fstat(files->dump.fd, &status) ? 0 : status.st_size;
	if (!files->header.size && read_all_at(files->dump.fd, start, sizeof(start), 0)) {
		files->header = read_jit_dump_header(bytes_of(start, sizeof(start)));
		files->dump.position = files->header.size;
	}
}

/* Its records have times, so each is taken only as the samples reach it. */
static void read_dump(struct jit_files *files, u64 time)
{
	struct followed_file *file = &files->dump;
	u64 deadline = monotonic_now() + MAX_READ_TIME;
	u8 start[JIT_RECORD_START_SIZE];

	for (file->is_behind = false; files->header.size && file->position < files->dump_size;) {
		ssize_t size = pread(file->fd, start, sizeof(start), (off_t)file->position);
		struct bytes record = bytes_of(start, size > 0 ? size : 0);
		struct jit_record_head head = read_jit_record_head(record);
		/* One from the future is by some other clock. */
		bool is_timed = files->header.has_our_clock && head.time < deadline;

		files->next_record_at = is_timed && head.time > time ? head.time : 0;
		file->is_behind = monotonic_now() > deadline;
		if (!head.size || file->position + head.size > files->dump_size ||
		    files->next_record_at || file->is_behind)
			return;
		jit_map_add_record(&file->map,
				   bytes_slice(record, 0, min_u64(record.size, head.size)));
		file->position += head.size;
	}
}

static void catch_up(struct jit_files *files, const struct address_space *space, u64 time)
{
	u64 now = monotonic_now();

	if (now < files->reads_from)
		return;
	if (time > files->looked_at) {
		files->looked_at = now;
		open_perf_map(files);
		open_dump(files, space);
		if (files->lines.fd >= 0)
			read_perf_map(files);
		if (files->dump.fd >= 0)
			measure_dump(files);
	}
	if (time >= files->next_record_at && files->dump.position < files->dump_size)
		read_dump(files, time);
	if (files->lines.is_behind || files->dump.is_behind)
		files->reads_from = now + READ_SHARE * MAX_READ_TIME;
}

struct jit_code *jit_files_find(struct jit_files *files, const struct address_space *space,
				u64 address, u64 time)
{
	catch_up(files, space, time);

	struct jit_code *code =
		files->dump.is_behind ? NULL : jit_map_find(&files->dump.map, address, time);

	return code || files->lines.is_behind ? code
					      : jit_map_find(&files->lines.map, address, time);
}

bool jit_files_exist(const struct jit_files *files)
{
	return files->lines.fd >= 0 || files->dump.fd >= 0;
}

static const struct jit *jit_of(const struct address_space *space)
{
	vec_for_each(mapping, &space->mappings) {
		auto_free char *file = xstrdup(
			mapping->binary ? path_basename(mapping->binary->source->path) : "");
		char *version = strstr(file, ".so.");

		if (version)
			version[strlen(".so")] = '\0';
		for_each_unwinder(unwinder)
			if (unwinder->jit.files && is_listed(unwinder->jit.files, file))
				return &unwinder->jit;
	}
	return NULL;
}

char *explain_unnamed_code(const struct jit_files *files, const struct address_space *space)
{
	const struct jit *jit = jit_of(space);

	if (files->lines.map.budget->has_run_out)
		return xstrdup("some generated code has no names, as they would take too much "
			       "memory; raise --max-memory");
	if (files->refusal)
		return xasprintf("a process's /tmp/perf-PID.map is not read, as %s",
				 files->refusal);
	if (jit && !jit_files_exist(files))
		return xasprintf("%s's code has no names; %s", jit->name, jit->advice_without_map);
	if (jit && jit->advice_for_stale_map)
		return xasprintf("some of %s's code is newer than its map; %s", jit->name,
				 jit->advice_for_stale_map);
	return NULL;
}

u32 jit_files_push(struct jit_files *files, struct namer *namer, u32 caller,
		   const struct native_stack *native, size_t index, u64 time)
{
	u64 address = native->user.frames[index];
	struct jit_code *code = jit_files_find(files, native->space, address, time);
	bool ends_stack = index + 1 == native->user.count && native->end == STACK_NO_UNWIND_DATA;

	if ((!code || ends_stack) && time >= files->explains_at) {
		const struct jit *jit = jit_of(native->space);
		char *of_names = code ? NULL : explain_unnamed_code(files, native->space);

		files->explains_at = time + EXPLAINING_INTERVAL;
		if (of_names)
			namer_note(namer, of_names);
		if (ends_stack && jit && jit->advice_for_frame_pointers && jit_files_exist(files))
			namer_note(namer, xstrdup(jit->advice_for_frame_pointers));
	}
	return code ? catalog_add_stack(namer->catalog, caller, jit_frame_of(namer, code))
		    : namer_push_user(namer, caller, native->space, address);
}

u32 jit_frame_of(struct namer *namer, struct jit_code *code)
{
	if (code->frame && code->frame_generation == namer->generation)
		return code->frame;

	auto_free char *text = xstrdup(code->name);
	struct source_frame source = {text};
	bool is_split = false;

	for_each_unwinder(unwinder)
		is_split = is_split ||
			   (unwinder->jit.split_name && unwinder->jit.split_name(text, &source));
	code->frame_generation = namer->generation;
	code->frame = catalog_add_frame(
		namer->catalog,
		(struct frame){
			.name = catalog_add_string(namer->catalog, source.name),
			.module = namer_module(
				namer, source.file && *source.file ? source.file : "[jit]", ""),
			.file = catalog_add_string(namer->catalog, source.file),
			.line = source.line,
			.kind = FRAME_JIT});
	return code->frame;
}
