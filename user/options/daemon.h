/* What the daemon is to do, beyond what it profiles. */
#pragma once

#include "base/buffer.h"

#define DEFAULT_DIRECTORY "/var/lib/profbpf"
#define DEFAULT_SOCKET "/run/profbpf/control"

enum push_format { PUSH_PYROSCOPE, PUSH_OTLP };

struct daemon_options {
	const char *config; /* the file of settings, or NULL */
	const char *directory, *socket;
	u64 duration_ns; /* of the daemon's life; 0 for no limit */
	u64 keep_ns, max_size;
	u64 rotate_ns, rotate_size;
	u64 max_memory; /* of each process; 0 for no limit */

	const char *exec;		   /* a shell command, or NULL */
	const char *group_by, *label_keys; /* joined with commas, or NULL */
	size_t top;			   /* rows in a window's summary; 0 for all */

	const char *listen, *token_file; /* each may be NULL, as may the rest */
	size_t metrics_top;

	const char *push_url, *push_headers_file, *push_ca_file, *push_cert_file, *service;
	enum push_format push_format;
};
