/*
 * Pushes each window, as the recordings have it. They are the only queue, and the cursor says how
 * far it has come. A window arrives once and whole, or the counters show that it may not have.
 */
#pragma once

#include "base/error.h"
#include "daemon/stats.h"
#include "options/daemon.h"

/* Reports its start on the channel. Once that is shut, it sends what is left and returns. */
bool run_pusher(const struct daemon_options *options, struct daemon_stats *stats, int cursor,
		int channel, struct error *error);
