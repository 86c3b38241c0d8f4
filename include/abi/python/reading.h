/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Appends a thread's Python frames to its sample. BPF does it for a thread that it has interrupted,
 * and user space for one that was asleep all along.
 */
#pragma once

#include "abi/python.h"
#include "abi/unwind_rule.h"

#define MAX_PYTHON_INTERPRETERS 64
#define PYTHON_THREADS_A_STEP 64 /* the verifier walks each round of a loop, so two are nested */
#define MAX_CONTROL_BLOCK 4096	 /* a pthread_t is at most this far below the thread pointer */
#define PYTHON_OWNED_BY_C 3
#define PYTHON_TAG_BITS 3
#define PYTHON_OBJECT_WORDS 32
#define PYTHON_WINDOW_SIZE 2048
#define PYTHON_NEIGHBOUR 512 /* a frame that is this near below the last is on the same stack */

/* A search that finds nothing is not made again for this long, for each thread that it passed. */
#define PYTHON_SEARCH_PAUSE 10000 /* ns */
#define CHEAP_PYTHON_SEARCH 16

struct python_reader {
	struct python_source source;
	__u64 thread_pointer;
	__u64 owner;	    /* keeps apart the IDs of different processes */
	__u64 likely_state; /* of the thread, or 0; afterwards, the one that was found */
	__u64 pc, sp;	    /* where it was interrupted, or 0 */
	struct frame_list list;
	__u64 next, passed;
	__u64 code_address, code_id; /* of the last frame */
	__u64 code[PYTHON_OBJECT_WORDS];
	__u64 window_start, window_size;
	__u64 window[PYTHON_WINDOW_SIZE / sizeof(__u64) + PYTHON_OBJECT_WORDS];
};

/*
 * The includer defines these first, and READING_FUNCTION, barrier_var() and python_memory():
 *   bool read_target(const void *reader, void *to, __u32 size, __u64 address)
 * and later this, which calls fill_python_code() and returns whether the record was sent:
 */
READING_FUNCTION int send_python_code(struct python_reader *reader,
				      const struct record_header *event, __u64 line_table_size);

ABI_INLINE __u64 python_word(const __u64 *copy, __u8 offset)
{
	return copy[offset / sizeof(__u64)];
}

ABI_INLINE __s32 python_int(const __u64 *copy, __u8 offset)
{
	return (__s32)(python_word(copy, offset) >> 8 * (offset % sizeof(__u64)));
}

ABI_INLINE __u64 python_pointer(const struct python_reader *reader, __u64 address)
{
	__u64 word = 0;

	return read_target(reader, &word, sizeof(word), address) ? word : 0;
}

/* A short object may be the last thing in its mapping. Returns 0, or else the address. */
ABI_INLINE __u64 copy_python_string(const struct python_reader *reader, __u8 *to, __u64 size,
				    __u64 address)
{
	__u64 in_page = STACK_PAGE_SIZE - address % STACK_PAGE_SIZE;

	barrier_var(in_page);
	return read_target(reader, to, size, address) ||
			       (in_page < size && read_target(reader, to, in_page, address))
		       ? 0
		       : address;
}

/* Of the last frame's code. `room` is a constant, by which the verifier can tell that it fits. */
ABI_INLINE void fill_python_code(const struct python_reader *reader,
				 const struct record_header *event,
				 struct python_code_record *record, __u64 size, __u64 room)
{
	const struct python_source *source = &reader->source;
	__u64 lines = python_word(reader->code, source->line_table);

	barrier_var(size);
	size = size < room ? size : room;
	record->head = (struct runtime_code_record){{0, RECORD_RUNTIME_CODE, event->cpu,
						     sizeof(*record) + (size + 7) / 8 * 8,
						     event->pid, event->tid},
						    PYTHON_FRAMES};
	record->id = reader->code_id;
	record->strings = source->strings;
	record->minor = source->minor;
	record->first_line = python_int(reader->code, source->first_line);
	record->line_table_size = size;
	record->absent[PYTHON_NAME] = copy_python_string(reader, record->name, sizeof(record->name),
							 python_word(reader->code, source->name));
	record->absent[PYTHON_FILE] = copy_python_string(reader, record->file, sizeof(record->file),
							 python_word(reader->code, source->file));
	record->absent[PYTHON_LINE_TABLE] =
		size && read_target(reader, record->line_table, size,
				    lines + source->strings.header_extra + PYTHON_BYTES)
			? 0
			: lines;
}

/*
 * Before 3.12 only this tells a code object from a freed one whose every address it has got. Code
 * that has lasted for a second or two is spared the read.
 */
ABI_INLINE __u64 python_name_hash(struct python_reader *reader, __u64 id, __u64 name, __u64 time)
{
	enum { HASH = 0xffff, SECOND_SHIFT = 16, HAS_LASTED = 1 << 18 };
	__u64 *slot = &python_memory(reader)->names[id % PYTHON_NAME_SLOTS];
	__u64 known = *slot, second = time >> 30 & 3;

	if (known >> PYTHON_ID_SHIFT == id && known & HAS_LASTED)
		return known & HASH;

	__u64 hash = python_pointer(reader, name + PYTHON_HASH) & HASH;

	if (known >> PYTHON_ID_SHIFT != id || (known & HASH) != hash)
		*slot = id << PYTHON_ID_SHIFT | second << SECOND_SHIFT | hash;
	else if ((second - (known >> SECOND_SHIFT)) % 4 >= 2)
		*slot = known | HAS_LASTED;
	return hash;
}

ABI_INLINE __u64 identify_python_code(struct python_reader *reader, __u64 address, __u64 time)
{
	const struct python_source *source = &reader->source;
	__u64 name = python_word(reader->code, source->name);
	__u64 id = mix(mix(reader->owner, address), name);

	id = mix(id, python_word(reader->code, source->file));
	id = mix(id, python_word(reader->code, source->line_table));
	id = mix(id, python_int(reader->code, source->first_line));
	id = mix(id, source->version ? python_int(reader->code, source->version) : 0) >>
	     PYTHON_ID_SHIFT;
	return (source->version ? id : id ^ python_name_hash(reader, id, name, time)) ?: 1;
}

/* Makes it the reader's code, and sees to it that user space knows of it. */
READING_FUNCTION int enter_python_code(struct python_reader *reader,
				       const struct record_header *event, __u64 address)
{
	if (!reader || !event ||
	    !read_target(reader, reader->code, reader->source.bytecode, address))
		return false;
	reader->code_address = address;

	__u64 id = reader->code_id = identify_python_code(reader, address, event->time);
	/* Each has its turn at another time. */
	__u64 epoch = (event->time + id % (1ULL << PYTHON_EPOCH_SHIFT)) >> PYTHON_EPOCH_SHIFT;
	__u64 mark = id << PYTHON_ID_SHIFT | epoch % (1 << PYTHON_ID_SHIFT);
	__u64 *pair = &python_memory(reader)->described[id % (PYTHON_CODE_SLOTS / 2) * 2];

	if (pair[0] == mark || pair[1] == mark)
		return true;

	__u64 size =
		python_pointer(reader, python_word(reader->code, reader->source.line_table) +
					       reader->source.strings.header_extra + PYTHON_LENGTH);

	if (!send_python_code(reader, event, size))
		return false;
	pair[1] = pair[0];
	pair[0] = mark;
	return true;
}

ABI_INLINE __u64 python_position(const struct python_reader *reader, const __u64 *frame)
{
	const struct python_source *source = &reader->source;
	__u64 bytecode = reader->code_address + source->bytecode;
	__u64 copy = source->bytecode_copy ? python_int(frame, source->bytecode_copy) : 0;
	__s64 last = python_int(frame, source->position);

	/* Without the GIL, threads run copies of their own. An array of them follows its size. */
	if (copy)
		bytecode =
			python_pointer(reader, python_word(reader->code, source->bytecode_copies) +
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
	__u64 address = reader->next, size = reader->source.frame_size;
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

	const struct python_source *source = &reader->source;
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
		if (code != reader->code_address &&
		    !enter_python_code(reader, &sample->header, code))
			return false;
		sample->frames[at] = reader->code_id << PYTHON_ID_SHIFT |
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
	const struct python_source *source = &reader->source;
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
	reader->next = python_pointer(reader, interpreter + reader->source.first_thread);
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

/* The reader needs its members up to `sp`. A thread can call from one interpreter into a newer. */
ABI_INLINE void read_python_stack(struct python_reader *reader, struct sample_record *sample)
{
	__u64 interpreter = python_pointer(reader, reader->source.first_interpreter);

	reader->code_address = ~0ULL;
	begin_frame_list(sample, &reader->list, PYTHON_FRAMES);
	for (int i = 0; i < MAX_PYTHON_INTERPRETERS && interpreter; i++) {
		__u64 older = python_pointer(reader, interpreter + reader->source.next_interpreter);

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
