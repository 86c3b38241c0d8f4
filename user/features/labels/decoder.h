/* Turns the labels that were copied from a thread into a label set. */
#pragma once

#include "abi/labels.h"
#include "model/label_limits.h"
#include "pipeline/filter.h"
#include "pipeline/live_tasks.h"

/* A zeroed one, given a `selection` and the limits' catalog, is empty. */
struct live_labels {
	const struct selection *selection;
	struct label_limits limits;  /* its notes are ours too */
	struct map collector_stacks; /* by stack: 1, or 2 if it is of Go's garbage collector */
	bool has_told_of_left_out;
};

void live_labels_deinit(struct live_labels *labels);

/* For a record of labels, of any kind. */
void live_labels_take(struct live_labels *labels, struct live_process *process,
		      struct live_thread *thread, const struct label_record *record);

u32 live_labels_of_sample(struct live_labels *labels, const struct live_thread *thread,
			  const struct sample_record *sample, u32 stack);
/* For a wait or a probe. */
u32 live_labels_by_id(struct live_labels *labels, struct live_process *process,
		      struct sent_labels *sent, u64 id);
