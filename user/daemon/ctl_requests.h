/* The daemon's side of `profbpf ctl`. A request is a verb, and then settings. */
#pragma once

#include "daemon/supervisor.h"

struct ctl_request {
	const char *verb; /* it points into the packet */
	settings settings;
};

void encode_request(struct buffer *packet, const char *verb, const settings *list);
void decode_request(struct buffer *packet, struct ctl_request *request);

/* The caller frees it. */
char *describe_status(const struct supervisor *supervisor, bool as_json);
/* Of a pause, a resume, an add or a remove. The supervisor's failure then shows how it went. */
void begin_request(struct supervisor *supervisor, const struct ctl_request *request);
