#include "daemon/stats.h"

#include <sys/mman.h>

#include "base/error.h"
#include "base/text.h"
#include "os/clock.h"
#include "os/procfs.h"

#define IDLE_TIME (600 * NS_PER_SECOND)
#define MAX_SILENCE (30 * NS_PER_SECOND)
#define COPYING_TRIES 100

struct daemon_stats *stats_create(void)
{
	struct daemon_stats *stats = mmap(NULL, sizeof(*stats), PROT_READ | PROT_WRITE,
					  MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	stats = must_exist(stats == MAP_FAILED ? NULL : stats);
	stats->started_at = unix_now();
	return stats;
}

void stats_account(struct daemon_stats *stats, enum daemon_role role)
{
	static u64 entered[ROLE_COUNT]; /* a child has another role than its parent */
	struct timespec used;

	clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);

	u64 now = used.tv_sec * NS_PER_SECOND + used.tv_nsec;

	__atomic_add_fetch(&stats->own_cpu_ns[role],
			   now - __atomic_exchange_n(&entered[role], now, __ATOMIC_RELAXED),
			   __ATOMIC_RELAXED);
	stats->own_memory[role] = resident_size();
}

const char *daemon_phase_name(enum daemon_phase phase)
{
	static const char *const names[] = {"starting", "running", "paused", "failing", "stopping"};

	return names[min_u64(phase, DAEMON_STOPPING)];
}

static void describe_recorder(const struct daemon_stats *stats, struct buffer *reason)
{
	if (stats->phase != DAEMON_RUNNING)
		buffer_text(reason, daemon_phase_name(stats->phase));
	else if (stats->write_error)
		buffer_format(reason, "cannot write recordings: %s",
			      describe_errno(stats->write_error));
	else if (monotonic_now() > stats->alive_at + MAX_SILENCE)
		buffer_text(reason, "the recorder is stuck");
}

bool stats_is_healthy(const struct daemon_stats *stats, struct buffer *reason)
{
	if (stats->phase != DAEMON_PAUSED)
		describe_recorder(stats, reason);
	if (!reason->size && stats->pushes)
		buffer_format(reason, "%.*s", MAX_PUSH_ERROR_SIZE,
			      stats->pusher_is_down ? "the pusher is not running"
						    : stats->push_error);
	return !reason->size;
}

/* A reader may see parts of two texts, but never an empty one between them. */
void stats_set_push_error(struct daemon_stats *stats, const char *text)
{
	size_t size = text_whole_characters(bytes_of(text, strnlen(text, MAX_PUSH_ERROR_SIZE - 1)));

	stats->push_error[size] = '\0';
	memcpy(stats->push_error, text, size);
}

/* A writer that was killed has left it odd. */
void stats_begin_change(struct daemon_stats *stats)
{
	__atomic_or_fetch(&stats->tables_version, 1, __ATOMIC_SEQ_CST);
}

void stats_end_change(struct daemon_stats *stats)
{
	__atomic_add_fetch(&stats->tables_version, 1, __ATOMIC_SEQ_CST);
}

struct series_tables *stats_copy_tables(const struct daemon_stats *stats)
{
	const struct series_table *from = stats->tables.list;
	struct series_tables *copy = NEW(struct series_tables);
	struct series_table *to = copy->list;

	for (int tries = 0; tries < COPYING_TRIES; tries++, usleep(1000)) {
		u64 version = __atomic_load_n(&stats->tables_version, __ATOMIC_SEQ_CST);

		for (size_t i = 0; i < MAX_SERIES_TABLES; i++) {
			to[i].count = min_u64(from[i].count, MAX_SERIES);
			memcpy(to[i].rows, from[i].rows, to[i].count * sizeof(struct series));
		}
		__atomic_thread_fence(__ATOMIC_SEQ_CST);
		if (version % 2 == 0 &&
		    version == __atomic_load_n(&stats->tables_version, __ATOMIC_SEQ_CST))
			return copy;
	}
	return memset(copy, 0, sizeof(*copy));
}

static struct series *find_or_add(struct series_table *table, const char *labels, u64 now,
				  size_t room)
{
	struct series *found = NULL, *oldest = table->rows;

	for (struct series *row = table->rows; row < table->rows + table->count && !found; row++) {
		found = strcmp(row->labels, labels) ? NULL : row;
		oldest = row->touched_at < oldest->touched_at ? row : oldest;
	}
	if (!found) {
		if (strlen(labels) >= MAX_SERIES_LABELS ||
		    (table->count >= room && now < oldest->touched_at + IDLE_TIME))
			return NULL;
		found = table->count < room ? &table->rows[table->count++] : oldest;
		*found = (struct series){0};
		memcpy(found->labels, labels, strlen(labels));
	}
	found->touched_at = now;
	return found;
}

struct series *series_for(struct series_table *table, const char *labels, const char *overflow,
			  u64 now)
{
	struct series *own = find_or_add(table, labels, now, MAX_SERIES - MAX_SERIES / 8);

	return own || !overflow ? own : find_or_add(table, overflow, now, MAX_SERIES);
}
