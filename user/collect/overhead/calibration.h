/* Measures what a hit costs on this machine, by probing three tiny functions of our own. */
#pragma once

#include "collect/probes/uprobes.h"

/* In ns, by enum probe_cost. The probes stay in `links`, as closing them would delay the run. */
bool measure_hit_costs(struct uprobes *uprobes, struct site_store *store, bool with_returns,
		       u64 costs[COST_KINDS], link_list *links, struct error *error);
/* What a timer, which must be running on this CPU with that period, takes each time. */
u64 measure_interrupt_cost(u64 period_ns);
