#include "os/foreign_path.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/alloc.h"

#define MAX_ATTEMPTS 4

static int open_handle(int root, const char *path, int flags)
{
	struct open_how how = {.flags = O_PATH | O_CLOEXEC | flags,
			       .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};
	int handle = -1;

	if (root == OUR_ROOT)
		return open(path, (int)how.flags);
	/* The kernel gives up on a ".." if anything on the host is renamed meanwhile. */
	for (int i = 0; i < MAX_ATTEMPTS && handle < 0 && (!i || errno == EAGAIN); i++)
		handle = (int)syscall(SYS_openat2, root, path, &how, sizeof(how));
	return handle;
}

int open_handle_in(int root, const char *path)
{
	return open_handle(root, path, 0);
}

/* O_NONBLOCK, or a lease that the file's owner holds would stall us. */
int reopen_handle(int handle)
{
	auto_free char *path = xasprintf("/proc/self/fd/%d", handle);

	return open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}

static int open_if_regular(int root, const char *path, int flags)
{
	auto_close int handle = open_handle(root, path, flags);
	struct stat status;

	if (handle < 0 || fstat(handle, &status))
		return -1;
	if (!S_ISREG(status.st_mode)) {
		errno = EINVAL;
		return -1;
	}
	return reopen_handle(handle);
}

int open_regular_file(int root, const char *path)
{
	return open_if_regular(root, path, 0);
}

int open_regular_file_itself(int root, const char *path)
{
	return open_if_regular(root, path, O_NOFOLLOW);
}
