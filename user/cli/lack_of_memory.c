#include "cli/lack_of_memory.h"

#include <errno.h>
#include <signal.h>
#include <sys/syscall.h>

#include "base/alloc.h"
#include "base/io.h"
#include "cli/cli.h"

#define STACK_NEEDED MIB /* libdw has frames of 160 kB */

static struct sigaction actions_before[NSIG];

static void exit_for_lack_of_memory(void)
{
	static const char message[] =
		"profbpf: out of memory; a recording in progress reads up to here\n";

	write_all(STDERR_FILENO, message, sizeof(message) - 1);
	_exit(EXIT_FAILED);
}

/* libdw does not check all that it allocates, and a crash would not tell the user why. */
static void explain_crash(int signal)
{
	if (errno == ENOMEM)
		exit_for_lack_of_memory();
	sigaction(signal, &actions_before[signal], NULL);
	raise(signal);
}

/*
 * A stack that cannot grow is a crash with no room for a handler, so it grows now. The kernel
 * does the write, which then fails quietly under a small ulimit -s.
 */
static void grow_stack(void)
{
	syscall(SYS_getcpu, (uintptr_t)__builtin_frame_address(0) - STACK_NEEDED, NULL, NULL);
}

void handle_lack_of_memory(void)
{
	struct sigaction action = {.sa_handler = explain_crash};

	grow_stack();
	on_out_of_memory(exit_for_lack_of_memory);
	sigaction(SIGSEGV, &action, &actions_before[SIGSEGV]);
	sigaction(SIGABRT, &action, &actions_before[SIGABRT]);
}
