/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Reads the current thread's labels, for any kind of event. */
#pragma once

#include "capture/target_memory.h"
#include "capture/targets.h"

#include "abi/labels/reading.h"

static __always_inline __u64 task_register_of(struct task_struct *task)
{
	__u64 g = 0;

	if (!TASK_IS_THREAD_LOCAL)
		bpf_probe_read_kernel(&g, sizeof(g),
				      (void *)bpf_task_pt_regs(task) +
					      offset_of_register(TASK_REGISTER));
	return g;
}

/*
 * `readers` is a PER_CPU_SCRATCH of them. Returns NULL if the process has no labels at all. Else
 * `size` is that of the record, or 0.
 */
static __always_inline struct label_record *take_labels(void *readers, __u32 slot,
							const struct record_header *event,
							struct task_struct *task, __u64 *size)
{
	__u32 pid = event->pid;
	const struct thread_sources *sources = bpf_map_lookup_elem(&thread_sources, &pid);
	struct label_reader *reader =
		sources && sources->count ? bpf_map_lookup_elem(readers, &slot) : NULL;

	if (!reader)
		return NULL;
	*size = read_labels(reader, sources, thread_pointer_of(task), task_register_of(task));
	reader->record.header = *event;
	return &reader->record;
}

static long hash_label_word(__u32 index, struct label_record **context)
{
	struct label_record *record = *context;
	__u64 at = index;

	barrier_var(at);
	if (at < LABEL_DATA_SIZE / sizeof(__u64))
		record->id = mix(record->id, ((__u64 *)record->data)[at]);
	return 0;
}

/* Sets the ID by which events refer to labels that are sent only when they change. */
static __always_inline __u64 identify_labels(struct label_record *record)
{
	record->id = mix(record->as_of, record->state);
	bpf_loop(record->used / sizeof(__u64), hash_label_word, &record, 0);
	return record->id = (record->id & ~UNIQUE_STACK) ?: 1;
}

/* They go ahead of the sample. Returns false if they did not fit, and the sample is lost. */
static __always_inline bool send_sample_labels(void *readers, struct sample_record *sample,
					       struct task_struct *task)
{
	__u64 size = 0;
	struct label_record *record = take_labels(readers, 0, &sample->header, task, &size);

	if (record && record->state & LABELS_ARE_OF_TASK)
		sample->state |= SAMPLE_OF_TASK;
	if (!record || !size)
		return true;
	sample->state |= SAMPLE_HAS_LABELS;
	record->header.kind = RECORD_LABELS;
	return send_record(&record->header, size);
}
