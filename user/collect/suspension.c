#include "collect/suspension.h"

#include <signal.h>

#include "os/clock.h"
#include "os/procfs.h"

#define STOPPING_TIME (200 * NS_PER_MS)
#define POLL_INTERVAL_US 2000

static bool lists_suspension(const char *status, const char *field)
{
	const char *line = strstr(status, field);

	return line && strtoull(line + strlen(field), NULL, 16) & 1ULL << (SIGTSTP - 1);
}

/* One that is waiting for a CPU has not stopped yet, but will before it runs its own code. */
static bool is_stopping(const char *status)
{
	return strstr(status, "\nState:\tT") ||
	       (lists_suspension(status, "\nShdPnd:") && !lists_suspension(status, "\nSigBlk:") &&
		!lists_suspension(status, "\nSigCgt:"));
}

bool is_suspended_too(u32 pid)
{
	auto_buffer struct buffer storage = {0};

	for (u64 end = monotonic_now() + STOPPING_TIME; monotonic_now() < end;) {
		if (is_stopping(read_text(&storage, "/proc/%u/status", pid) ?: ""))
			return true;
		usleep(POLL_INTERVAL_US);
	}
	return false;
}

void let_suspension_act(pthread_mutex_t *lock)
{
	sigset_t suspending;

	sigemptyset(&suspending);
	sigaddset(&suspending, SIGTSTP);
	if (lock)
		pthread_mutex_lock(lock);
	pthread_sigmask(SIG_UNBLOCK, &suspending, NULL);
	pthread_sigmask(SIG_BLOCK, &suspending, NULL);
	if (lock)
		pthread_mutex_unlock(lock);
}
