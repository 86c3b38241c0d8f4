/* Finds the variables that lead to labels, and passes them to BPF. */
#pragma once

#include "features/labels/hooks.h"
#include "model/runtime.h"

/* What a process says of its keys, read as it starts. */
struct label_keys_record {
	struct record_header header;
	const struct label_hooks *hooks;
	u64 size;
	u8 message[8192]; /* the decoder reads a longer one itself */
};

extern const struct thread_reader label_thread_reader;

#define for_each_label_hooks(each)                                                                \
	for_each_runtime(runtime_)                                                                \
		for (const struct label_hooks *each = hooks_for(runtime_, &labels_feature); each; \
		     each = NULL)
