/*
 * Memory that the daemon's processes share, for its status and its metrics. Its size is fixed, and
 * so is the number of series. Each member has one writer, and no reader can hold that one up.
 */
#pragma once

#include "base/buffer.h"

#define MAX_SERIES 256 /* in a table */
#define MAX_SERIES_SUMS 6
#define MAX_SERIES_LABELS 640

enum daemon_phase {
	DAEMON_STARTING,
	DAEMON_RUNNING,
	DAEMON_PAUSED,
	DAEMON_FAILING,
	DAEMON_STOPPING
};
enum daemon_role { ROLE_SUPERVISOR, ROLE_RECORDER, ROLE_SERVER, ROLE_PUSHER, ROLE_COUNT };

struct series {
	char labels[MAX_SERIES_LABELS]; /* as Prometheus writes them */
	u64 sums[MAX_SERIES_SUMS];
	u32 unknown; /* a bit for each sum that was unknown in the last window */
	u64 touched_at;
};

struct series_table {
	size_t count;
	struct series rows[MAX_SERIES];
};

/* The features that have metrics take a table each, in their order. */
enum { TABLE_OF_CONTAINERS, TABLE_OF_LABELS, FIRST_FEATURE_TABLE, MAX_SERIES_TABLES = 6 };

struct series_tables {
	struct series_table list[MAX_SERIES_TABLES];
};

#define MAX_LOSS_CAUSES 32
#define MAX_PUSH_ERROR_SIZE 1024

struct daemon_stats {
	/* The supervisor's. */
	enum daemon_phase phase;
	u64 started_at, restarts, stored_files, stored_bytes, failed_commands, skipped_commands;
	u64 deleted_windows; /* by retention, before they were pushed */
	bool pushes, pusher_is_down;

	/* The recorder's. */
	u64 alive_at; /* monotonic */
	u64 windows, window_ended_at, samples, complete_stacks, cpu_ns, sampled_ns, probe_cost_ns;
	u64 lost[MAX_LOSS_CAUSES];
	u64 write_failures;
	int write_error;    /* an errno, while it lasts */
	u64 tables_version; /* odd while they change */
	struct series_tables tables;

	/* The pusher's. */
	u64 pushed_until, loaded_until; /* the window between the two is in its memory */
	u64 whole_windows, incomplete_windows;
	u64 push_requests, push_retries, push_rejections, push_repeats;
	char push_error[MAX_PUSH_ERROR_SIZE]; /* while it lasts; printable */

	u64 own_cpu_ns[ROLE_COUNT], own_memory[ROLE_COUNT];
};

struct daemon_stats *stats_create(void);
/* Adds the calling process's CPU time since its last call, and notes its memory. */
void stats_account(struct daemon_stats *stats, enum daemon_role role);

const char *daemon_phase_name(enum daemon_phase phase);
/* Whether the daemon works as configured. If not, `reason` gets why. */
bool stats_is_healthy(const struct daemon_stats *stats, struct buffer *reason);

void stats_set_push_error(struct daemon_stats *stats, const char *text);

/* The windows that will never reach the backend whole. */
static inline u64 stats_lost_windows(const struct daemon_stats *stats)
{
	return stats->incomplete_windows + stats->deleted_windows;
}

void stats_begin_change(struct daemon_stats *stats);
void stats_end_change(struct daemon_stats *stats);
/* The caller frees it. */
struct series_tables *stats_copy_tables(const struct daemon_stats *stats);
/*
 * In a full table it takes the place of one that has long been idle. Failing that, it returns the
 * row labelled `overflow`, if that is given, which sums all that found no room; or else NULL.
 */
struct series *series_for(struct series_table *table, const char *labels, const char *overflow,
			  u64 now);
