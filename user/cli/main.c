#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/syscall.h>

#include "base/io.h"
#include "base/log.h"
#include "cli/cli.h"

#define STACK_NEEDED MIB /* libdw has frames of 160 kB */

static const struct {
	const char *name;
	int (*run)(int argc, char **argv);
} commands[] = {
	{"record", run_record}, {"report", run_report}, {"diff", run_diff},	{"top", run_top},
	{"dump", run_dump},	{"doctor", run_doctor}, {"daemon", run_daemon}, {"ctl", run_ctl},
};

static struct sigaction actions_before[NSIG];

static void exit_out_of_memory(void)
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
		exit_out_of_memory();
	sigaction(signal, &actions_before[signal], NULL);
	raise(signal);
}

/* However memory runs out, the user gets a message and a failing exit status. */
static void handle_out_of_memory(void)
{
	struct sigaction action = {.sa_handler = explain_crash};

	/*
	 * A stack that cannot grow is a crash with no room for a handler, so it grows now. The
	 * kernel does the write, which then fails quietly under a small ulimit -s.
	 */
	syscall(SYS_getcpu, (uintptr_t)__builtin_frame_address(0) - STACK_NEEDED, NULL, NULL);
	out_of_memory_handler = exit_out_of_memory;
	sigaction(SIGSEGV, &action, &actions_before[SIGSEGV]);
	sigaction(SIGABRT, &action, &actions_before[SIGABRT]);
}

/* If one of them were closed, our messages would go into the next file that we open. */
static void fill_standard_descriptors(void)
{
	int fd;

	while ((fd = open("/dev/null", O_RDWR)) >= 0 && fd <= STDERR_FILENO)
		;
	cleanup_fd(&fd);
}

static void print_notice(const char *line)
{
	say("%s", line);
}

int main(int argc, char **argv)
{
	handle_out_of_memory();
	fill_standard_descriptors();
	log_notice_handler = print_notice;
	for (size_t i = 0; i < ARRAY_SIZE(commands) && argc > 1; i++)
		if (!strcmp(argv[1], commands[i].name))
			return commands[i].run(argc - 1, argv + 1);
	if (argc > 1 && !strcmp(argv[1], "help"))
		return run_record(2, (char *[]){argv[0], "--help", NULL});
	if (argc > 1 && *argv[1] != '-')
		usage_error("unknown command '%s'; to profile a program, put -- before it",
			    argv[1]);
	return run_record(argc, argv);
}
