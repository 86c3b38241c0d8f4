#include "os/input_file.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "base/io.h"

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
