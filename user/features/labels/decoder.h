/* Turns the labels that were copied from a thread into a label set. */
#pragma once

#include "features/labels/limits.h"
#include "features/labels/reader.h"
#include "pipeline/decoder.h"

/* A zeroed one, given a `selection` and the limits' catalog, is empty. */
struct live_labels {
	struct decoder_state base;
	const struct selection *selection;
	struct label_limits limits;  /* its notes are ours too */
	struct map collector_stacks; /* by stack: 1, or 2 if it is of a garbage collector */
	bool has_reported_left_out;
};

void live_labels_deinit(void *state);

/* Returns the label set. */
u32 decode_labels(struct live_labels *labels, const struct live_process *process,
		  struct label_keys *keys, const struct label_record *record);
