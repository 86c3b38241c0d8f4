/*
 * Runs one collection: attaches everything, and drains the kernel's buffers on a thread of its own,
 * which also ends the sampling on time however busy the caller is.
 */
#pragma once

#include "collect/batches.h"
#include "collect/command_files.h"
#include "collect/probes/child_holder.h"
#include "collect/probes/probe_watch.h"
#include "collect/targets.h"
#include "model/option.h"

/* What the user asked of probes, whichever features they serve. */
struct probe_request {
	pattern_list start_at, stop_at;
	pattern_list processes; /* of the targets, those with such names; empty for all */
	u64 slower_than_ns;
	double max_overhead; /* a share; 0 for no limit */
	bool sets_overhead;  /* so that is no default */
	bool only_lists;
};

struct collector_options {
	struct target_choice targets;
	const struct feature_options *features;
	struct probe_request probes;
	path_list command_files;     /* to look into before the command starts */
	struct child_holder *holder; /* NULL unless its children wait for probes until the end */
	struct debug_search search;
	u64 keep_last_ns;    /* 0 to keep all */
	u64 duration_ns;     /* 0 for no limit */
	u64 max_memory;	     /* the same */
	u64 window_ns;	     /* 0 for no windows */
	u64 idle_ns;	     /* between two of them */
	u64 max_delay_ns;    /* between batches */
	int stop_descriptor; /* sampling ends when it is readable; -1 for none */
	int dump_descriptor; /* a signalfd that asks for what is kept; -1 for none */
	/* A signalfd for SIGTSTP, which stays blocked until the probes are out; -1 for none. */
	int suspend_descriptor;
	pthread_mutex_t *suspend_lock; /* held while it does, for its handler's sake; or NULL */
	enum unwinder_choice unwinder;
};

/* How much of one file the memory cap allows to be read. */
struct read_limits collector_read_limits(const struct collector_options *options);

struct collector;

struct collector *collector_create(const struct collector_options *options, struct error *error);
/* The files in its records go with it. */
void collector_destroy(struct collector *collector);

/* Before the start: what is known of the targets' code. A command's has no real addresses yet. */
void collector_preview(struct collector *collector, record_list *records);
/* Sets `start` to the monotonic time at which sampling began. */
bool collector_start(struct collector *collector, u64 *start, struct error *error);
/* Ends sampling early. Batches still come, up to the last. */
void collector_stop(struct collector *collector);
/* Waits for the next batch. `batch` is zeroed, or the one from before. */
void collector_next(struct collector *collector, struct batch *batch);
/* Waits for at most so long, and returns whether that batch is there. */
bool collector_await(struct collector *collector, u64 ns);

/* Past so many bytes of waiting records some are dropped. It is never more than at the start. */
void collector_limit_backlog(struct collector *collector, u64 limit);
/* Asks to watch and describe a thread that was sampled, but that no record has described. */
void collector_adopt_thread(struct collector *collector, u32 pid, u32 tid);

const struct collector_options *collector_options(const struct collector *collector);
struct file_registry *collector_files(const struct collector *collector);
struct programs *collector_programs(const struct collector *collector);
/* NULL without probes. */
struct probe_watch *collector_probes(const struct collector *collector);
const struct source_needs *collector_needs(const struct collector *collector);
