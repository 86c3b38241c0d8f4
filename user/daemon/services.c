#include "daemon/services.h"

#include <poll.h>
#include <sys/socket.h>

#include "base/log.h"
#include "base/units.h"
#include "daemon/push_sender.h"
#include "daemon/pusher.h"
#include "daemon/server.h"
#include "options/secrets.h"
#include "os/clock.h"
#include "os/command.h"

#define STARTING_MS 20000
#define FLUSHING_MS 3000
#define RETRY_INTERVAL (5 * NS_PER_SECOND)

static void close_descriptor(int *fd)
{
	cleanup_fd(fd);
	*fd = -1;
}

static void stop_both(struct services *services)
{
	child_kill(&services->server);
	if (services->pusher.pid) {
		/* Unlike a message, this gets through however many wait there. */
		shutdown(services->pusher.channel, SHUT_WR);
		poll(&(struct pollfd){services->pusher.channel, POLLIN}, 1, FLUSHING_MS);
	}
	child_kill(&services->pusher);
	services->stats->own_memory[ROLE_SERVER] = services->stats->own_memory[ROLE_PUSHER] = 0;
}

void services_deinit(struct services *services)
{
	const struct daemon_stats *stats = services->stats;

	stop_both(services);
	if (stats->pushes &&
	    max_u64(stats->loaded_until, stats->window_ended_at) > stats->pushed_until)
		log_notice("Warning: what was recorded from %s on has not been pushed; the next "
			   "start will do that",
			   format_utc(stats->pushed_until).text);
	close_descriptor(&services->listener);
	close_descriptor(&services->next_listener);
	close_descriptor(&services->cursor);
	free(services->listening_on);
}

bool services_prepare(struct services *services, const struct daemon_options *options,
		      struct error *error)
{
	bool is_same = options->listen && !strcmp(options->listen, services->listening_on ?: "");

	close_descriptor(&services->next_listener);
	if (is_same && !server_may_listen(services->listener, options, error))
		return false;
	if (options->listen && !is_same &&
	    (services->next_listener = server_listen(options, error)) < 0)
		return false;
	if (options->push_url && services->cursor < 0)
		services->cursor =
			push_cursor_open(options, services->directory, services->stats, error);
	return !options->push_url || services->cursor >= 0;
}

struct service {
	const struct services *services;
	const char *name;
	bool (*run)(const struct daemon_options *options, struct daemon_stats *stats, int kept,
		    int channel, struct error *error);
	int kept; /* the one descriptor that it inherits */
};

static int run_service(void *context, int channel)
{
	const struct service *service = context;
	struct error error;

	drop_privileges();
	if (!service->run(service->services->options, service->services->stats, service->kept,
			  channel, &error))
		send_message(channel, MESSAGE_FAILED, error.message, -1);
	return 0;
}

static bool start(struct child *child, struct service service, struct error *error)
{
	struct message message = {0};

	if (!child_start(child, service.name, run_service, &service, service.kept, error))
		return false;
	if (poll(&(struct pollfd){child->channel, POLLIN}, 1, STARTING_MS) > 0)
		message = receive_message(child->channel);
	if (message.kind == MESSAGE_STARTED)
		return true;
	child_kill(child);
	return message.kind ? error_set(error, "%s", message.text.message)
			    : error_set(error, "%s did not start", service.name);
}

static bool start_missing(struct services *services, struct error *error)
{
	struct service server = {services, "profbpf-server", run_server, services->listener};
	struct service pusher = {services, "profbpf-pusher", run_pusher, services->cursor};
	bool serves = !services->options->listen || services->server.pid ||
		      start(&services->server, server, error);
	bool pushes = !services->options->push_url || services->pusher.pid ||
		      start(&services->pusher, pusher, error);

	services->stats->pusher_is_down = !pushes;
	services->retry_at = serves && pushes ? 0 : monotonic_now() + RETRY_INTERVAL;
	return serves && pushes;
}

bool services_start(struct services *services, const struct daemon_options *options,
		    struct error *error)
{
	stop_both(services);
	services->options = options;
	services->stats->pushes = options->push_url;
	warn_if_exposed(options->token_file);
	warn_if_exposed(options->push_headers_file);
	warn_if_exposed(options->push_cert_file);
	if (!options->listen || services->next_listener >= 0) {
		close_descriptor(&services->listener);
		services->listener = take_fd(&services->next_listener);
		free(services->listening_on);
		services->listening_on = options->listen ? xstrdup(options->listen) : NULL;
	}
	if (!start_missing(services, error))
		return false;
	if (options->listen) {
		auto_free char *address = server_address(services->listener);

		log_notice("Serving http://%s/", address);
	}
	return true;
}

u64 services_tick(struct services *services)
{
	struct error error;

	if (services->retry_at && monotonic_now() >= services->retry_at &&
	    !start_missing(services, &error))
		log_notice("Warning: %s", error.message);
	return services->retry_at ?: UINT64_MAX;
}

void services_reap(struct services *services, pid_t pid, int status)
{
	bool is_server = pid == services->server.pid;

	if (!is_server && pid != services->pusher.pid)
		return;
	log_notice("Warning: the %s ended with status %d, and will be started again",
		   is_server ? "server" : "pusher", exit_status_of(status));
	services->stats->pusher_is_down |= !is_server;
	child_forget(is_server ? &services->server : &services->pusher);
	services->retry_at = monotonic_now() + NS_PER_SECOND;
}
