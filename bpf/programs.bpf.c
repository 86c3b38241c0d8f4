// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/*
 * The table of the sources of events. They are one object, as they share their maps. A run loads
 * the programs that its features ask for, and sizes their maps: see user/collect/programs.h.
 */
#include "capture/cgroups.h"
#include "capture/hotplug.h"
#include "sources/calls/counters.h"
#include "sources/coroutines/runs.h"
#include "sources/cpu/samples.h"
#include "sources/heap/allocators.h"
#include "sources/heap/growth.h"
#include "sources/probes/hits.h"
#include "sources/waits/switches.h"

/* What the features do at a probe: see sources/probes/hooks.h. */

static __always_inline void on_trap(const saved_registers *registers, const struct probe_site *site,
				    const struct probe_record *record)
{
	note_allocator_return(registers, site, record);
}

static __always_inline bool is_hit_wanted(const saved_registers *registers,
					  struct task_struct *task, const struct probe_site *site,
					  struct probe_record *record)
{
	return follow_allocator(registers, task, site, record);
}

static __always_inline __u32 on_hit(struct task_struct *task, const struct probe_site *site,
				    struct probe_record *record)
{
	follow_run(task, site, record->level);
	return needs_of_counters(site);
}
