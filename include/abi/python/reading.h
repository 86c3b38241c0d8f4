/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Appends a thread's Python frames to its sample. BPF does it for a thread that it has interrupted,
 * and user space for one that was asleep all along.
 */
#pragma once

#include "abi/python/codes.h"

#define PYTHON_THREADS_A_STEP 64 /* the verifier walks each round of a loop, so two are nested */
#define PYTHON_WINDOW_SIZE 2048
#define PYTHON_NEIGHBOUR 512 /* a frame that is this near below the last is on the same stack */

/* A search that finds nothing is not made again for this long, for each thread that it passed. */
#define PYTHON_SEARCH_PAUSE 10000 /* ns */
#define CHEAP_PYTHON_SEARCH 16

struct python_reader {
	struct python_code_reader codes;
	__u64 thread_pointer;
	__u64 likely_state; /* of the thread, or 0; afterwards, the one that was found */
	__u64 pc, sp;	    /* where it was interrupted, or 0 */
	struct frame_list list;
	__u64 next, passed;
	__u64 window_start, window_size;
	__u64 window[PYTHON_WINDOW_SIZE / sizeof(__u64) + PYTHON_OBJECT_WORDS];
};

ABI_INLINE __u64 python_position(const struct python_reader *reader, const __u64 *frame)
{
	const struct python_source *source = &reader->codes.source;
	__u64 bytecode = reader->codes.code_address + source->bytecode;
	__u64 copy = source->bytecode_copy ? python_int(frame, source->bytecode_copy) : 0;
	__s64 last = python_int(frame, source->position);

	/* Without the GIL, threads run copies of their own. An array of them follows its size. */
	if (copy)
		bytecode = python_pointer(reader,
					  python_word(reader->codes.code, source->bytecode_copies) +
						  (copy + 1) * sizeof(__u64));

	__u64 position = source->minor == 9 ? (__u64)(last + 2) / 2
			 : source->minor == 10
				 ? (__u64)(last + 1)
				 : (python_word(frame, source->position) + 2 - bytecode) / 2;

	return position < PYTHON_UNKNOWN_POSITION ? position : PYTHON_UNKNOWN_POSITION;
}

/* From 3.11 on, most frames lie just below those that they call, so one read brings in many. */
ABI_INLINE const __u64 *copy_python_frame(struct python_reader *reader)
{
	__u64 address = reader->next, size = reader->codes.source.frame_size;
	__u64 offset = address - reader->window_start;

	if (offset >= PYTHON_WINDOW_SIZE || offset + size > reader->window_size) {
		offset = reader->window_start - address < PYTHON_NEIGHBOUR ? address : 0;
		barrier_var(offset);
		offset %= PYTHON_WINDOW_SIZE;
		reader->window_start = address - offset;
		reader->window_size = offset + size;
		if (!read_target(reader, reader->window, offset + size, address - offset))
			return NULL;
	}
	barrier_var(offset);
	return reader->window + offset % PYTHON_WINDOW_SIZE / sizeof(__u64);
}

/* Takes the frame at `next`. Returns whether to go on. */
READING_FUNCTION int add_python_frame(struct python_reader *reader, struct sample_record *sample)
{
	if (!reader || !sample)
		return false;

	const struct python_source *source = &reader->codes.source;
	struct frame_list *list = &reader->list;
	__u64 at = sample_word_count(sample);

	barrier_var(at);
	if (list->count == MAX_PYTHON_FRAMES || at >= MAX_FRAMES) {
		list->state |= FRAMES_CUT;
		return false;
	}
	list->state |= FRAMES_UNREAD;

	const __u64 *frame = copy_python_frame(reader);

	if (!frame)
		return false;
	reader->next = python_word(frame, source->previous);

	/* In 3.11 this says whether it is an entry. Later, a frame of C's own comes before each. */
	__u8 owner = python_int(frame, source->owner);
	__u64 code = python_word(frame, source->code) & ~PYTHON_TAG_BITS;

	if (source->minor < 12 || owner < PYTHON_OWNED_BY_C) {
		if (code != reader->codes.code_address &&
		    !enter_python_code(&reader->codes, &sample->header, code, 0))
			return false;
		sample->frames[at] = reader->codes.code_id << PYTHON_ID_SHIFT |
				     python_position(reader, frame) << PYTHON_POSITION_SHIFT |
				     (source->minor < 11 || (source->minor == 11 && owner));
		list->count++;
		sample->runtime_words++;
	} else if (at && list->count && !(sample->frames[at - 1] & PYTHON_ENTRY)) {
		sample->frames[at - 1] |= PYTHON_ENTRY;
	} else if (reader->next) {
		sample->frames[at] = PYTHON_ENTRY;
		list->count++;
		sample->runtime_words++;
	}
	list->state &= ~FRAMES_UNREAD;
	return reader->next != 0;
}

/* Reads a thread's state. Returns its innermost frame if it is that of our thread, or else 0. */
ABI_INLINE __u64 own_python_frame(struct python_reader *reader, __u64 state)
{
	const struct python_source *source = &reader->codes.source;
	__u8 size = source->thread_id + sizeof(__u64);

	reader->next = reader->window_size = 0;
	if (!state || !read_target(reader, reader->window, size, state))
		return 0;
	reader->next = python_word(reader->window, source->next_thread);
	if (reader->thread_pointer - python_word(reader->window, source->thread_id) >=
	    MAX_CONTROL_BLOCK)
		return 0;

	__u64 frame = python_word(reader->window, source->current_frame);

	if (!has_c_frames(source->minor))
		return frame;
	/* The newest holds what an earlier call left on the stack, so the one before it counts. */
	if (reader->pc - source->prologue.start < source->prologue.size &&
	    frame - reader->sp < source->prologue.frame_size)
		frame = python_pointer(reader, frame + source->in_c_frame + sizeof(__u64));
	return python_pointer(reader, frame + source->in_c_frame);
}

/* Goes on from `next`. Returns whether it has found ours, which `next` then is. */
READING_FUNCTION int search_python_threads(struct python_reader *reader)
{
	for (int i = 0; reader && reader->next && i < PYTHON_THREADS_A_STEP; i++) {
		__u64 state = reader->next;

		reader->passed++;
		if (own_python_frame(reader, state)) {
			reader->next = state;
			return true;
		}
	}
	return false;
}

/*
 * Leaves the innermost frame in `next`. The list of threads serves where the interpreter's own
 * thread-local pointer would not: that is null whenever the thread has let go of the GIL.
 */
READING_FUNCTION int find_python_frame(struct python_reader *reader,
				       const struct record_header *event, __u64 interpreter)
{
	if (!reader || !event)
		return 0;

	__typeof__(*python_memory(reader)->threads) *known =
		&python_memory(reader)->threads[mix(interpreter, event->tid) % PYTHON_THREAD_SLOTS];

	reader->next = own_python_frame(reader, reader->likely_state ?: known->state);
	if (reader->next || event->time < known->searches_at)
		return 0;
	reader->next = python_pointer(reader, interpreter + reader->codes.source.first_thread);
	reader->passed = 0;
	for (int i = 0; i < PYTHON_THREADS_A_STEP && reader->next; i++) {
		if (search_python_threads(reader)) {
			known->state = reader->likely_state = reader->next;
			reader->next = own_python_frame(reader, reader->next);
			return 0;
		}
	}
	reader->next = 0;
	if (reader->passed > CHEAP_PYTHON_SEARCH)
		known->searches_at = event->time + reader->passed * PYTHON_SEARCH_PAUSE;
	return 0;
}

READING_FUNCTION int add_python_frames(struct python_reader *reader, struct sample_record *sample)
{
	/* Each may have a frame of C's own before it. */
	for (int i = 0; i <= 2 * MAX_PYTHON_FRAMES + 1 && add_python_frame(reader, sample); i++)
		;
	return 0;
}

/* The reader needs a source, an owner and its members up to `sp`. A thread can call from one
 * interpreter into a newer. */
ABI_INLINE void read_python_stack(struct python_reader *reader, struct sample_record *sample)
{
	__u64 interpreter = python_pointer(reader, reader->codes.source.first_interpreter);

	reader->codes.code_address = ~0ULL;
	begin_frame_list(sample, &reader->list, PYTHON_FRAMES);
	for (int i = 0; i < MAX_PYTHON_INTERPRETERS && interpreter; i++) {
		__u64 older =
			python_pointer(reader, interpreter + reader->codes.source.next_interpreter);

		if (i || older)
			reader->likely_state = 0;
		find_python_frame(reader, &sample->header, interpreter);
		if (reader->next)
			add_python_frames(reader, sample);
		if (reader->list.state)
			break;
		interpreter = older;
	}
	end_frame_list(sample, &reader->list);
}
