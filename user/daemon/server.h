/* The HTTP side of --listen: who may ask, and how they are answered. routes.h says with what. */
#pragma once

#include "base/error.h"
#include "daemon/stats.h"
#include "options/daemon.h"

/* Binds just that address, and refuses any but loopback without a token. -1 on failure. */
int server_listen(const struct daemon_options *options, struct error *error);
/* The same check, for a socket that is open already. */
bool server_may_listen(int listener, const struct daemon_options *options, struct error *error);
/* "127.0.0.1:8080", with the port that the kernel chose for 0. The caller frees it. */
char *server_address(int listener);
/* Reports its start on the channel, and then returns only if that is closed. */
bool run_server(const struct daemon_options *options, struct daemon_stats *stats, int listener,
		int channel, struct error *error);
