#include "os/input_file.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "base/encoding.h"
#include "base/io.h"
#include "base/text.h"

static int copy_to_temporary(int pipe, const char *path, struct error *error)
{
	auto_free char *name = xasprintf("%s/profbpf-XXXXXX", getenv("TMPDIR") ?: "/tmp");
	auto_close int copy = mkostemp(name, O_CLOEXEC);
	char chunk[64 * KIB];
	ssize_t size = -1;

	if (copy >= 0 && !unlink(name))
		while ((size = TEMP_FAILURE_RETRY(read(pipe, chunk, sizeof(chunk)))) > 0 &&
		       write_all(copy, chunk, size))
			;
	if (size) {
		error_errno(error, "cannot copy %s to a temporary file", path);
		return -1;
	}
	return take_fd(&copy);
}

int input_file_open(const char *path, struct error *error)
{
	auto_close int fd = strcmp(path, "-") ? open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY)
					      : fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0);
	struct stat status;

	if (fd < 0 || fstat(fd, &status))
		error_errno(error, "cannot read %s", path);
	else if (S_ISREG(status.st_mode))
		return take_fd(&fd);
	else if (S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode))
		return copy_to_temporary(fd, path, error);
	else
		error_set(error, "cannot read %s: it is a %s, not a file", path,
			  S_ISDIR(status.st_mode) ? "directory" : "device");
	return -1;
}

static void unify_line_ends(struct buffer *text, size_t first)
{
	size_t kept = 0;

	for (size_t i = first; i < text->size; i++)
		if (text->data[i] != '\r' || i + 1 == text->size || text->data[i + 1] != '\n')
			text->data[kept++] = text->data[i] == '\r' ? '\n' : text->data[i];
	text->size = kept;
}

char *read_text_file(const char *path, struct buffer *storage, struct error *error)
{
	auto_close int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
	auto_buffer struct buffer raw = {0};
	SCOPED(text_decoder) decoder = {0};

	storage->size = 0;
	if (fd < 0 || !read_to_end(fd, &raw, MIB)) {
		if (errno == EFBIG)
			error_set(error,
				  "%s is larger than 1 MiB, so it is not the file that was meant",
				  path);
		else
			error_errno(error, "cannot read %s", path);
		return NULL;
	}
	if (!decode_text(&decoder, buffer_bytes(&raw), storage) || decoder.pending.size ||
	    strlen(buffer_string(storage)) != storage->size) {
		error_set(error, "%s is not text; save it as UTF-8", path);
		return NULL;
	}
	unify_line_ends(storage, starts_with(buffer_string(storage), "\xef\xbb\xbf") ? 3 : 0);
	return buffer_string(storage);
}
