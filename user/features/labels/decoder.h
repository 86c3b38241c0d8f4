/* Turns the labels that were copied from a thread into a label set. */
#pragma once

#include "abi/labels.h"
#include "model/label_limits.h"
#include "pipeline/decoder.h"

/* Labels that BPF sends once, and then refers to. */
struct sent_labels {
	u64 id;
	struct buffer record; /* until they are needed */
	u32 set;
};

struct thread_labels {
	u64 sampled_at;
	u32 of_sample; /* a label set */
	struct sent_labels of_waits, of_probes;
};

/* A zeroed one, given a `selection` and the limits' catalog, is empty. */
struct live_labels {
	struct decoder_state base;
	const struct selection *selection;
	struct label_limits limits;  /* its notes are ours too */
	struct map collector_stacks; /* by stack: 1, or 2 if it is of Go's garbage collector */
	bool has_told_of_left_out;
};

void live_labels_deinit(void *state);

/* For a record of labels, of any kind. */
void live_labels_take(struct live_labels *labels, struct live_process *process,
		      struct thread_labels *known, const struct label_record *record);
