/* Sends one request to a backend, and judges the reply by that backend's rules. */
#pragma once

#include "base/error.h"
#include "daemon/options.h"

enum push_outcome { PUSH_TAKEN, PUSH_TRY_AGAIN, PUSH_TOO_LARGE, PUSH_REJECTED };

struct push_reply {
	enum push_outcome outcome;
	u64 retry_after_ns; /* 0 unless the server has said */
	struct error reason;
};

struct push_client;

struct push_client *push_client_create(const struct daemon_options *options, struct error *error);
void push_client_destroy(struct push_client *client);
/* It gives up after half a minute. */
struct push_reply push_client_send(struct push_client *client, struct bytes body);
