#include "import/import.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <zlib.h>

#include "base/encoding.h"
#include "recording/layout.h"

#define CHUNK_SIZE (64 * KIB)
#define MAX_GUNZIPPED_SIZE (1024 * MIB)

struct import_source {
	gzFile file;
	struct progress progress;
	u64 stored_size, unpacked_size;
	u8 chunk[CHUNK_SIZE];
};

static bool source_init(struct import_source *source, int fd, struct error *error)
{
	auto_close int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);
	struct stat status;

	if (copy < 0 || fstat(copy, &status) || lseek(copy, 0, SEEK_SET))
		return error_errno(error, "cannot read it");
	source->file = must_exist(gzdopen(take_fd(&copy), "r"));
	source->stored_size = status.st_size;
	return true;
}

static void import_source_deinit(struct import_source *source)
{
	if (source->file)
		gzclose(source->file);
}

bool import_source_next(struct import_source *source, struct bytes *chunk, struct error *error)
{
	int size = gzread(source->file, source->chunk, CHUNK_SIZE), code;

	*chunk = bytes_of(source->chunk, size > 0 ? size : 0);
	gzerror(source->file, &code);
	if (code == Z_ERRNO)
		return error_errno(error, "cannot read it");
	if (code != Z_OK)
		return error_set(error, "its gzip data is %s; copy it again",
				 code == Z_BUF_ERROR ? "cut short" : "damaged");
	source->unpacked_size += chunk->size;
	if (!gzdirect(source->file) && source->unpacked_size > MAX_GUNZIPPED_SIZE)
		return error_set(error,
				 "it unpacks to more than %zu MiB; gunzip it first if you trust it",
				 MAX_GUNZIPPED_SIZE / MIB);
	progress_report(source->progress, gzoffset(source->file), source->stored_size);
	return true;
}

static bool is_recording(struct bytes start)
{
	return (start.size && start.data[0] == (u8)RECORDING_MAGIC[0]) ||
	       (start.size >= RECORDING_MAGIC_SIZE &&
		memmem(start.data, RECORDING_MAGIC_SIZE, "PBPF", 4) &&
		memchr(start.data, 0, start.size));
}

/* NULs among text, as a crash or UTF-16 leaves them, are for the reader of text to point out. */
static bool is_binary(struct bytes start)
{
	for (size_t i = 0; i < start.size; i++)
		if (start.data[i] < '\t' && start.data[i])
			return true;
	return bytes_start_with(start, "\0\0", 2);
}

static enum input_kind kind_of(struct bytes start)
{
	if (!start.size || is_recording(start))
		return INPUT_RECORDING;
	if (is_binary(start) && looks_like_pprof(start))
		return INPUT_PPROF;
	if (has_utf16_mark(start) || !is_binary(start) || !memchr(start.data, 0, start.size))
		return INPUT_FOLDED;
	return INPUT_RECORDING; /* its reader says why the file is foreign */
}

bool identify_input(int fd, enum input_kind *kind, struct error *error)
{
	SCOPED(import_source) source = {0};
	struct bytes start;

	if (!source_init(&source, fd, error) || !import_source_next(&source, &start, error) ||
	    !refuse_foreign_binary(start, error))
		return false;
	*kind = kind_of(start);
	if (*kind != INPUT_RECORDING || gzdirect(source.file))
		return true;
	return error_set(error,
			 is_recording(start)
				 ? "the recording is compressed with gzip; gunzip it first"
				 : "it is gzipped, but holds no pprof profile or folded stacks");
}

bool import_file(struct import *import, int fd, enum input_kind kind, struct error *error)
{
	SCOPED(import_source) source = {.progress = import->progress};

	import->run.lacks_timeline = true;
	return source_init(&source, fd, error) &&
	       (kind == INPUT_PPROF ? read_pprof : read_folded)(import, &source, error);
}

bool import_has_room(const struct catalog *catalog, struct error *error)
{
	return !catalog_is_full(catalog) ||
	       error_set(error,
			 "there are more than %zu distinct call paths or %zu MiB of names; read "
			 "fewer files, or a shorter range of time",
			 MAX_CATALOG_STACKS, MAX_CATALOG_SIZE / MIB);
}

void import_note(struct import *import, const char *format, ...)
{
	char text[1024];

	FORMAT_INTO(text, format);
	vec_push(&import->events,
		 {.kind = EVENT_NOTE, .text = catalog_add_string(import->catalog, text)});
}
