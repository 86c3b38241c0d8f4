#include "daemon/exec_queue.h"

#include <signal.h>
#include <sys/wait.h>

#include "base/log.h"
#include "os/clock.h"
#include "os/command.h"

#define MAX_WAITING 16
#define TIME_LIMIT (60 * NS_PER_SECOND)

static int take_oldest(struct exec_queue *queue)
{
	int summary = *queue->summaries.items;

	memmove(queue->summaries.items, queue->summaries.items + 1,
		--queue->summaries.count * sizeof(int));
	return summary;
}

void exec_queue_add(struct exec_queue *queue, int summary, struct daemon_stats *stats)
{
	bool is_behind = queue->summaries.count == MAX_WAITING;

	if (is_behind && !queue->is_behind)
		log_notice("Warning: the --exec command is slower than the windows, so some are "
			   "skipped");
	if (is_behind)
		close(take_oldest(queue));
	stats->skipped_commands += is_behind;
	queue->is_behind = is_behind || (queue->is_behind && queue->summaries.count);
	vec_push(&queue->summaries, summary);
}

u64 exec_queue_tick(struct exec_queue *queue, const char *command, struct daemon_stats *stats)
{
	while (!queue->running && queue->summaries.count) {
		auto_close int summary = take_oldest(queue);
		pid_t pid = command ? start_shell(command, summary) : 0;

		if (pid < 0) {
			log_notice("Warning: cannot start the --exec command: %m");
			stats->failed_commands++;
		}
		queue->running = pid < 0 ? 0 : pid;
		queue->deadline = monotonic_now() + TIME_LIMIT;
	}
	if (queue->running && monotonic_now() >= queue->deadline) {
		log_notice("Warning: the --exec command has run for a minute, and is killed");
		kill(-queue->running, SIGKILL);
		queue->deadline = UINT64_MAX;
	}
	return queue->running ? queue->deadline : UINT64_MAX;
}

void exec_queue_reap(struct exec_queue *queue, int status, struct daemon_stats *stats)
{
	if (status && !queue->is_failing)
		log_notice("Warning: the --exec command ended with status %d",
			   exit_status_of(status));
	queue->is_failing = status;
	stats->failed_commands += !!status;
	queue->running = 0;
}

void exec_queue_deinit(struct exec_queue *queue)
{
	if (queue->running)
		kill(-queue->running, SIGKILL);
	vec_for_each(summary, &queue->summaries)
		close(*summary);
	vec_deinit(&queue->summaries);
}
