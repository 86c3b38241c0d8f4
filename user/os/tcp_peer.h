/* Who is at the other end of a TCP connection within this host, according to the kernel. */
#pragma once

#include <sys/types.h>

#include "base/error.h"

/* Fails unless a process of this network namespace still holds the other end. */
bool find_tcp_peer(int connection, uid_t *user, struct error *error);
