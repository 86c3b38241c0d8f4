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

#include "os/procfs.h"

#define LIMIT_PATH "/proc/sys/kernel/perf_event_max_sample_rate"

i64 sample_rate_limit(void)
{
	return read_number(LIMIT_PATH, INT64_MAX);
}

/* It takes no lock of the C library's, so it is safe after a fork. */
static void restore(const struct limit_restorer *restorer, int file)
{
	char now[sizeof(restorer->text)] = "";

	if (pread(file, now, sizeof(now) - 1, 0) > 0 && strtoll(now, NULL, 10) < restorer->limit)
		(void)!pwrite(file, restorer->text, strlen(restorer->text), 0);
}

static void restore_after_all_runs(const struct limit_restorer *restorer)
{
	sigset_t all;

	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, NULL);
	setsid();
	prctl(PR_SET_NAME, "profbpf-limit");
	closefrom(0);

	int file = open(LIMIT_PATH, O_RDWR);

	if (!flock(file, LOCK_EX))
		restore(restorer, file);
}

/* It is a grandchild, so that nobody here has to wait for it. */
static bool start_watchdog(const struct limit_restorer *restorer)
{
	pid_t child = fork();
	int status = 0;

	if (!child) {
		pid_t grandchild = fork();

		if (!grandchild)
			restore_after_all_runs(restorer);
		_exit(grandchild < 0);
	}
	if (child > 0)
		TEMP_FAILURE_RETRY(waitpid(child, &status, 0));
	return child > 0 && !status;
}

bool limit_restorer_init(struct limit_restorer *restorer, struct error *error)
{
	*restorer = (struct limit_restorer){open(LIMIT_PATH, O_RDWR | O_CLOEXEC)};
	if (restorer->file < 0)
		return error_errno(error, "cannot open " LIMIT_PATH " for writing");

	bool is_first = !flock(restorer->file, LOCK_EX | LOCK_NB);

	flock(restorer->file, LOCK_SH | LOCK_NB);
	restorer->limit = sample_rate_limit();
	snprintf(restorer->text, sizeof(restorer->text), "%" PRId64, restorer->limit);
	return !is_first || start_watchdog(restorer) || error_set(error, "cannot start a process");
}

/* The other process may not outlive us, as in a container. */
void limit_restorer_deinit(struct limit_restorer *restorer)
{
	if (!*restorer->text)
		return;
	restore(restorer, restorer->file);
	close(restorer->file);
}
