/*
 * The daemon's supervisor does no work itself. A recorder, a server and a pusher each run in a
 * process, so that none can stall another, and what one has held is gone when it ends.
 */
#pragma once

#include <sys/types.h>

#include "base/error.h"

enum message_kind {
	MESSAGE_NONE, /* the other end has gone */
	/* From a recorder. */
	MESSAGE_READY, /* perhaps with a warning */
	MESSAGE_STARTED,
	MESSAGE_FAILED,
	MESSAGE_WINDOW, /* with its summary's descriptor, for --exec; a pusher gets one too */
	MESSAGE_NEW_FILE,
	MESSAGE_REPLACE, /* it wants to be replaced */
	MESSAGE_ENDED,	 /* its file is complete, though its probes may not be detached yet */
	/* To one. */
	MESSAGE_BEGIN,
};

struct message {
	enum message_kind kind;
	struct error text;
	int descriptor; /* -1, or the receiver's to close */
};

/* It is dropped if there is no room. `descriptor` may be -1. */
void send_message(int channel, enum message_kind kind, const char *text, int descriptor);
/* Waits for one. */
struct message receive_message(int channel);

/* A zeroed one is none. */
struct child {
	pid_t pid;
	int channel;
	bool has_hung_up;
};

typedef int child_main(void *context, int channel);

/* The child has no descriptor of ours but `kept`, which may be -1, and is killed when we end. */
bool child_start(struct child *child, const char *name, child_main *run, void *context, int kept,
		 struct error *error);
/* After it has been reaped. */
void child_forget(struct child *child);
void child_kill(struct child *child);

/* For a child that talks to the network: leaves it only the right to read files. */
void drop_privileges(void);
