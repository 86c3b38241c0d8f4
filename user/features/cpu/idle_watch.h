/* How long the host's CPUs are idle, by the kernel's own count. */
#pragma once

#include "base/buffer.h"
#include "base/map.h"

/* A zeroed one is ready. */
struct idle_watch {
	struct map times; /* by CPU */
	u64 read_at;
};

/* Appends a record of the time since the last call, if there was one. */
void idle_watch_read(struct idle_watch *watch, u64 now, struct buffer *records);
void idle_watch_deinit(struct idle_watch *watch);
