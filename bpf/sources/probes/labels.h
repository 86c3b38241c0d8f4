/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The labels of a thread that has hit a probe. */
#pragma once

#include "abi/probes.h"
#include "capture/labels.h"

#define SENT_LABEL_SLOTS 1024

/* Those that have lost their slot are only sent again. */
__u64 sent_probe_labels[SENT_LABEL_SLOTS] = {};

/* Most threads that can have labels have none, which a few reads show. */
static __always_inline bool may_have_labels(__u32 pid, struct task_struct *task)
{
	const struct thread_sources *sources = bpf_map_lookup_elem(&thread_sources, &pid);

	for (__u64 i = 0; sources && i < MAX_LABEL_SOURCES && i < sources->count; i++) {
		const struct label_source *source = &sources->list[i];
		__u64 value = 0;

		if (source->model != TLS_FIXED ||
		    (!TASK_IS_THREAD_LOCAL && source->format <= LABELS_TASK_LIST))
			return true;
		bpf_probe_read_user(&value, sizeof(value),
				    (void *)thread_pointer_of(task) + source->location);
		if (value)
			return true;
	}
	return false;
}

/* Sets the ID in the probe's record. They are sent only if they differ from the thread's last. */
VERIFIED_ONCE int send_probe_labels(struct label_reader *reader, struct probe_record *probe)
{
	if (!reader || !probe)
		return 0;

	struct label_record *record = &reader->record;
	__u32 pid = probe->header.pid;
	const struct thread_sources *sources = bpf_map_lookup_elem(&thread_sources, &pid);
	struct task_struct *task = bpf_get_current_task_btf();
	__u64 size = sources ? read_labels(reader, sources, thread_pointer_of(task),
					   task_register_of(task))
			     : 0;

	if (!size)
		return 0;
	probe->labels = identify_labels(record);

	__u64 *sent = &sent_probe_labels[probe->header.tid % SENT_LABEL_SLOTS];
	__u64 mark = probe->labels + probe->header.tid + (shared.sending_epoch << 32);

	record->header = probe->header;
	record->header.kind = RECORD_PROBE_LABELS;
	if (*sent != mark && send_record(&record->header, size))
		*sent = mark;
	return 0;
}
