#include "daemon/board.h"

#include <sys/mman.h>
#include <time.h>

#include "base/error.h"
#include "base/text.h"
#include "os/clock.h"
#include "os/procfs.h"

#define IDLE_TIME (600 * NS_PER_SECOND)
#define MAX_SILENCE (30 * NS_PER_SECOND)
#define COPYING_TRIES 100

struct board *board_create(void)
{
	struct board *board = mmap(NULL, sizeof(*board), PROT_READ | PROT_WRITE,
				   MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	board = must_exist(board == MAP_FAILED ? NULL : board);
	board->started_at = unix_now();
	return board;
}

void board_account(struct board *board, enum daemon_role role)
{
	static u64 entered[ROLE_COUNT]; /* a child has another role than its parent */
	struct timespec used;

	clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);

	u64 now = used.tv_sec * NS_PER_SECOND + used.tv_nsec;

	__atomic_add_fetch(&board->own_cpu_ns[role],
			   now - __atomic_exchange_n(&entered[role], now, __ATOMIC_RELAXED),
			   __ATOMIC_RELAXED);
	board->own_memory[role] = resident_size();
}

const char *daemon_phase_name(enum daemon_phase phase)
{
	static const char *const names[] = {"starting", "running", "paused", "failing", "stopping"};

	return names[min_u64(phase, DAEMON_STOPPING)];
}

static void describe_recorder(const struct board *board, struct buffer *reason)
{
	if (board->phase != DAEMON_RUNNING)
		buffer_text(reason, daemon_phase_name(board->phase));
	else if (board->write_error)
		buffer_format(reason, "cannot write recordings: %s",
			      describe_errno(board->write_error));
	else if (monotonic_now() > board->alive_at + MAX_SILENCE)
		buffer_text(reason, "the recorder is stuck");
}

bool board_is_healthy(const struct board *board, struct buffer *reason)
{
	if (board->phase != DAEMON_PAUSED)
		describe_recorder(board, reason);
	if (!reason->size && board->pushes)
		buffer_format(reason, "%.*s", MAX_TROUBLE_SIZE,
			      board->pusher_is_down ? "the pusher is not running"
						    : board->push_trouble);
	return !reason->size;
}

/* A reader may see parts of two texts, but never an empty one between them. */
void board_set_push_trouble(struct board *board, const char *text)
{
	size_t size = text_whole_characters(bytes_of(text, strnlen(text, MAX_TROUBLE_SIZE - 1)));

	board->push_trouble[size] = '\0';
	memcpy(board->push_trouble, text, size);
}

/* A writer that was killed has left it odd. */
void board_begin_change(struct board *board)
{
	__atomic_or_fetch(&board->tables_version, 1, __ATOMIC_SEQ_CST);
}

void board_end_change(struct board *board)
{
	__atomic_add_fetch(&board->tables_version, 1, __ATOMIC_SEQ_CST);
}

struct board_tables *board_copy_tables(const struct board *board)
{
	const struct series_table *from = board->tables.list;
	struct board_tables *copy = NEW(struct board_tables);
	struct series_table *to = copy->list;

	for (int tries = 0; tries < COPYING_TRIES; tries++, usleep(1000)) {
		u64 version = __atomic_load_n(&board->tables_version, __ATOMIC_SEQ_CST);

		for (size_t i = 0; i < MAX_SERIES_TABLES; i++) {
			to[i].count = min_u64(from[i].count, MAX_SERIES);
			memcpy(to[i].rows, from[i].rows, to[i].count * sizeof(struct series));
		}
		__atomic_thread_fence(__ATOMIC_SEQ_CST);
		if (version % 2 == 0 &&
		    version == __atomic_load_n(&board->tables_version, __ATOMIC_SEQ_CST))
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

struct series *series_for(struct series_table *table, const char *labels, u64 now)
{
	return find_or_add(table, labels, now, MAX_SERIES - MAX_SERIES / 8);
}

struct series *overflow_series(struct series_table *table, const char *labels, u64 now)
{
	return find_or_add(table, labels, now, MAX_SERIES);
}
