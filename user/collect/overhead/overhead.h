/*
 * The rule of --max-overhead: when probes have cost too much, and what has to give.
 *
 * It goes by the time that the worst-hit thread has lost, in periods of at most a second. A period
 * has an allowance, which may be spent at once, so a brief burst is traced exactly.
 */
#pragma once

#include "base/common.h"

/* A zeroed one sets no limit. */
struct overhead {
	double aim; /* a share, somewhat below the limit */
	u64 period_start, period_ns;
	u64 usual_period_ns;
	bool has_cut; /* it has detached a function, or ended a window */
	bool is_off;
	double window_lost_ns; /* while off: in the window that ended at `period_start` */
	u64 broken_pause_end;  /* of the one that had the brief window, or 0 */
};

/* `limit` is a share of the time. `may_detach` says that there are functions to detach. */
void overhead_init(struct overhead *overhead, double limit, bool may_detach, u64 now);

/* In all that follows, `lost_ns` is the time lost since the period began. */

/* While the probes are attached. */
bool overhead_is_exceeded(const struct overhead *overhead, u64 now, u64 lost_ns);
/* Whether to act on that. `cost_ns` is the period's CPU time in probes. */
bool overhead_has_seen_enough(const struct overhead *overhead, u64 cost_ns);
bool overhead_is_near(const struct overhead *overhead, u64 lost_ns);
/* Whether it will be exceeded, if this goes on. */
bool overhead_is_too_high(const struct overhead *overhead, u64 now, u64 lost_ns);
/* Returns true if the period has passed within its allowance, and a new one has begun. */
bool overhead_renew(struct overhead *overhead, u64 now, u64 lost_ns);
/* What part of their cost the probes may keep, if they take that share of the time. */
double overhead_affordable_part(const struct overhead *overhead, double lost_share);

/* Each of these begins a period. */
void overhead_note_detaching(struct overhead *overhead, u64 now);
void overhead_end_window(struct overhead *overhead, u64 now, u64 lost_ns);
void overhead_begin_window(struct overhead *overhead, u64 now);
/* A brief window interrupts a long pause, which then goes on. A run has at most one. */
void overhead_begin_brief_window(struct overhead *overhead, u64 now, u64 lost_ns);

/* While the probes are detached: whether the last window has been paid for. */
bool overhead_allows_window(const struct overhead *overhead, u64 now, u64 lost_ns);
bool overhead_allows_brief_window(const struct overhead *overhead);
