/* Whether Ctrl-Z stops a command must not depend on how soon it gets to run. */
#include <sched.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "collect/suspension.h"
#include "unit.h"

enum treatment { BY_DEFAULT, CAUGHT, BLOCKED, IGNORED };

static void do_nothing(int number)
{
}

/* The parent of a vfork acts on no signal but a fatal one, until its child ends. */
static void wait_in_the_kernel(int channel, enum treatment treatment)
{
	sigset_t blocked;
	char byte = 0;

	sigemptyset(&blocked);
	if (treatment == BLOCKED)
		sigaddset(&blocked, SIGTSTP);
	sigprocmask(SIG_SETMASK, &blocked, NULL);
	signal(SIGTSTP, treatment == CAUGHT    ? do_nothing
			: treatment == IGNORED ? SIG_IGN
					       : SIG_DFL);
	if (!syscall(SYS_clone, CLONE_VFORK | SIGCHLD, 0, 0, 0, 0))
		_exit(write(channel, &byte, 1) != 1 || read(channel, &byte, 1));
	_exit(0);
}

static bool counts_as_suspended(enum treatment treatment)
{
	int ends[2];
	char byte;

	assert_false(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));

	pid_t child = fork();

	assert_true(child >= 0);
	if (!child) {
		close(ends[0]);
		wait_in_the_kernel(ends[1], treatment);
	}
	close(ends[1]);
	assert_int_equal(read(ends[0], &byte, 1), 1);
	kill(child, SIGTSTP);

	bool answer = is_suspended_too(child);

	kill(child, SIGKILL);
	waitpid(child, NULL, 0);
	close(ends[0]);
	return answer;
}

static void a_process_that_has_yet_to_act_on_the_signal_counts(void **state)
{
	assert_true(counts_as_suspended(BY_DEFAULT));
}

static void one_that_may_run_on_does_not(void **state)
{
	assert_false(counts_as_suspended(CAUGHT));
	assert_false(counts_as_suspended(BLOCKED));
	assert_false(counts_as_suspended(IGNORED));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_process_that_has_yet_to_act_on_the_signal_counts),
		cmocka_unit_test(one_that_may_run_on_does_not),
	};

	return cmocka_run_group_tests_name("suspension", tests, NULL, NULL);
}
