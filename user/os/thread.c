#include "os/thread.h"

#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#define URGENT_NICENESS (-20)
#define RAISED_NICENESS (-19) /* for long work, which must not hold up the urgent */
#define URGENT_SLICE (100 * NS_PER_US)

/* The kernel's struct sched_attr, which the C library declares only from 2.41 on. */
struct scheduling {
	u32 size, policy;
	u64 flags;
	int niceness;
	u32 priority;
	u64 slice_ns, deadline, period;
};

static int usual_niceness;
static bool is_raised;

bool start_thread(pthread_t *thread, void *(*run)(void *), void *argument, struct error *error)
{
	/* The C library gives one code for both causes. */
	return !pthread_create(thread, NULL, run, argument) ||
	       error_set(error, "cannot start a thread, for lack of memory or of processes; "
				"see ulimit -v and -u, and the cgroup's pids.max");
}

/* From Linux 6.12 on, a thread with a short slice preempts the others as it wakes. */
void raise_thread_priority(void)
{
	struct scheduling urgent = {sizeof(urgent), SCHED_OTHER, .niceness = URGENT_NICENESS,
				    .slice_ns = URGENT_SLICE};

	if (sched_getscheduler(0) == SCHED_OTHER)
		syscall(SYS_sched_setattr, 0, &urgent, 0);
}

void raise_own_priority(void)
{
	if (is_raised)
		return;
	usual_niceness = getpriority(PRIO_PROCESS, gettid());
	is_raised = usual_niceness > RAISED_NICENESS &&
		    !setpriority(PRIO_PROCESS, gettid(), RAISED_NICENESS);
}

void restore_own_priority(void)
{
	if (is_raised)
		setpriority(PRIO_PROCESS, gettid(), usual_niceness);
	is_raised = false;
}

void set_prompt_wakes(bool is_prompt)
{
	struct scheduling wanted = {sizeof(wanted), SCHED_OTHER,
				    .niceness = getpriority(PRIO_PROCESS, gettid()),
				    .slice_ns = is_prompt ? URGENT_SLICE : 0};

	if (sched_getscheduler(0) == SCHED_OTHER)
		syscall(SYS_sched_setattr, 0, &wanted, 0);
}
