#include "os/thread.h"

#include <sys/resource.h>
#include <unistd.h>

#define URGENT_NICENESS (-20)
#define RAISED_NICENESS (-10) /* for long work, which must not hold up the urgent */

bool start_thread(pthread_t *thread, void *(*run)(void *), void *argument, struct error *error)
{
	/* The C library gives one code for both causes. */
	return !pthread_create(thread, NULL, run, argument) ||
	       error_set(error, "cannot start a thread, for lack of memory or of processes; "
				"see ulimit -v and -u, and the cgroup's pids.max");
}

void raise_thread_priority(void)
{
	setpriority(PRIO_PROCESS, gettid(), URGENT_NICENESS);
}

int raise_own_priority(void)
{
	int niceness = getpriority(PRIO_PROCESS, gettid());
	struct sched_param parameters;

	if (niceness > RAISED_NICENESS && !sched_getparam(0, &parameters) &&
	    !sched_setscheduler(0, sched_getscheduler(0) | SCHED_RESET_ON_FORK, &parameters))
		setpriority(PRIO_PROCESS, gettid(), RAISED_NICENESS);
	return niceness;
}

void restore_own_priority(int niceness)
{
	setpriority(PRIO_PROCESS, gettid(), niceness);
}
