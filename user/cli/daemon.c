/* profbpf daemon: profile all the time. */
#include "daemon/daemon.h"
#include "cli/arguments.h"
#include "cli/cli.h"

static const struct command_line command = {
	"profbpf daemon", IN_DAEMON, TARGET_USAGE "\n--config FILE",
	"Profiles all the time, into a directory that it keeps within an age and a size. Needs "
	"root.\v"
	"Read what it has recorded with 'profbpf report DIR --from -15m', and steer it with "
	"'profbpf ctl'. --max-overhead is 2 unless given."};

int run_daemon(int argc, char **argv)
{
	auto_settings settings given = {0}, all = {0};
	char **target = read_arguments(&command, argc, argv, &given);
	struct error error;
	struct options *options = gather_settings(&given, &all, &error)
					  ? options_create(IN_DAEMON, &all, target, &error)
					  : NULL;

	if (!options)
		usage_error("%s", error.message);
	return supervise(options, &given);
}
