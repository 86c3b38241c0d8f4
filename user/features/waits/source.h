/*
 * Our side of following waits. BPF reports a wait when it ends, so this looks for those that go
 * on, and takes the stacks of threads that were asleep before we came. One thread at a time.
 */
#pragma once

#include "collect/programs.h"

struct wait_watch;

/* Its results are appended to `records`. `max_overhead` is a share of a CPU, or 0. */
struct wait_watch *wait_watch_create(struct programs *programs, double max_overhead,
				     struct buffer *records);
void wait_watch_destroy(struct wait_watch *watch);

void wait_watch_start(struct wait_watch *watch, u64 start);
/* Both report the waits that are still going on, and return the time up to which. */
u64 wait_watch_settle(struct wait_watch *watch);
u64 wait_watch_stop(struct wait_watch *watch);

/* For each RECORD_WAIT in the ring. Under load, short waits are then sampled. */
void wait_watch_count(struct wait_watch *watch);
/* Processes have become targets, whose threads may be asleep. */
void wait_watch_expect_sleepers(struct wait_watch *watch);
/* `backlog` is how many bytes await the reader. Returns when to call it again, at the latest. */
u64 wait_watch_follow(struct wait_watch *watch, size_t backlog);
