/* profbpf ctl: steer a running daemon. */
#include <errno.h>
#include <sys/socket.h>

#include "base/text.h"
#include "cli/ctl_requests.h"
#include "cli/probe_options.h"
#include "daemon/control.h"

enum { OPTION_SOCKET = 0x800, OPTION_FORMAT, OPTION_OFF_CPU, OPTION_SLOWER_THAN };

static const char *const verbs[] = {"status", "pause", "resume", "stop", "add", "remove", NULL};

static void list_options(option_list *options)
{
	static const struct argp_option own[] = {
		{"socket", OPTION_SOCKET, "PATH", 0, "The daemon's (default " DEFAULT_SOCKET ")",
		 1},
		{"format", OPTION_FORMAT, "NAME", 0, "Of the status: table (default) or json", 1},
		{.doc = "For add and remove:", .group = 2},
		{"off-cpu", OPTION_OFF_CPU, NULL, 0, "Time blocked, and time waiting for a CPU"},
		{"slower-than", OPTION_SLOWER_THAN, "TIME", 0,
		 "Store only the calls that take this long"},
	};

	for (size_t i = 0; i < ARRAY_SIZE(own); i++)
		vec_push(options, own[i]);
	for (const struct argp_option *option = probe_argp.options; option->name || option->doc;
	     option++)
		if (option->name && is_listed(CHANGEABLE_OPTIONS, option->name))
			vec_push(options, *option);
	vec_push(options, {0});
}

static void read_arguments(settings *list, int argc, char **argv)
{
	option_list options = {0};
	bool removes = false;

	list_options(&options);
	for (int i = 1; i < argc; i++)
		removes |= !strcmp(argv[i], "remove");

	struct argp argp = {options.items,
			    .args_doc = "status|pause|resume|stop\nadd|remove OPTION...",
			    .doc = "Steers a running daemon, and returns once the change has taken "
				   "effect. Repeating a command is harmless. Needs root.\v"
				   "Paused, the daemon has nothing in the kernel. With remove, an "
				   "option without a value stands for all of its kind. What add "
				   "and remove change lasts until the daemon reloads or ends."};

	settings_from_arguments(list, &argp, "profbpf ctl", argc, argv, removes);
	vec_deinit(&options);
}

/* Takes it out of the list. The caller frees it. */
static char *take_value(settings *list, const char *name, const char *otherwise)
{
	const struct option_setting *setting = settings_find(list, name);
	char *value = xstrdup(setting && setting->value ? setting->value : otherwise);

	settings_remove(list, name, NULL);
	return value;
}

static const char *take_verb(settings *list)
{
	const char *verb = NULL;

	vec_for_each(setting, list) {
		if (!*setting->name && verb)
			usage_error("unexpected argument '%s'; a change is an option, as in 'ctl "
				    "add --calls %s'",
				    setting->value, setting->value);
		if (!*setting->name)
			verb = verbs[parse_choice("ctl", setting->value, verbs)];
	}
	if (!verb)
		usage_error("ctl needs status, pause, resume, stop, add or remove");
	settings_remove(list, "", NULL);
	if (is_listed("add,remove", verb) && !list->count)
		usage_error("ctl %s needs an option, such as --coro or --calls PATTERN", verb);
	if (!is_listed("add,remove", verb) && list->count)
		usage_error("--%s goes with add or remove", list->items->name);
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
	static const char *const formats[] = {"table", "json", NULL};
	auto_buffer struct buffer packet = {0};
	settings list = {0};

	read_arguments(&list, argc, argv);

	auto_free char *path = take_value(&list, "socket", DEFAULT_SOCKET);
	auto_free char *format = take_value(&list, "format", "table");
	const char *verb = take_verb(&list);

	if (parse_choice("--format", format, formats) && !strcmp(verb, "status"))
		settings_add(&list, "json", NULL, NULL);
	encode_request(&packet, verb, &list);
	settings_deinit(&list);
	return ask(path, verb, &packet);
}
