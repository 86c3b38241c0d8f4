#include "os/thread.h"

bool start_thread(pthread_t *thread, void *(*run)(void *), void *argument, struct error *error)
{
	/* The C library gives one code for both causes. */
	return !pthread_create(thread, NULL, run, argument) ||
	       error_set(error, "cannot start a thread, for lack of memory or of processes; "
				"see ulimit -v and -u, and the cgroup's pids.max");
}
