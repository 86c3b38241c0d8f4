/* What the recorder does as each window ends. */
#pragma once

#include "daemon/journal.h"
#include "pipeline/live.h"

struct windows {
	const struct daemon_options *options;
	struct live *live;
	struct stream *stream;
	struct daemon_stats *stats;
	int channel; /* to the supervisor */
	u64 window_ns, max_memory;
	bool has_idle_intervals;

	struct journal *journal;
	u64 files_announced, renewed_at;
	struct map logged_notes; /* by their hashes */
	bool has_asked_for_successor;
};

/* Once the run has started. Set the members before `journal`, and zero the others. */
void windows_begin(struct windows *windows, int directory);
/* After each step of the live pipeline. */
void windows_step(struct windows *windows);
/* After its last. */
void windows_end(struct windows *windows);
