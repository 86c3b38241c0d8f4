/* Turns a collector's records into ordered events with named stacks, and gives BPF its tables. */
#pragma once

#include "collect/collector.h"
#include "pipeline/filter.h"

#define CANNOT_HOLD_CAP \
	"--max-memory cannot be held, even with stacks trimmed and binaries unloaded"
#define STOPPED_FOR_CAP "the run stopped early: " CANNOT_HOLD_CAP "; raise it"

struct live;

/* The stream's run must have its start times by the first step. */
struct live *live_create(struct collector *collector, struct stream *stream,
			 const struct selection *selection);
/* Before the first step. Fails if the memory cap cannot be held even now. */
bool live_check_cap(const struct live *live, struct error *error);
/* Before the collector is destroyed. */
void live_destroy(struct live *live);

/* Waits for one batch and delivers its events. False after the last. */
bool live_step(struct live *live);
/* Unless it has windows, it has then stopped the collector. */
bool live_has_passed_cap(const struct live *live);

/* Keeps room under the memory cap for summaries that are made while it runs. */
void live_expect_outputs(struct live *live);

/* All events before `end` have been handed on. It is needed if the collector has windows. */
typedef void window_visitor(void *context, u64 end);
void live_on_window(struct live *live, window_visitor *visit, void *context);
/*
 * Forgets the tasks and, unless there are probes, the catalog, so that a run can go on for ever.
 * The results must be empty, and no sink may hold IDs.
 */
void live_renew(struct live *live);
