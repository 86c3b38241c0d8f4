/*
 * Pushes each window, as the recordings have it. They are the only queue, and a file beside them
 * says how far it has come. A request is sent at least once.
 */
#pragma once

#include "base/error.h"
#include "daemon/board.h"
#include "daemon/options.h"

/* That file. A new one starts from now. -1 on failure. */
int open_push_cursor(const struct daemon_options *options, int directory, struct error *error);
/* Tells the channel that it has started, and once that is shut, sends what is left and returns. */
bool run_pusher(const struct daemon_options *options, struct board *board, int cursor, int channel,
		struct error *error);
