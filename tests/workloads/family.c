/*
 * family child: calls work() ten times, which allocates once.
 * family ROUNDS PROGRAM: in each round starts five children at once, each in another way. One does
 * that work, and the others run `PROGRAM child`. It fails if it sees any of them stop.
 * family signals: stops, continues and ends a child, and checks what it sees of that.
 * With -DTRACES, each child asks to be traced by its parent.
 */
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#include "workload.h"

#define CALLS 10
#define WAYS 5

extern char **environ;
void *volatile kept;

static FRAME void work(void)
{
	kept = malloc(1000);
	KEEP_FRAME();
}

static int be_child(void)
{
	for (int i = 0; i < CALLS; i++)
		work();
#ifdef TRACES
	return (int)ptrace(PTRACE_TRACEME, 0, NULL, NULL);
#else
	return 0;
#endif
}

static void *spawn(void *command)
{
	pid_t child;

	if (posix_spawn(&child, *(char **)command, NULL, NULL, command, environ))
		abort();
	return NULL;
}

static int next_status(void)
{
	int status = -1;

	waitpid(-1, &status, WUNTRACED | WCONTINUED);
	return status;
}

static void start_children(char **command)
{
	pthread_t thread;

	if (!fork())
		_exit(be_child());
	if (!fork())
		_exit(execv(*command, command));
	if (!vfork())					/* NOLINT: it is one of the ways */
		_exit(execve(*command, command, NULL)); /* NOLINT */
	spawn(command);
	pthread_create(&thread, NULL, spawn, command);
	pthread_join(thread, NULL);
}

static int check_signals(void)
{
	pid_t child = fork();

	if (!child)
		_exit(pause());
	kill(child, SIGSTOP);

	int stopped = next_status();

	kill(child, SIGCONT);

	int continued = next_status();

	kill(child, SIGUSR1);
	return !(WIFSTOPPED(stopped) && WIFCONTINUED(continued) && next_status() == SIGUSR1);
}

int main(int argc, char **argv)
{
	if (!strcmp(argv[1], "child"))
		return be_child();
	if (!strcmp(argv[1], "signals"))
		return check_signals();
	say_ready();
	await_release();
	for (long left = strtol(argv[1], NULL, 10); left > 0; left--) {
		start_children((char *[]){argv[2], "child", NULL});
		for (int i = 0; i < WAYS; i++)
			if (next_status())
				return 1;
	}
	puts("done");
	return 0;
}
