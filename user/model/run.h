/* The facts about a run as a whole. Strings are IDs in the catalog. */
#pragma once

#include "model/feature.h"

#define MAX_HEADER_FIELDS 20

struct run {
	u64 start_time;	     /* Unix time in ns; 0 if unknown */
	u64 start_monotonic; /* the host's CLOCK_MONOTONIC at that moment */
	u64 end_time;	     /* while live, it advances */
	u64 unrecorded_ns;   /* of the time between the two: the gaps between merged files */
	u32 frequency_hz;    /* 0 if unknown */
	bool is_command;     /* profbpf started the target, so the run covers all of its work */
	bool is_whole_host;  /* so idle time was recorded */
	bool has_gaps;	     /* a trigger or --keep-last may have left out some of its time */
	u64 slower_than_ns;  /* faster spans are only summed */
	u64 series;  /* shared by the files that one run of the daemon is cut into; else 0 */
	u32 target;  /* what was profiled, in words */
	u32 sampler; /* "cpu-clock" or "cycles" */
	u32 host, boot_id, kernel;

	/* What each feature recorded, as the file's header has it: see struct event_schema. */
	u32 feature_flags, feature_fields[MAX_HEADER_FIELDS];

	/* What became of the command, by the events. */
	bool has_exit_status, command_ran_on;
	u8 exit_status; /* as a shell gives it */

	/* What is known to be missing from a file. */
	bool truncated;
	u64 damaged_batches; /* this and the next two are summed as the events are read */
	u64 skipped_ns;	     /* gaps, which its duration leaves out */
	u64 unsampled_ns;    /* idle intervals between windows, which its duration includes */
	bool has_series;     /* of merged runs: some are the daemon's */
	bool lacks_timeline; /* it holds imported sums, whose samples are all put at their start */
	bool lacks_duration;
};

/* 0 if the run did not record that feature; else 1, or the modes that the feature defines. */
u32 run_modes(const struct run *run, const struct feature *feature);
void run_set_modes(struct run *run, const struct feature *feature, u32 modes);

static inline bool run_has(const struct run *run, const struct feature *feature)
{
	return run_modes(run, feature);
}

/* Whether it got that feature's events from probes; with NULL, any feature's. */
bool run_has_probes(const struct run *run, const struct feature *feature);
/* Stacks with weights, and not only traced events. */
bool run_has_profile(const struct run *run);
bool run_has_traces(const struct run *run);
/* Whether an event of it may reach back from its time, by up to MAX_EVENT_SPAN. */
bool run_reaches_back(const struct run *run);

/* 0 if unknown. */
static inline u64 run_duration(const struct run *run)
{
	u64 span = run->end_time - min_u64(run->start_time, run->end_time);
	u64 left_out = add_saturating(run->unrecorded_ns, run->skipped_ns);

	return run->lacks_duration ? 0 : span - min_u64(left_out, span);
}

/* What totals are multiplied by, to extrapolate them over the idle intervals. */
static inline double run_scale(const struct run *run)
{
	u64 duration = run_duration(run), idle = run->unsampled_ns;

	return duration > idle ? (double)duration / (double)(duration - idle) : 1;
}

/* Whether it was interrupted, as a server is, or was still running when -d ended the run. */
bool command_was_stopped(const struct run *run);
bool command_has_failed(const struct run *run);
/* "status 1", or "status 139 (SIGSEGV)". The caller frees it. */
char *describe_exit_status(const struct run *run);

/* Several runs as one, from the Unix time `from` to before `to`. Facts that differ are unknown. */
struct run runs_merged(const struct run *runs, size_t count, u64 from, u64 to);
