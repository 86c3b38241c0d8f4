#include "pipeline/session.h"

#include <errno.h>
#include <malloc.h>
#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <sys/utsname.h>

#include "base/log.h"
#include "base/text.h"
#include "collect/checks.h"
#include "collect/source.h"
#include "os/thread.h"

#define MAX_NAMED_TARGETS 3
#define EXIT_GRACE_MS 200
#define LARGE_ALLOCATION (256 * KIB)

static int compare_ids(const void *left, const void *right)
{
	return COMPARE(*(const u32 *)left, *(const u32 *)right);
}

/* Turns thread IDs into their processes', each once, and describes them. */
static bool resolve_pids(struct session *session, struct buffer *description, struct error *error)
{
	struct id_list *pids = &session->target->pids;
	struct process_status status;
	size_t kept = 0;

	vec_for_each(pid, pids) {
		if (!check_process(*pid, &status, error))
			return false;
		*pid = status.pid;
	}
	vec_sort(pids, compare_ids);
	vec_for_each(pid, pids)
		if (!kept || pids->items[kept - 1] != *pid)
			pids->items[kept++] = *pid;
	pids->count = kept;
	for (size_t i = 0; i < min_u64(kept, MAX_NAMED_TARGETS); i++) {
		char name[COMM_SIZE];

		procfs_thread_name(pids->items[i], pids->items[i], name);
		if (!i)
			memcpy(session->name, name, COMM_SIZE);
		buffer_format(description, "%s%s (PID %u)", i ? ", " : "", name, pids->items[i]);
	}
	if (kept > MAX_NAMED_TARGETS)
		buffer_format(description, " and %zu more", kept - MAX_NAMED_TARGETS);
	if (session->target->collector.targets.has_descendants)
		buffer_text(description, kept > 1 ? ", and their children" : " and its children");
	return true;
}

bool hold_command(struct target_options *target, struct command *command, struct error *error)
{
	struct collector_options *collector = &target->collector;
	u32 used = source_needs(collector).used;
	path_list environment = {0};

	find_command_files(*target->command, &collector->command_files);
	for_each_feature(feature)
		if (used & 1U << feature_index(feature) && feature->source->prepare_command)
			feature->source->prepare_command(collector, &collector->command_files,
							 &environment);
	vec_push(&environment, NULL);

	bool is_prepared = command_prepare(command, target->command, environment.items, error);

	vec_free_all(&environment);
	vec_push(&target->pids, command->pid);
	collector->targets.is_before_exec = true;
	return is_prepared;
}

static bool prepare_command(struct session *session, struct buffer *description,
			    struct error *error)
{
	struct target_options *target = session->target;
	const struct probe_request *probes = &target->collector.probes;
	struct source_needs needs = source_needs(&target->collector);

	if (!target->collector.targets.is_before_exec &&
	    !hold_command(target, &session->command, error))
		return false;
	/* A wait would be a slowdown beyond any limit that was set. */
	if (session->command.pid && needs.has_probes && !probes->max_overhead &&
	    !probes->only_lists)
		child_holder_init(&session->holder, session->command.pid, needs.probes.is_exact);
	target->collector.holder = session->holder.helper ? &session->holder : NULL;
	snprintf(session->name, sizeof(session->name), "%s", path_basename(*target->command));
	/* Its arguments are left out: they can hold secrets, and recordings get passed around. */
	buffer_format(description, "%s (PID %u)", *target->command, *target->pids.items);
	return true;
}

static bool resolve_cgroups(struct session *session, struct buffer *description,
			    struct error *error)
{
	struct target_options *target = session->target;

	cgroup_choice_init(&session->cgroups);
	target->collector.targets.cgroups = &session->cgroups;
	vec_for_each(named, &target->cgroups)
		if (!cgroup_choice_add(&session->cgroups, named->kind, named->name, error))
			return false;
	snprintf(session->name, sizeof(session->name), "%s", cgroup_choice_name(&session->cgroups));
	buffer_text(description, buffer_string(&session->cgroups.description));
	return true;
}

static bool resolve_target(struct session *session, struct buffer *description, struct error *error)
{
	const struct target_options *target = session->target;

	if (target->command)
		return prepare_command(session, description, error);
	if (target->cgroups.count)
		return resolve_cgroups(session, description, error);
	if (target->pids.count)
		return resolve_pids(session, description, error);
	snprintf(session->name, sizeof(session->name), "host");
	buffer_text(description, "the whole host");
	return true;
}

struct run target_options_run(const struct target_options *target)
{
	const struct collector_options *collector = &target->collector;
	const struct probe_request *probes = &collector->probes;
	struct run run = source_needs(collector).run;

	run.is_command = target->command;
	run.is_whole_host = target->is_whole_host;
	run.has_gaps = probes->start_at.count || probes->stop_at.count || collector->keep_last_ns;
	run.slower_than_ns = probes->slower_than_ns;
	return run;
}

static void describe_run(struct session *session, const char *description)
{
	struct catalog *catalog = &session->stream->results.catalog;
	struct run *run = &session->stream->results.run;
	auto_buffer struct buffer storage = {0};
	struct utsname system = {0};

	uname(&system);
	*run = target_options_run(session->target);
	run->target = catalog_add_string(catalog, description);
	run->host = catalog_add_string(catalog, system.nodename);
	run->kernel = catalog_add_string(catalog, system.release);
	run->boot_id =
		catalog_add_string(catalog, read_text(&storage, "/proc/sys/kernel/random/boot_id"));
}

static bool is_ignored(int number)
{
	struct sigaction action;

	return sigaction(number, NULL, &action) || action.sa_handler == SIG_IGN;
}

/* From here on a signal ends the run in good order, with its summary and its files. */
static bool catch_signals(struct session *session, struct error *error)
{
	sigset_t stopping;

	sigemptyset(&stopping);
	sigaddset(&stopping, SIGINT);
	sigaddset(&stopping, SIGTERM);
	if (!is_ignored(SIGHUP)) /* as under nohup */
		sigaddset(&stopping, SIGHUP);
	sigprocmask(SIG_BLOCK, &stopping, NULL);
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	signal(SIGCHLD, SIG_DFL); /* were it ignored, the command's status would be thrown away */
	session->signals = signalfd(-1, &stopping, SFD_CLOEXEC | SFD_NONBLOCK);
	session->target->collector.stop_descriptor = session->signals;
	return session->signals >= 0 || error_errno(error, "cannot catch signals");
}

static void mask_signal(int how, int number, sigset_t *alone)
{
	sigemptyset(alone);
	sigaddset(alone, number);
	sigprocmask(how, alone, NULL);
}

static bool catch_signal(int number, int *descriptor, struct error *error)
{
	sigset_t caught;

	mask_signal(SIG_BLOCK, number, &caught);
	*descriptor = signalfd(-1, &caught, SFD_CLOEXEC | SFD_NONBLOCK);
	return *descriptor >= 0 || error_errno(error, "cannot catch signals");
}

bool session_init(struct session *session, struct target_options *target, struct stream *stream,
		  struct error *error)
{
	auto_buffer struct buffer description = {0};

	*session = (struct session){.target = target, .stream = stream, .signals = -1};
	/* Behind the targets' own threads, the start alone could take many seconds. */
	raise_own_priority();
	if (!check_privileges(error) || !check_procfs(error) ||
	    !resolve_target(session, &description, error))
		return false;
	describe_run(session, buffer_string(&description));
	return (!target->collector.search.use_debuginfod || debuginfod_check(error)) &&
	       catch_signals(session, error) &&
	       (!target->collector.keep_last_ns ||
		catch_signal(SIGUSR1, &target->collector.dump_descriptor, error));
}

void session_detach(struct session *session)
{
	live_destroy(session->live);
	collector_destroy(session->collector);
	child_holder_deinit(&session->holder);
	restore_own_priority();
	session->live = NULL;
	session->collector = NULL;
	/* With nothing in the kernel, Ctrl-Z can act at once again. */
	mask_signal(SIG_UNBLOCK, SIGTSTP, &(sigset_t){0});
	cleanup_fd(&session->target->collector.suspend_descriptor);
	session->target->collector.suspend_descriptor = -1;
}

void session_deinit(struct session *session)
{
	session_detach(session);
	command_deinit(&session->command);
	if (session->target->collector.targets.cgroups)
		cgroup_choice_deinit(&session->cgroups);
	cleanup_fd(&session->signals);
	cleanup_fd(&session->target->collector.dump_descriptor);
}

bool session_attach(struct session *session, struct error *error)
{
	struct collector_options *options = &session->target->collector;

	/* Or glibc would keep the memory of large, brief buffers, such as the kernel's BTF. */
	mallopt(M_MMAP_THRESHOLD, LARGE_ALLOCATION);
	if (!is_ignored(SIGTSTP) && !catch_signal(SIGTSTP, &options->suspend_descriptor, error))
		return false;
	session->collector = collector_create(options, error);
	if (!session->collector)
		return false;
	session->live =
		live_create(session->collector, session->stream, session->target->selection);

	struct probe_watch *probes = collector_probes(session->collector);

	/* Probes come last, as they slow the targets from then on. */
	return live_check_cap(session->live, error) &&
	       (!probes || probe_watch_attach(probes, error));
}

bool session_start(struct session *session, struct error *error)
{
	struct results *results = &session->stream->results;
	struct run *run = &results->run;

	if ((!session->collector && !session_attach(session, error)) ||
	    !collector_start(session->collector, &run->start_monotonic, error))
		return false;
	run->start_time = run->end_time = unix_now() - (monotonic_now() - run->start_monotonic);
	run->sampler =
		catalog_add_string(&results->catalog, collector_needs(session->collector)->sampler);
	return true;
}

void session_warn(const struct session *session)
{
	const struct probe_watch *probes = collector_probes(session->collector);

	if (probes && probe_watch_warning(probes))
		log_notice("Warning: %s", probe_watch_warning(probes));
}

void session_announce(const struct session *session, const char *ending)
{
	const struct results *results = &session->stream->results;
	const struct source_needs *needs = collector_needs(session->collector);

	log_notice("Profiling %s%s%s%s%s", catalog_string(&results->catalog, results->run.target),
		   format_rate(results->run.frequency_hz).text, needs->scope ?: "",
		   needs->has_probes ? " with probes" : needs->means ?: "", ending);
	session_warn(session);
}

bool session_verdict(const struct session *session, struct error *error)
{
	const struct probe_watch *probes = collector_probes(session->collector);

	return !probes || probe_watch_verdict(probes, error);
}

bool session_release_command(struct session *session, struct error *error)
{
	return !session->command.pid || command_release(&session->command, error);
}

void session_note_command(struct session *session)
{
	if (!session->command.pid)
		return;

	int status = command_peek(&session->command);
	struct event end = {.time = session->stream->results.run.end_time,
			    .kind = EVENT_EXIT,
			    .flags = EXIT_OF_COMMAND | (status < 0 ? COMMAND_RUNS_ON : 0),
			    .pid = status < 0 ? 0 : session->command.pid,
			    .value = status < 0 ? 0 : status};

	/* Up to --stop-at, it has done all the work that was asked for. */
	if (status >= 0 || !session->target->collector.probes.stop_at.count)
		stream_deliver(session->stream, &end);
}

int session_await_command(struct session *session)
{
	struct command *command = &session->command;

	if (!command->pid)
		return EXIT_SUCCESS;

	auto_close int pidfd = (int)syscall(SYS_pidfd_open, command->pid, 0);
	struct pollfd waits[] = {{pidfd, POLLIN}, {session->signals, POLLIN}};
	struct signalfd_siginfo received;
	/* Ctrl-C reaches the command too, which may take its time. A kill was for us alone. */
	bool was_killed = read(session->signals, &received, sizeof(received)) > 0 &&
			  received.ssi_code != SI_KERNEL;

	if (!poll(waits, 1, EXIT_GRACE_MS) && !was_killed) {
		log_notice("Waiting for %s (PID %u) to exit", command->name, command->pid);
		TEMP_FAILURE_RETRY(poll(waits, ARRAY_SIZE(waits), -1));
		poll(waits, 1, EXIT_GRACE_MS);
	}
	if (waits[0].revents)
		return command_reap(command);
	log_notice("%s (PID %u) is left running", command->name, command->pid);
	return EXIT_SUCCESS;
}
