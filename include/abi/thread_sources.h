/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* What can be read of a process's threads beyond their native stacks. */
#pragma once

#include "abi/labels.h"
#include "abi/python.h"

/* Of one process, by PID. */
struct thread_sources {
	__u64 as_of; /* they mean nothing after an exec that came later */
	__u64 count;
	struct label_source list[MAX_LABEL_SOURCES];
	struct python_source python;
};
