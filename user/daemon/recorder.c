#include "daemon/recorder.h"

#include <signal.h>

#include "daemon/children.h"
#include "daemon/windows.h"
#include "pipeline/session.h"

void named_processes_learn(struct named_processes *named, const struct id_list *pids)
{
	struct process_status status;

	if (!named->since_ticks && procfs_status(getpid(), &status))
		named->since_ticks = status.start_ticks;
	vec_for_each(pid, pids)
		if (!map_get(&named->start_ticks, *pid) && procfs_status(*pid, &status))
			map_put(&named->start_ticks, *pid, status.start_ticks + 1);
}

/* One that never was there is left for the session to complain of. */
static bool is_gone(const struct named_processes *named, u32 pid)
{
	u64 known = map_get(&named->start_ticks, pid);
	struct process_status status;

	return known && (!procfs_status(pid, &status) || status.has_exited ||
			 status.start_ticks + 1 != known);
}

bool named_processes_are_gone(const struct named_processes *named, const struct id_list *pids)
{
	vec_for_each(pid, pids)
		if (!is_gone(named, *pid))
			return false;
	return pids->count;
}

/* The recorder before this one had followed them. */
static void find_later_children(const struct named_processes *named, struct id_list *pids)
{
	auto_vec struct id_list children = {0};
	struct process_status status;

	if (!named_processes_are_gone(named, pids))
		vec_keep_if(pid, pids, !is_gone(named, *pid));
	for (size_t i = 0; i < pids->count; i++) {
		children.count = 0;
		procfs_children(pids->items[i], &children);
		vec_for_each(child, &children)
			if (procfs_status(*child, &status) && !status.has_exited &&
			    status.start_ticks >= named->since_ticks)
				vec_push(pids, *child);
	}
}

static void announce(const struct session *session, const struct daemon_options *options)
{
	const struct collector_options *collector = &session->target->collector;
	auto_free char *ending = xasprintf(
		", in windows of %s%s%s, into %s", format_duration(collector->window_ns).text,
		collector->idle_ns ? " with rests of " : "",
		collector->idle_ns ? format_duration(collector->idle_ns).text : "",
		options->directory);

	session_announce(session, ending);
}

static void record(const struct recorder_setup *setup, struct session *session, int channel)
{
	const struct daemon_options *options = &setup->options->daemon;
	const struct collector_options *collector = &session->target->collector;
	const struct results *results = &session->stream->results;
	struct windows windows = {
		options, session->live,	       session->stream,	      setup->stats,
		channel, collector->window_ns, collector->max_memory, collector->idle_ns};

	windows_begin(&windows, setup->directory);
	send_message(channel, MESSAGE_STARTED,
		     catalog_string(&results->catalog, results->run.target), -1);
	announce(session, options);
	while (live_step(session->live))
		windows_step(&windows);
	windows_end(&windows);
	send_message(channel, MESSAGE_ENDED, "", -1);
}

int run_recorder(void *context, int channel)
{
	const struct recorder_setup *setup = context;
	struct target_options *target = &setup->options->target;
	struct session session;
	struct stream stream;
	struct error error;

	signal(SIGHUP, SIG_IGN);
	if (!setup->is_first) {
		target->command = NULL;
		target->collector.targets.is_before_exec = false;
		find_later_children(setup->named, &target->pids);
	}
	stream_init(&stream);

	bool is_ready =
		session_init(&session, target, &stream, &error) && session_attach(&session, &error);

	if (is_ready) {
		const struct probe_watch *probes = collector_probes(session.collector);

		send_message(channel, MESSAGE_READY,
			     (probes ? probe_watch_warning(probes) : NULL) ?: "", -1);
		receive_message(channel);
	}
	if (is_ready && session_start(&session, &error))
		record(setup, &session, channel);
	else
		send_message(channel, MESSAGE_FAILED, error.message, -1);
	session_deinit(&session);
	stream_deinit(&stream);
	return EXIT_SUCCESS;
}
