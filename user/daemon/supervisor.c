#include "daemon/supervisor.h"

#include <poll.h>
#include <signal.h>
#include <sys/wait.h>

#include "base/log.h"
#include "collect/checks.h"
#include "daemon/retention.h"

#define ENDING_TIME (20 * NS_PER_SECOND) /* after which a recorder is killed */
#define LAST_COMMANDS_TIME (5 * NS_PER_SECOND)
#define FIRST_BACKOFF (250 * NS_PER_MS)
#define MAX_BACKOFF (60 * NS_PER_SECOND)
#define RETENTION_INTERVAL (60 * NS_PER_SECOND)

bool supervisor_init(struct supervisor *supervisor, struct options *options, struct error *error)
{
	struct target_options *target = &options->target;

	*supervisor = (struct supervisor){options, .stats = stats_create(), .directory = -1};
	supervisor->services = (struct services){supervisor->stats, -1, .listener = -1,
						 .next_listener = -1, .cursor = -1};
	if (!check_privileges(error) ||
	    (target->command && !hold_command(target, &supervisor->command, error)))
		return false;
	named_processes_learn(&supervisor->named, &target->pids);
	supervisor->services.directory = supervisor->directory =
		claim_directory(options->daemon.directory, error);
	return supervisor->directory >= 0 &&
	       services_prepare(&supervisor->services, &options->daemon, error);
}

void supervisor_deinit(struct supervisor *supervisor)
{
	child_kill(&supervisor->next);
	child_kill(&supervisor->recorder);
	child_kill(&supervisor->leaving);
	services_deinit(&supervisor->services);
	exec_queue_deinit(&supervisor->commands);
	if (supervisor->has_started && supervisor->command.pid)
		log_notice("%s (PID %u) is left running", supervisor->command.name,
			   supervisor->command.pid);
	command_deinit(&supervisor->command);
	cleanup_fd(&supervisor->directory);
	map_deinit(&supervisor->named.start_ticks);
	options_destroy(supervisor->candidate);
	options_destroy(supervisor->current);
}

static void drop_candidate(struct supervisor *supervisor)
{
	options_destroy(supervisor->candidate);
	supervisor->candidate = NULL;
}

static void adopt_candidate(struct supervisor *supervisor)
{
	struct options *old = supervisor->current;
	struct error error;

	supervisor->current = supervisor->candidate;
	supervisor->candidate = NULL;
	supervisor->services.options = &supervisor->current->daemon;
	supervisor->retention_due = 0;
	if (supervisor->is_reload) {
		if (!services_start(&supervisor->services, &supervisor->current->daemon, &error))
			log_notice("Warning: %s", error.message);
		log_notice("The new settings are in effect");
	}
	options_destroy(old);
}

static void retry_later(struct supervisor *supervisor)
{
	bool had_lasted =
		monotonic_now() > supervisor->started_at + MAX_BACKOFF && !supervisor->retry_at;

	supervisor->backoff =
		had_lasted ? FIRST_BACKOFF
			   : min_u64(supervisor->backoff * 2 ?: FIRST_BACKOFF, MAX_BACKOFF);
	supervisor->retry_at = monotonic_now() + supervisor->backoff;
}

static void fail_change(struct supervisor *supervisor, const char *why)
{
	error_set(&supervisor->failure, "%s", why);
	if (!supervisor->has_started) {
		supervisor_fail(supervisor, &supervisor->failure);
	} else if (supervisor->candidate || supervisor->is_resuming) {
		log_notice("Warning: %s; all stays as it was", why);
	} else {
		log_notice("Warning: %s; trying again later", why);
		retry_later(supervisor);
	}
	supervisor->is_paused |= supervisor->is_resuming;
	supervisor->is_resuming = false;
	drop_candidate(supervisor);
}

static void start_next(struct supervisor *supervisor)
{
	struct recorder_setup setup = {supervisor->candidate ?: supervisor->current,
				       &supervisor->named, supervisor->stats, supervisor->directory,
				       !supervisor->has_started};
	struct error error;

	supervisor->is_next_ready = supervisor->is_next_begun = false;
	if (supervisor->has_started &&
	    named_processes_are_gone(&supervisor->named, &setup.options->target.pids)) {
		fail_change(supervisor, "the target has exited");
		if (!supervisor->recorder.pid)
			supervisor_stop(supervisor);
	} else if (!child_start(&supervisor->next, "profbpf-record", run_recorder, &setup,
				supervisor->directory, &error)) {
		fail_change(supervisor, error.message);
	}
}

static void take_start(struct supervisor *supervisor, const char *target)
{
	bool is_first = !supervisor->has_started;
	struct error error;

	supervisor->recorder = supervisor->next;
	supervisor->next = (struct child){0};
	supervisor->has_started = true;
	supervisor->is_recorder_ending = supervisor->has_recorder_ended = false;
	supervisor->is_resuming = supervisor->wants_successor = false;
	supervisor->started_at = monotonic_now();
	supervisor->retry_at = 0;
	error_set(&supervisor->target, "%s", target);
	if (supervisor->candidate)
		adopt_candidate(supervisor);
	if (is_first && supervisor->command.pid && !command_release(&supervisor->command, &error))
		supervisor_fail(supervisor, &error);
}

static void take_message(struct supervisor *supervisor, struct child *child,
			 const struct message *message)
{
	switch (message->kind) {
	case MESSAGE_READY:
		supervisor->is_next_ready = true;
		supervisor->warning = message->text;
		break;
	case MESSAGE_STARTED:
		take_start(supervisor, message->text.message);
		break;
	case MESSAGE_FAILED:
		child_kill(child);
		fail_change(supervisor, message->text.message);
		break;
	case MESSAGE_WINDOW:
		if (message->descriptor >= 0)
			exec_queue_add(&supervisor->commands, message->descriptor,
				       supervisor->stats);
		if (supervisor->services.pusher.pid)
			send_message(supervisor->services.pusher.channel, MESSAGE_WINDOW, "", -1);
		break;
	case MESSAGE_NEW_FILE:
		supervisor->retention_due = 0;
		break;
	case MESSAGE_REPLACE:
		log_notice("Starting afresh, as %s", message->text.message);
		supervisor->wants_successor = true;
		break;
	case MESSAGE_ENDED:
		/* Unless it was asked to, its target has exited or someone has pressed Ctrl-C. */
		if (!supervisor->is_recorder_ending)
			supervisor_stop(supervisor);
		supervisor->has_recorder_ended = true;
		break;
	default:
		child->has_hung_up = true;
	}
}

void supervisor_receive(struct supervisor *supervisor, struct child *child)
{
	while (child->pid && !child->has_hung_up &&
	       poll(&(struct pollfd){child->channel, POLLIN}, 1, 0) > 0) {
		struct message message = receive_message(child->channel);

		take_message(supervisor, child, &message);
	}
}

static void reap_recorder(struct supervisor *supervisor, pid_t pid, int status)
{
	auto_free char *what =
		xasprintf("the recorder ended with status %d", exit_status_of(status));

	if (pid == supervisor->next.pid) {
		child_forget(&supervisor->next);
		fail_change(supervisor, what);
	} else if (pid == supervisor->leaving.pid) {
		child_forget(&supervisor->leaving);
	} else if (pid == supervisor->recorder.pid) {
		child_forget(&supervisor->recorder);
		if (supervisor->is_recorder_ending || supervisor->has_recorder_ended)
			return;
		log_notice("Warning: %s, and will be started again", what);
		supervisor->stats->restarts++;
		retry_later(supervisor);
	}
}

void supervisor_reap(struct supervisor *supervisor)
{
	for (siginfo_t ended = {0};
	     !waitid(P_ALL, 0, &ended, WEXITED | WNOHANG | WNOWAIT) && ended.si_pid;
	     ended.si_pid = 0) {
		pid_t pid = ended.si_pid;
		int status;

		/* Its last messages come first, and may already have had it reaped. */
		supervisor_receive(supervisor, &supervisor->next);
		supervisor_receive(supervisor, &supervisor->recorder);
		if (waitpid(pid, &status, WNOHANG) != pid)
			continue;
		if (pid == supervisor->commands.running) {
			exec_queue_reap(&supervisor->commands, status, supervisor->stats);
		} else if (pid == (pid_t)supervisor->command.pid) {
			supervisor->command.pid = 0;
			supervisor->exit_status = supervisor->exit_status ?: exit_status_of(status);
			supervisor_stop(supervisor);
		}
		services_reap(&supervisor->services, pid, status);
		reap_recorder(supervisor, pid, status);
	}
}

static void end_recorder(struct supervisor *supervisor)
{
	if (!supervisor->recorder.pid || supervisor->is_recorder_ending)
		return;
	supervisor->is_recorder_ending = true;
	supervisor->kill_at = monotonic_now() + ENDING_TIME;
	kill(supervisor->recorder.pid, SIGTERM);
	kill(supervisor->recorder.pid, SIGCONT);
}

static bool needs_next(const struct supervisor *supervisor)
{
	return !supervisor->is_paused && !supervisor->is_stopping && !supervisor->next.pid &&
	       (supervisor->candidate || supervisor->wants_successor || !supervisor->recorder.pid);
}

static u64 tick_recorders(struct supervisor *supervisor, u64 now)
{
	if (supervisor->has_recorder_ended && supervisor->recorder.pid &&
	    !supervisor->leaving.pid) {
		supervisor->leaving = supervisor->recorder;
		supervisor->recorder = (struct child){0};
	}
	if (needs_next(supervisor) && (supervisor->candidate || now >= supervisor->retry_at))
		start_next(supervisor);
	if (supervisor->is_paused || supervisor->is_stopping ||
	    (supervisor->next.pid && supervisor->is_next_ready))
		end_recorder(supervisor);
	if (supervisor->next.pid && supervisor->is_next_ready && !supervisor->is_next_begun &&
	    !supervisor->recorder.pid) {
		supervisor->is_next_begun = true;
		send_message(supervisor->next.channel, MESSAGE_BEGIN, "", -1);
	}

	struct child *ending = supervisor->leaving.pid		? &supervisor->leaving
			       : supervisor->is_recorder_ending ? &supervisor->recorder
								: NULL;

	if (!ending || !ending->pid)
		return needs_next(supervisor) ? supervisor->retry_at : UINT64_MAX;
	if (now < supervisor->kill_at)
		return supervisor->kill_at;
	kill(ending->pid, SIGKILL);
	return now + NS_PER_SECOND;
}

static bool has_recorders(const struct supervisor *supervisor)
{
	return supervisor->recorder.pid || supervisor->next.pid || supervisor->leaving.pid;
}

static enum daemon_phase phase_of(const struct supervisor *supervisor)
{
	if (supervisor->is_stopping)
		return DAEMON_STOPPING;
	if (supervisor->recorder.pid ||
	    (supervisor->next.pid && supervisor->is_next_begun && supervisor->leaving.pid))
		return DAEMON_RUNNING;
	return supervisor->is_paused  ? DAEMON_PAUSED
	       : supervisor->retry_at ? DAEMON_FAILING
				      : DAEMON_STARTING;
}

u64 supervisor_tick(struct supervisor *supervisor)
{
	const struct daemon_options *options = &supervisor->current->daemon;
	u64 now = monotonic_now(), due = tick_recorders(supervisor, now);

	if (supervisor->has_started && now >= supervisor->retention_due) {
		enforce_retention(options, supervisor->directory, supervisor->stats);
		stats_account(supervisor->stats, ROLE_SUPERVISOR);
		supervisor->retention_due = now + min_u64(RETENTION_INTERVAL, options->keep_ns / 4);
	}
	if (supervisor->is_stopping && has_recorders(supervisor))
		supervisor->commands_end_at = now + LAST_COMMANDS_TIME;
	supervisor->stats->phase = phase_of(supervisor);
	due = min_u64(due,
		      exec_queue_tick(&supervisor->commands, options->exec, supervisor->stats));
	if (supervisor->is_stopping)
		return min_u64(due, supervisor->commands_end_at);
	if (supervisor->has_started)
		due = min_u64(due, supervisor->retention_due);
	return min_u64(due, services_tick(&supervisor->services));
}

bool supervisor_is_settled(const struct supervisor *supervisor)
{
	return supervisor->has_started && !supervisor->next.pid && !supervisor->leaving.pid &&
	       !supervisor->candidate && !supervisor->is_resuming && !supervisor->is_stopping &&
	       !(supervisor->recorder.pid &&
		 (supervisor->is_paused || supervisor->is_recorder_ending));
}

void supervisor_pause(struct supervisor *supervisor, bool pauses)
{
	*supervisor->failure.message = '\0';
	if (pauses && !supervisor->is_paused)
		log_notice("Pausing");
	supervisor->is_resuming = !pauses && supervisor->is_paused;
	supervisor->is_paused = pauses;
	supervisor->retry_at = 0;
}

static bool check_candidate(struct supervisor *supervisor, struct error *error)
{
	const struct daemon_options *old = &supervisor->current->daemon,
				    *new = &supervisor->candidate->daemon;
	struct target_options *target = &supervisor->candidate->target;

	if (strcmp(old->directory, new->directory) != 0 || strcmp(old->socket, new->socket) != 0)
		return error_set(error, "dir and socket change only with a restart");
	if (target->command)
		vec_push(&target->pids, *supervisor->current->target.pids.items);
	named_processes_learn(&supervisor->named, &target->pids);
	return !supervisor->is_reload || services_prepare(&supervisor->services, new, error);
}

void supervisor_change(struct supervisor *supervisor, const settings *list, bool is_reload)
{
	struct error *error = &supervisor->failure;

	*error->message = '\0';
	supervisor->is_reload = is_reload;
	supervisor->candidate =
		options_create(IN_DAEMON, list, supervisor->current->target.command, error);
	if (!supervisor->candidate || !check_candidate(supervisor, error)) {
		log_notice("Warning: %s; all stays as it was", error->message);
		drop_candidate(supervisor);
	} else if (supervisor->is_paused) {
		adopt_candidate(supervisor);
	}
}

void supervisor_stop(struct supervisor *supervisor)
{
	if (!supervisor->is_stopping)
		supervisor->kill_at = monotonic_now() + ENDING_TIME;
	supervisor->is_stopping = true;
	child_kill(&supervisor->next);
}

void supervisor_fail(struct supervisor *supervisor, const struct error *error)
{
	log_notice("profbpf: %s", error->message);
	supervisor->exit_status = EXIT_FAILURE;
	supervisor_stop(supervisor);
}

bool supervisor_has_stopped(const struct supervisor *supervisor)
{
	return supervisor->is_stopping && !has_recorders(supervisor) &&
	       (!supervisor->commands.running || monotonic_now() >= supervisor->commands_end_at);
}
