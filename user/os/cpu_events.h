/* The same perf event on each CPU that is on line, for all tasks there. */
#pragma once

#include "base/error.h"
#include "os/perf_event.h"
#include "os/procfs.h"

/* A zeroed one has none. */
struct cpu_events {
	struct id_list cpus;
	VEC(int) descriptors; /* CPU by CPU */
};

/* Opens so many on each CPU, disabled. Close them even if this fails. */
bool cpu_events_open(struct cpu_events *events, struct perf_event_attr attr, size_t per_cpu,
		     struct error *error);
void cpu_events_close(struct cpu_events *events);

bool cpu_events_attach(const struct cpu_events *events, int bpf_program, struct error *error);
void cpu_events_enable(const struct cpu_events *events, bool enable);
