/*
 * The socket between `profbpf ctl` and the daemon. A request is one packet of words, each ended by
 * a NUL. The reply is one packet too: an exit status as a byte, and then text.
 */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

#define MAX_CONTROL_PACKET (64 * KIB)

/* Both return -1 on failure. Connecting leaves errno at ECONNREFUSED if no daemon is there. */
int control_listen(const char *path, struct error *error);
int control_connect(const char *path, struct error *error);
/* -1 unless the caller is root, or our own user. */
int control_accept(int listener);

/* Replaces the buffer's contents. False if the other end has gone. */
bool control_receive(int socket, struct buffer *packet);
void control_reply(int socket, u8 status, const char *text);
