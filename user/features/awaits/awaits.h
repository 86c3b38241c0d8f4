/* Tasks and their await chains: what the feature's files share, and other features may use. */
#pragma once

#include "analysis/summary.h"
#include "features/awaits/hooks.h"
#include "pipeline/decoder.h"

/* Reading tasks: census.c. */

#define ALL_TASKS SIZE_MAX

struct found_task {
	u64 id;
	struct task_view view;
	u32 runtime;	/* string */
	u32 awaited_by; /* the logical stack of its awaiter, or 0 */
	double scale;	/* how many it stands for */
};

typedef void task_taker(void *context, const struct found_task *task);

/*
 * Reads a process's tasks as they are now: about `wanted` of each runtime's, at random. Those that
 * could not be read come as TASK_UNREAD. Returns false if it has no runtime with tasks.
 */
bool visit_tasks(struct pipeline *pipeline, u32 pid, size_t wanted, task_taker *visit,
		 void *context);
/* Tells the names that its runtimes have for its threads. */
void visit_thread_names(struct pipeline *pipeline, u32 pid, thread_namer *name, void *context);

/* In running.c: the task in a thread's sample or wait. It has no chain if there is none. */
struct task_view running_task_of(struct pipeline *pipeline, const struct event *event);

/* Whether some reader lists the tasks that coroutine hooks of that name follow. */
bool is_read_runtime(const char *name);

/* What probes have seen of them, if there are any: features/coroutines/seen_tasks.c. */

/* Those of other runtimes than the ones that are read. Returns whether it has had any. */
bool visit_seen_tasks(struct pipeline *pipeline, u32 pid, const struct id_list *read_runtimes,
		      task_taker *visit, void *context);
/* These two are as in struct task_view and struct task_reader. */
u32 seen_spawner(struct pipeline *pipeline, u32 pid, const struct found_task *task);
u32 seen_running_stack(struct pipeline *pipeline, const struct event *event);
/* Probes never see a task that stays parked, so they are told of each that was there at first. */
bool misses_older_coroutines(const struct pipeline *pipeline, const struct live_process *process);
void expect_older_coroutine(struct pipeline *pipeline, u32 pid, const struct found_task *task);
void end_older_coroutines(struct pipeline *pipeline, u32 pid);

/* The runtime's own word in it: reasons.c. */
u32 bare_reason(struct catalog *catalog, u32 reason);

/* Await chains: chains.c. */

/* Appends each branch as a whole stack, under `caller`. */
void list_branches(struct catalog *catalog, u32 caller, u32 chain, struct id_list *branches);
u32 first_branch(const struct catalog *catalog, u32 chain);
/* The frame at which it waits: the innermost of the program's own, or else the innermost. */
u32 wait_site_in(const struct catalog *catalog, u32 chain);
/* Only functions and lines, so that a frame is the same whether it runs or is parked. */
u32 without_addresses(struct catalog *catalog, u32 stack);
/* It is the same for stacks that differ only within libraries. */
u64 hash_own_frames(const struct catalog *catalog, u32 stack);

/* The sums: analyzer.c. */

#define CURVE_BINS 40

/* Of the tasks that waited in one stack, for one reason. */
struct task_place {
	u32 stack, reason;
	u32 location, spawner; /* frames */
	u32 flags;	       /* enum task_time_flag */
	struct weight weight;
};

/* How the tasks of one process that are parked at one place come and go. */
struct task_curve {
	u32 pid, place;
	struct weight bins[CURVE_BINS];
};

/* A zeroed one is empty. */
struct task_times {
	struct profile wall;
	KEYED_VEC(struct task_place) places;
	KEYED_VEC(struct task_curve) curves;
	u64 start, bin_ns;  /* of the curves */
	u64 previous, last; /* the two latest times at which there were events */
	u64 unread_ns;
	double squares; /* of the weights of the samples in `wall` */
};

static inline const struct task_times *task_times_of(const struct results *results)
{
	return results_state(results, &awaits_feature);
}

extern const struct weight_type task_wall_weight;

/* What one sample stands for, as far as noise goes. */
static inline double task_sample_ns(const struct results *results)
{
	const struct task_times *times = task_times_of(results);

	return times->squares / (double)(times->wall.total.amount ?: 1);
}

/* leaks.c */
extern const struct column task_leak_columns[];
void fill_task_leaks(const struct summary *summary, struct table *table);
void describe_task_leak(const struct summary *summary, const union cell *cells,
			struct buffer *lines);

/* For the headings of rows. These append, and what is NULL is left out. */
void describe_task(struct buffer *lines, const char *name, const char *reason);
void describe_spawner(struct buffer *lines, const char *function, const char *place);
