#include "collect/probes/child_holder.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/log.h"
#include "collect/checks.h"

void child_holder_init(struct child_holder *holder, u32 command_pid, bool awaits_tables)
{
	int holds[2] = {-1, -1}, answers[2] = {-1, -1};
	/* Without the capability, a set-user-ID program that is traced would lose its rights. */
	bool may_hold = may_trace_any() && !pipe2(holds, O_CLOEXEC) && !pipe2(answers, O_CLOEXEC);
	pid_t pid = may_hold ? fork() : -1;
	struct hold ready;

	if (!pid)
		run_holding(command_pid, holds[1], answers[0], 1 + awaits_tables);
	cleanup_fd(&holds[1]);
	cleanup_fd(&answers[0]);
	*holder = (struct child_holder){pid > 0 ? pid : 0, holds[0], answers[1], awaits_tables};
	if (pid > 0 && TEMP_FAILURE_RETRY(read(holder->holds, &ready, sizeof(ready))) > 0) {
		fcntl(holder->holds, F_SETFL, O_NONBLOCK);
		fcntl(holder->answers, F_SETFL, O_NONBLOCK);
		return;
	}
	log_debug("the command cannot be traced, so its children will not wait for their probes");
	if (pid > 0) {
		child_holder_deinit(holder);
		return;
	}
	cleanup_fd(&holds[0]);
	cleanup_fd(&answers[1]);
}

/* Until the helper has gone, nobody else can see the command's status. */
void child_holder_stop(const struct child_holder *holder)
{
	siginfo_t end;

	kill((pid_t)holder->helper, SIGKILL);
	TEMP_FAILURE_RETRY(waitid(P_PID, holder->helper, &end, WEXITED | WNOWAIT));
}

void child_holder_deinit(struct child_holder *holder)
{
	if (!holder->helper)
		return;
	child_holder_stop(holder);
	TEMP_FAILURE_RETRY(waitpid((pid_t)holder->helper, NULL, 0));
	cleanup_fd(&holder->holds);
	cleanup_fd(&holder->answers);
	*holder = (struct child_holder){0};
}

int child_holder_descriptor(const struct child_holder *holder)
{
	return holder->helper ? holder->holds : -1;
}

bool child_holder_next(struct child_holder *holder, struct hold *hold)
{
	ssize_t size =
		child_holder_descriptor(holder) < 0 ? -1 : read(holder->holds, hold, sizeof(*hold));

	/* It has nobody left to trace. */
	if (!size)
		close(take_fd(&holder->holds));
	return size == sizeof(*hold);
}

void child_holder_answer(const struct child_holder *holder, u32 pid)
{
	if (write(holder->answers, &pid, sizeof(pid)) < 0)
		log_debug("process %u waits no more", pid);
}
