/* profbpf top: a live view in the terminal. */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>

#include "base/units.h"
#include "cli/arguments.h"
#include "cli/cli.h"
#include "output/format.h"
#include "pipeline/session.h"
#include "tui/terminal.h"
#include "tui/top_view.h"

#define KEY_DELAY (100 * NS_PER_MS) /* keys are read between batches */

/* The terminal is given back on Ctrl-Z, and that happens in the collector's thread. */
static pthread_mutex_t screen_lock = PTHREAD_MUTEX_INITIALIZER;

static const struct command_line command = {
	"profbpf top", IN_TOP, TARGET_USAGE,
	"Shows live where a program spends its time. Saves nothing. Needs root.\v"
	"Keys: Tab for another section, / to filter, s to sort, Enter for callers, p to "
	"pause, ? for the rest, q to quit.\n"
	"A command gets /dev/null in place of the terminal, and q leaves it running."};

/* The command is forked here. With the terminal, it would take our keys and write over the view. */
static bool init_without_terminal(struct session *session, struct target_options *target,
				  struct stream *stream, struct error *error)
{
	auto_close int null = open("/dev/null", O_RDWR | O_CLOEXEC);
	int saved[STDERR_FILENO + 1];

	for (int fd = 0; fd <= STDERR_FILENO; fd++) {
		saved[fd] = target->command && isatty(fd) ? fcntl(fd, F_DUPFD_CLOEXEC, 0) : -1;
		if (saved[fd] >= 0)
			dup2(null, fd);
	}

	bool succeeded = session_init(session, target, stream, error);

	for (int fd = 0; fd <= STDERR_FILENO; fd++) {
		if (saved[fd] >= 0)
			dup2(saved[fd], fd);
		cleanup_fd(&saved[fd]);
	}
	return succeeded;
}

static bool step_unlocked(struct session *session)
{
	pthread_mutex_unlock(&screen_lock);

	bool goes_on = live_step(session->live);

	pthread_mutex_lock(&screen_lock);
	return goes_on;
}

static void show_run(struct session *session)
{
	struct activity *activity = activity_create(&session->stream->results);
	struct top_view view;
	bool is_watched = true;

	stream_add_sink(session->stream, &activity->sink);
	live_expect_outputs(session->live);
	pthread_mutex_lock(&screen_lock);
	terminal_open();
	top_view_init(&view, activity);
	while (is_watched && step_unlocked(session))
		is_watched = top_view_step(&view);
	top_view_deinit(&view);
	terminal_close();
	pthread_mutex_unlock(&screen_lock);
	if (is_watched)
		return;
	/* The session takes this as a request to stop that was not meant for the command. */
	kill(getpid(), SIGTERM);
	while (live_step(session->live))
		;
}

int run_top(int argc, char **argv)
{
	auto_options struct options *options = parse_arguments(&command, argc, argv);
	struct target_options *target = &options->target;
	SCOPED(stream) stream;
	SCOPED(session) session;
	const struct results *results = &stream.results;
	struct error error;

	if (target->collector.probes.only_lists)
		usage_error("--list shows no view; leave out 'top'");
	target->collector.max_delay_ns = KEY_DELAY;
	target->collector.suspend_lock = &screen_lock;
	stream_init(&stream);
	stream.results.type = weight_type_named(options->output.type);
	if (!init_without_terminal(&session, target, &stream, &error) ||
	    !terminal_prepare(&error) || !session_start(&session, &error))
		return fail_with(&error);
	say("Profiling %s%s; q quits", catalog_string(&results->catalog, results->run.target),
	    format_rate(results->run.frequency_hz).text);
	session_warn(&session);
	if (!session_release_command(&session, &error))
		return fail_with(&error);
	show_run(&session);

	bool was_stopped = poll(&(struct pollfd){session.signals, POLLIN}, 1, 0) > 0;

	/* The view went away unasked, perhaps before anyone could read it. */
	if (!was_stopped) {
		print_summary_as("table", stdout, results, &(struct view_options){0},
				 terminal_width(STDOUT_FILENO));
		fflush(stdout);
	}
	session_detach(&session);

	int status = session_await_command(&session);

	if (status && !was_stopped)
		say("%s exited with status %d; to see what it prints, use 'profbpf record'",
		    *target->command, status);
	return status;
}
