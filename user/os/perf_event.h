/* Perf events: opening one, or one on each CPU, and the ring that an event's records arrive in. */
#pragma once

#include <linux/perf_event.h>

#include "base/error.h"
#include "os/procfs.h"

#define ALL_TASKS (-1)
#define ANY_CPU (-1)

/* A descriptor, or -1 and errno. */
int perf_event_open(struct perf_event_attr *attr, int tid, int cpu);

struct perf_ring {
	struct perf_event_mmap_page *control;
	size_t size;	       /* of the data */
	u64 cut;	       /* the end of what the next drain takes */
	struct buffer wrapped; /* a copy of a record that runs over the ring's end */
};

/* `size` is a power of two, and at least a page. */
bool perf_ring_init(struct perf_ring *ring, int fd, size_t size);
void perf_ring_deinit(struct perf_ring *ring);

typedef void perf_record_visitor(void *context, const struct perf_event_header *header,
				 struct bytes body);
void perf_ring_cut(struct perf_ring *ring);
/* Consumes what was there at the cut. Returns the fewest bytes that were free meanwhile. */
size_t perf_ring_drain(struct perf_ring *ring, perf_record_visitor *visit, void *context);

/* The same event on each CPU that is on line, for all tasks there. A zeroed one has none. */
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
