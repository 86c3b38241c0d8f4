#include <fcntl.h>
#include <string.h>

#include "base/alloc.h"
#include "base/log.h"
#include "cli/cli.h"
#include "cli/lack_of_memory.h"

static const struct {
	const char *name;
	int (*run)(int argc, char **argv);
} commands[] = {
	{"record", run_record}, {"report", run_report}, {"diff", run_diff}, {"top", run_top},
	{"doctor", run_doctor}, {"daemon", run_daemon}, {"ctl", run_ctl},
};

/* Were one of them closed, our messages would go into the next file that we open. */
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
	handle_lack_of_memory();
	fill_standard_descriptors();
	log_set_notice_handler(print_notice);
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
