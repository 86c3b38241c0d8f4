/* Turns the hits of probes into calls, zones, the other marks, and the events of coroutines and
 * memory. */
#pragma once

#include "features/calls/call_sums.h"
#include "features/calls/source_names.h"
#include "features/coroutines/hooks.h"
#include "features/coroutines/lineages.h"
#include "features/heap/decoder.h"
#include "features/labels/decoder.h"
#include "pipeline/probe_hit.h"

/* Set the members up to `context`, the names' namer and the heap's limit, and zero the rest. */
struct live_probes {
	const struct probe_request *request;
	struct site_store *store;
	struct live_tasks *tasks;
	struct live_labels *labels;
	traced_visitor *deliver; /* the event's time is monotonic */
	void *context;
	struct source_names names;
	struct live_heap heap;

	struct map processes; /* by PID */
	struct call_sums sums;
	struct lineages lineages;
	struct marked_places marked;
	struct map coroutine_labels; /* by (labels, location) */
	VEC(u32) taken_off;	     /* the stacks of those functions */
	u64 summed_since, counted_at, recalled_at;
	u64 sequence;
	u32 drops;		      /* up to the end of the batch */
	const struct probe_hit *exit; /* that is being taken, or NULL */
	struct buffer payload;
};

void live_probes_take(struct live_probes *probes, const struct probe_record *record);
void live_probes_take_off(struct live_probes *probes, const struct taken_off_record *record);
/* Tells of all such functions again, so that any range of a recording knows of them. */
void live_probes_recall_taken_off(struct live_probes *probes, u64 time);
/* For a sample or a wait: names the running coroutine in its labels, and notes it for the run. */
void live_probes_attribute(struct live_probes *probes, struct event *event);
/* Before a record that tells of tasks is applied. */
void live_probes_follow(struct live_probes *probes, const struct record_header *record);
/* Call it after each batch, and with `is_due` before anything that sums must not reach across. */
void live_probes_flush(struct live_probes *probes, u64 time, bool is_due);
/* Ends all that is open. */
void live_probes_end(struct live_probes *probes, enum call_outcome outcome, u64 time);
void live_probes_deinit(struct live_probes *probes);
