/* The program's own labels: what the feature's files share. */
#pragma once

#include "features/labels/hooks.h"
#include "features/labels/limits.h"
#include "model/runtime.h"
#include "pipeline/decoder.h"

/* What a process says of its keys, read as it starts. */
struct label_keys_record {
	struct record_header header;
	const struct label_hooks *hooks;
	u64 size;
	u8 message[8192]; /* the decoder reads a longer one itself */
};

#define for_each_label_hooks(each)                                                                \
	for_each_runtime(runtime_)                                                                \
		for (const struct label_hooks *each = hooks_for(runtime_, &labels_feature); each; \
		     each = NULL)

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
/* The same for texts, less those that the user does not want. */
u32 add_program_labels(struct live_labels *labels, const struct label_text *texts, size_t count);
