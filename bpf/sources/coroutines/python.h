/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Reads what a Python coroutine awaits, or who makes a task: see abi/python/tasks.h. */
#pragma once

#include "sources/coroutines/chain.h"
#include "unwinders/python.h"

#include "abi/python/awaiting.h"

static __always_inline struct python_await_reader *python_reader_of(struct chain *chain)
{
	_Static_assert(sizeof(struct python_await_reader) <= sizeof(chain->scratch), "it must fit");
	return (void *)chain->scratch;
}

/* Returns the request, or -1 if the process's interpreter is not known yet. */
VERIFIED_ONCE int begin_python_chain(struct chain *chain)
{
	if (!may_read(chain))
		return -1;

	struct python_await_reader *reader = python_reader_of(chain);
	struct task_struct *task = bpf_get_current_task_btf();
	union python_table *table = (void *)reader->codes.code;
	__u32 pid = process_id(task); /* older kernels take no key from within the chain */
	const struct thread_sources *sources = bpf_map_lookup_elem(&thread_sources, &pid);

	fill_header(&reader->event, 0, task, pid);
	for (int i = 0; sources && i < MAX_PROCESS_RUNTIMES; i++) {
		if (sources->runtimes[i].kind != PYTHON_FRAMES)
			continue;
		reader->codes.source = *(const struct python_source *)sources->runtimes[i].layout;
		reader->codes.owner = owner_of_frames(sources, task);
		for (__u32 word = 0; word < sizeof(table->words) / sizeof(__u64); word++)
			table->words[word] = chain_table_word(chain, word);
		reader->layout = table->layout;
		reader->waiter = reader->generator_type = 0;
		return table->layout.minor == reader->codes.source.minor ? (int)table->request : -1;
	}
	return -1;
}

/* Goes on to its coroutine. Returns false if it has finished. */
static __always_inline bool enter_python_task(struct python_await_reader *reader)
{
	const struct python_layout *layout = &reader->layout;
	const __u64 *copy = reader->codes.code;

	if (!read_target(reader, reader->codes.code, layout->task_size, reader->next))
		return false;
	reader->waiter = python_word(copy, TASK_WAITER(layout));
	reader->next = python_word(copy, layout->coroutine);
	return python_int(copy, layout->future_state) == PYTHON_PENDING;
}

/* Returns whether to go on. Inlined, it leaves the verifier a level of calls to spare. */
static __always_inline bool add_python_level(struct chain *chain)
{
	struct python_await_reader *reader = python_reader_of(chain);
	__u64 object = reader->next;
	int step = step_python_chain(reader);

	if (step == PYTHON_NO_LEVEL)
		return reader->next != 0;
	if (step == PYTHON_NEW_LEVEL)
		chain->words[0] = PYTHON_IS_NEW;
	if (step == PYTHON_LEVEL || step == PYTHON_NEW_LEVEL)
		return chain_push(chain, reader->frame) && chain_push(chain, object) &&
		       reader->next;
	chain->words[0] = PYTHON_WAITER_UNREAD;
	return false;
}

/* The thread is the one that holds the main interpreter's GIL, or else it is not found. */
VERIFIED_ONCE int find_python_caller(struct chain *chain)
{
	if (!may_read(chain))
		return false;

	struct python_await_reader *reader = python_reader_of(chain);
	const struct python_source *source = &reader->codes.source;
	__u64 holder =
		source->first_interpreter - FIRST_INTERPRETER_IN_RUNTIME + GIL_HOLDER_IN_RUNTIME;

	if (source->minor > 11) {
		__u64 main_interpreter =
			python_pointer(reader, source->first_interpreter + sizeof(__u64));

		holder = python_pointer(reader, main_interpreter + reader->layout.gil) + GIL_HOLDER;
	}

	__u64 state = python_pointer(reader, holder);

	reader->next = python_pointer(reader, state + source->current_frame);
	if (has_c_frames(source->minor))
		reader->next = python_pointer(reader, reader->next + source->in_c_frame);
	return thread_pointer_of(bpf_get_current_task_btf()) -
		       python_pointer(reader, state + source->thread_id) <
	       MAX_CONTROL_BLOCK;
}

/* Returns whether to go on. */
VERIFIED_ONCE int add_python_caller(struct chain *chain)
{
	if (!may_read(chain))
		return false;

	struct python_await_reader *reader = python_reader_of(chain);
	const struct python_source *source = &reader->codes.source;
	const __u64 *frame = reader->codes.code;

	if (!reader->next ||
	    !read_target(reader, reader->codes.code, source->frame_size, reader->next))
		return false;
	reader->next = python_word(frame, source->previous);
	if (source->minor > 11 && (__u8)python_int(frame, source->owner) >= PYTHON_OWNED_BY_C)
		return true;

	__u64 instruction = python_word(frame, source->position);

	return enter_python_code(&reader->codes, &reader->event,
				 python_word(frame, source->code) & ~PYTHON_TAG_BITS, 0) &&
	       chain_push(chain, python_frame_at(&reader->codes, instruction));
}

static __always_inline void read_python_chain(struct chain *chain)
{
	struct python_await_reader *reader = python_reader_of(chain);
	int request = begin_python_chain(chain);

	if (request == PYTHON_CALLERS && find_python_caller(chain))
		for (int i = 0; i < MAX_PYTHON_CALLERS && add_python_caller(chain); i++)
			;
	reader->next = chain->result.value;
	if (request == PYTHON_CHAIN_OF_COROUTINE)
		chain_push(chain, PYTHON_WAITS_ON_OTHER);
	else if (request == PYTHON_CHAIN_OF_TASK && enter_python_task(reader))
		chain_push(chain, classify_python_waiter(reader));
	else
		return;
	for (int i = 0; i < MAX_CHAIN_WORDS / PYTHON_LEVEL_WORDS; i++)
		if (!add_python_level(chain))
			return;
	chain_cut(chain);
}
