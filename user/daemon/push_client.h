/* Sends requests to a backend, one for each lane at a time, and classifies its replies. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "options/daemon.h"

#define PUSH_LANES 8 /* requests that are in flight at once */

enum push_outcome {
	PUSH_TAKEN,
	PUSH_TRY_AGAIN,
	PUSH_THROTTLED,
	PUSH_DENIED, /* for our credentials or its address, so any other request would be too */
	PUSH_TOO_LARGE,
	PUSH_REJECTED, /* for what it holds */
};

struct push_reply {
	enum push_outcome outcome;
	size_t lane;
	bool may_be_stored; /* though it failed */
	u64 retry_after_ns; /* 0 unless the server has said */
	struct error reason;
};

struct push_client;

struct push_client *push_client_create(const struct daemon_options *options, struct error *error);
void push_client_destroy(struct push_client *client);
/* The body must last until its reply. A request is given up after half a minute. */
void push_client_send(struct push_client *client, size_t lane, struct bytes body);
/* Waits for the next reply. False if no request is in flight. */
bool push_client_receive(struct push_client *client, struct push_reply *reply);
