/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Reads the current thread's Python frames, for any kind of event. */
#pragma once

#include "capture/target_memory.h"
#include "capture/targets.h"
#include "capture/walk.h"

#include "abi/python.h"

static struct python_memory shared_python_memory;

#define python_memory(reader) (&shared_python_memory)
#include "abi/python/reading.h"

static __always_inline bool send_code_in(struct python_code_reader *reader,
					 const struct record_header *event, __u64 size, __u64 room)
{
	struct python_code_record *record =
		bpf_ringbuf_reserve(own_ring(), sizeof(*record) + room, 0);

	if (!record)
		return false;
	fill_python_code(reader, event, record, size, room);
	bpf_ringbuf_submit(record, BPF_RB_NO_WAKEUP);
	return true;
}

/* Room in the ring comes only in constant sizes. */
READING_FUNCTION int send_python_code(struct python_code_reader *reader,
				      const struct record_header *event, __u64 line_table_size)
{
	enum { SMALL = 320, MEDIUM = 3072 };

	if (!reader || !event)
		return false;
	if (line_table_size <= SMALL)
		return send_code_in(reader, event, line_table_size, SMALL);
	if (line_table_size <= MEDIUM)
		return send_code_in(reader, event, line_table_size, MEDIUM);
	return send_code_in(reader, event, line_table_size, MAX_PYTHON_LINE_TABLE);
}

VERIFIED_ONCE int unwind_python(struct walk *walk)
{
	if (!walk)
		return 0;

	struct python_reader *reader = (void *)walk->scratch;

	_Static_assert(sizeof(*reader) <= sizeof(walk->scratch), "it must fit");
	reader->codes.source = *(const struct python_source *)walk->runtime.layout;
	reader->thread_pointer = thread_pointer_of(bpf_get_current_task_btf());
	reader->codes.owner = walk->owner;
	reader->likely_state = 0;
	reader->pc = walk->innermost.pc;
	reader->sp = walk->innermost.sp;
	read_python_stack(reader, &walk->sample);
	return 0;
}
