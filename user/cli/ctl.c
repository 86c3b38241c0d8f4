/* profbpf ctl: steer a running daemon. */
#include <ctype.h>
#include <errno.h>
#include <sys/socket.h>

#include "base/text.h"
#include "cli/arguments.h"
#include "cli/cli.h"
#include "daemon/control.h"
#include "daemon/ctl_requests.h"

static const char *verb_of(const struct options *own, const settings *changes)
{
	char *verb = own->operands.count ? (char *)*own->operands.items : NULL;

	if (!verb)
		usage_error("ctl needs status, pause, resume, stop, add or remove");
	for (char *at = verb; *at; at++)
		*at = (char)tolower((u8)*at);
	if (!is_listed("status,pause,resume,stop,add,remove", verb))
		usage_error("ctl takes status, pause, resume, stop, add or remove, not '%s'", verb);
	if (own->operands.count > 1)
		usage_error("unexpected argument '%s'; a change is an option, which 'ctl add' "
			    "takes with its dashes",
			    own->operands.items[1]);
	if (is_listed("add,remove", verb) && !changes->count)
		usage_error("ctl %s needs an option, such as %s", verb,
			    list_options(OPTION_RECORDS, true));
	if (!is_listed("add,remove", verb) && changes->count)
		usage_error("--%s goes with add or remove", changes->items->name);
	return verb;
}

static int ask(const char *path, const char *verb, struct buffer *packet)
{
	struct error error;
	auto_close int daemon = control_connect(path, &error);

	if (daemon < 0 && errno == ECONNREFUSED && !strcmp(verb, "stop")) {
		say("No daemon is listening at %s", path);
		return EXIT_DONE;
	}
	if (daemon < 0)
		return fail_with(&error);
	if (packet->size > MAX_CONTROL_PACKET ||
	    send(daemon, packet->data, packet->size, MSG_NOSIGNAL) < 0 ||
	    !control_receive(daemon, packet)) {
		error_set(&error, "the daemon at %s did not answer", path);
		return fail_with(&error);
	}
	if (*packet->data)
		say("profbpf: %s", packet->data + 1);
	else if (packet->data[1] && strcmp(verb, "status") != 0)
		say("Warning: %s", packet->data + 1);
	else
		fputs((const char *)packet->data + 1, stdout);
	return *packet->data;
}

int run_ctl(int argc, char **argv)
{
	struct command_line command = {
		"profbpf ctl", IN_CTL, "status|pause|resume|stop\nadd|remove OPTION...",
		"Steers a running daemon, and returns once the change has taken effect. Repeating "
		"a command is harmless. Needs root.\v"
		"Paused, the daemon has nothing in the kernel. With remove, an option without a "
		"value stands for all of its kind. What add and remove change lasts until the "
		"daemon reloads or ends."};
	auto_buffer struct buffer packet = {0};
	auto_settings settings given = {0}, own = {0}, changes = {0};
	struct error error;

	for (int i = 1; i < argc; i++)
		command.has_optional_values |= !strcmp(argv[i], "remove");
	read_arguments(&command, argc, argv, &given);
	/* The daemon parses the changes, together with its other settings. */
	vec_for_each(setting, &given)
		settings_add(daemon_option_flags(setting->name) & OPTION_CHANGEABLE ? &changes
										    : &own,
			     setting->name, setting->value, NULL);

	auto_options struct options *options = options_create(IN_CTL, &own, NULL, &error);

	if (!options)
		usage_error("%s", error.message);

	const char *verb = verb_of(options, &changes);

	if (!strcmp(options->output.summary_format, "json") && !strcmp(verb, "status"))
		settings_add(&changes, "json", NULL, NULL);
	encode_request(&packet, verb, &changes);
	return ask(options->daemon.socket, verb, &packet);
}
