/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* What can be read of a process's threads beyond their native stacks. */
#pragma once

#include "abi/frames.h"
#include "abi/labels.h"

/* Of one process, by PID. */
struct thread_sources {
	__u64 as_of; /* they mean nothing after an exec that came later */
	__u64 count;
	struct label_source list[MAX_LABEL_SOURCES];
	struct runtime_source runtimes[MAX_PROCESS_RUNTIMES]; /* those in use come first */
};

/* The entry of that kind, or else a free one, or else NULL. */
ABI_INLINE struct runtime_source *runtime_source_for(struct thread_sources *sources, __u64 kind)
{
	for (int i = 0; i < MAX_PROCESS_RUNTIMES; i++)
		if (sources->runtimes[i].kind == kind || !sources->runtimes[i].kind)
			return &sources->runtimes[i];
	return 0;
}
