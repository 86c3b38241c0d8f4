#include "daemon/daemon.h"

#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>

#include "base/log.h"
#include "daemon/control.h"
#include "daemon/ctl_requests.h"
#include "daemon/retention.h"

#define MAX_CLIENTS 64

struct client {
	int socket;
	struct buffer packet; /* empty until its request has come */
	struct ctl_request request;
	bool is_begun;
};

struct daemon {
	const settings *given; /* on the command line */
	struct supervisor supervisor;
	int control, signals;
	VEC(struct client) clients; /* in the order in which they came */
	bool wants_reload;
	u64 ends_at;
};

static bool catch_signals(struct daemon *daemon, struct error *error)
{
	static const int caught[] = {SIGINT, SIGTERM, SIGHUP, SIGCHLD};
	sigset_t set;

	sigemptyset(&set);
	for (size_t i = 0; i < ARRAY_SIZE(caught); i++)
		sigaddset(&set, caught[i]);
	sigprocmask(SIG_BLOCK, &set, NULL);
	signal(SIGCHLD, SIG_DFL);
	signal(SIGPIPE, SIG_IGN);
	daemon->signals = signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
	return daemon->signals >= 0 || error_errno(error, "cannot catch signals");
}

static void take_signals(struct daemon *daemon)
{
	for (struct signalfd_siginfo received;
	     read(daemon->signals, &received, sizeof(received)) > 0;) {
		if (received.ssi_signo == SIGHUP)
			daemon->wants_reload = true;
		else if (received.ssi_signo != SIGCHLD)
			supervisor_stop(&daemon->supervisor);
	}
	supervisor_reap(&daemon->supervisor);
}

/* Without text, it gets no reply. */
static void end_client(struct daemon *daemon, size_t index, int status, const char *text)
{
	struct client *client = &daemon->clients.items[index];

	if (text)
		control_reply(client->socket, status, text);
	close(client->socket);
	settings_deinit(&client->request.settings);
	buffer_deinit(&client->packet);
	memmove(client, client + 1, (--daemon->clients.count - index) * sizeof(*client));
}

static void take_request(struct daemon *daemon, size_t index)
{
	struct supervisor *supervisor = &daemon->supervisor;
	struct client *client = &daemon->clients.items[index];

	if (!control_receive(client->socket, &client->packet)) {
		end_client(daemon, index, EXIT_FAILURE, NULL);
		return;
	}
	decode_request(&client->packet, &client->request);
	if (!strcmp(client->request.verb, "stop")) {
		supervisor_stop(supervisor);
	} else if (!strcmp(client->request.verb, "status")) {
		if (supervisor->has_started)
			enforce_retention(&supervisor->current->daemon, supervisor->directory,
					  supervisor->stats);

		auto_free char *text = describe_status(
			supervisor, settings_find(&client->request.settings, "json"));

		end_client(daemon, index, EXIT_SUCCESS, text);
	}
}

static void reload(struct daemon *daemon)
{
	settings list = {0};
	struct error error;

	daemon->wants_reload = false;
	if (gather_settings(daemon->given, &list, &error))
		supervisor_change(&daemon->supervisor, &list, true);
	else
		log_notice("Warning: %s; all stays as it was", error.message);
	settings_deinit(&list);
}

/* Changes take turns. Returns whether it has done anything. */
static bool serve_next(struct daemon *daemon)
{
	struct supervisor *supervisor = &daemon->supervisor;
	struct client *waiting = NULL;

	if (!supervisor_is_settled(supervisor))
		return false;
	vec_for_each(client, &daemon->clients) {
		const char *failure = supervisor->failure.message;

		if (client->is_begun) {
			end_client(daemon, client - daemon->clients.items,
				   *failure ? EXIT_FAILURE : EXIT_SUCCESS,
				   *failure ? failure : supervisor->warning.message);
			return true;
		}
		waiting = waiting ?: client->packet.size ? client : NULL;
	}
	if (daemon->wants_reload) {
		reload(daemon);
		return true;
	}
	if (waiting) {
		waiting->is_begun = true;
		begin_request(supervisor, &waiting->request);
	}
	return waiting;
}

static void wait_for_input(struct daemon *daemon, u64 due)
{
	enum { SIGNALS, CONTROL, RECORDER, NEXT, CLIENTS };
	struct supervisor *supervisor = &daemon->supervisor;
	struct child *children[] = {[RECORDER] = &supervisor->recorder, [NEXT] = &supervisor->next};
	size_t count = daemon->clients.count;
	struct pollfd waits[CLIENTS + MAX_CLIENTS] = {
		{daemon->signals, POLLIN}, {count < MAX_CLIENTS ? daemon->control : -1, POLLIN}};
	u64 left = due - min_u64(due, monotonic_now());

	for (size_t i = RECORDER; i < CLIENTS; i++)
		waits[i] = (struct pollfd){
			children[i]->pid && !children[i]->has_hung_up ? children[i]->channel : -1,
			POLLIN};
	for (size_t i = 0; i < count; i++)
		waits[CLIENTS + i] = (struct pollfd){
			daemon->clients.items[i].packet.size ? -1 : daemon->clients.items[i].socket,
			POLLIN};
	poll(waits, CLIENTS + count, (int)min_u64(left / NS_PER_MS + 1, INT32_MAX));

	for (size_t i = RECORDER; i < CLIENTS; i++)
		supervisor_receive(supervisor, children[i]);
	take_signals(daemon);
	for (size_t i = count; i--;)
		if (waits[CLIENTS + i].revents)
			take_request(daemon, i);

	int accepted = waits[CONTROL].revents ? control_accept(daemon->control) : -1;

	if (accepted >= 0)
		vec_push(&daemon->clients, {accepted});
}

static void loop(struct daemon *daemon)
{
	struct supervisor *supervisor = &daemon->supervisor;

	for (;;) {
		if (!daemon->ends_at && supervisor->has_started &&
		    supervisor->current->daemon.duration_ns)
			daemon->ends_at = monotonic_now() + supervisor->current->daemon.duration_ns;
		if (daemon->ends_at && monotonic_now() >= daemon->ends_at)
			supervisor_stop(supervisor);

		u64 due = supervisor_tick(supervisor);

		if (supervisor_has_stopped(supervisor))
			return;
		if (!serve_next(daemon))
			wait_for_input(daemon, daemon->ends_at && !supervisor->is_stopping
						       ? min_u64(due, daemon->ends_at)
						       : due);
	}
}

int supervise(struct options *options, const settings *given)
{
	struct daemon *daemon = &(struct daemon){given, .control = -1, .signals = -1};
	struct supervisor *supervisor = &daemon->supervisor;
	auto_free char *socket = xstrdup(options->daemon.socket);
	struct error error;

	if (supervisor_init(supervisor, options, &error) && catch_signals(daemon, &error) &&
	    (daemon->control = control_listen(socket, &error)) >= 0 &&
	    services_start(&supervisor->services, &options->daemon, &error))
		loop(daemon);
	else
		supervisor_fail(supervisor, &error);
	if (daemon->control >= 0)
		unlink(socket);
	supervisor_deinit(supervisor);
	/* Whoever has asked it to stop may start another at once. */
	while (daemon->clients.count) {
		bool has_asked = !strcmp(daemon->clients.items->request.verb ?: "", "stop");

		end_client(daemon, 0, has_asked ? EXIT_SUCCESS : EXIT_FAILURE,
			   has_asked ? "" : "the daemon has stopped");
	}
	cleanup_fd(&daemon->control);
	cleanup_fd(&daemon->signals);
	vec_deinit(&daemon->clients);
	return supervisor->exit_status;
}
