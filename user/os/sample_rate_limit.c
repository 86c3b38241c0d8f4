/*
 * Each process that samples holds a shared lock on the setting's file. The first also leaves a
 * small process waiting for that lock, which so acts once the last has gone, however it went. A run
 * that starts during another finds the limit lowered already, and could not tell what it was.
 */
#include "os/sample_rate_limit.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "os/procfs.h"

#define LIMIT_PATH "/proc/sys/kernel/perf_event_max_sample_rate"

struct limit_keeper {
	int file;
	i64 limit;
	char text[24]; /* of the limit */
};

i64 sample_rate_limit(void)
{
	return read_number(LIMIT_PATH, INT64_MAX);
}

/* It takes no lock of the C library's, so it is safe after a fork. */
static void restore(const struct limit_keeper *keeper, int file)
{
	char now[sizeof(keeper->text)] = "";

	if (pread(file, now, sizeof(now) - 1, 0) > 0 && strtoll(now, NULL, 10) < keeper->limit)
		(void)!pwrite(file, keeper->text, strlen(keeper->text), 0);
}

static void restore_after_all_runs(const struct limit_keeper *keeper)
{
	sigset_t all;

	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, NULL);
	setsid();
	prctl(PR_SET_NAME, "profbpf-limit");
	closefrom(0);

	int file = open(LIMIT_PATH, O_RDWR);

	if (!flock(file, LOCK_EX))
		restore(keeper, file);
}

/* It is a grandchild, so that nobody here has to wait for it. */
static bool leave_restorer(const struct limit_keeper *keeper)
{
	pid_t child = fork();
	int status = 0;

	if (!child) {
		pid_t grandchild = fork();

		if (!grandchild)
			restore_after_all_runs(keeper);
		_exit(grandchild < 0);
	}
	if (child > 0)
		TEMP_FAILURE_RETRY(waitpid(child, &status, 0));
	return child > 0 && !status;
}

struct limit_keeper *limit_keeper_create(struct error *error)
{
	struct limit_keeper *keeper = NEW(struct limit_keeper);

	keeper->file = open(LIMIT_PATH, O_RDWR | O_CLOEXEC);
	if (keeper->file < 0) {
		error_errno(error, "cannot open " LIMIT_PATH " for writing");
		free(keeper);
		return NULL;
	}

	bool is_first = !flock(keeper->file, LOCK_EX | LOCK_NB);

	flock(keeper->file, LOCK_SH | LOCK_NB);
	keeper->limit = sample_rate_limit();
	snprintf(keeper->text, sizeof(keeper->text), "%" PRId64, keeper->limit);
	if (!is_first || leave_restorer(keeper))
		return keeper;
	error_set(error, "cannot start a process");
	limit_keeper_destroy(keeper);
	return NULL;
}

/* The other process may not outlive us, as in a container. */
void limit_keeper_destroy(struct limit_keeper *keeper)
{
	if (!keeper)
		return;
	restore(keeper, keeper->file);
	close(keeper->file);
	free(keeper);
}
