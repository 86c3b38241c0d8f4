/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Follows a suspended coroutine to what it awaits. BPF does it at a pause, and user space for a
 * task that is parked. Types are known by their shapes: their names are constants, whose pages a
 * forked worker may never have touched.
 */
#pragma once

#include "abi/python/codes.h"
#include "abi/python/tasks.h"

#define PYTHON_STACK_TOP 64	  /* in a frame: an index, or from 3.14 on a pointer */
#define PYTHON_GENERATOR_SIZE 152 /* up to the end of that */
#define PYTHON_WRAPPED 16
#define MAX_WRAPPER_SIZE 56
#define CYTHON_LABEL 112 /* which await it is at. Whether it runs follows */
#define CYTHON_SIZE 120

struct python_await_reader {
	struct python_code_reader codes; /* its `code` also takes our copies of other objects */
	struct record_header event;
	struct python_layout layout;
	__u64 next;	      /* the object to go on from, or 0 at the end */
	__u64 waiter;	      /* the future at which the chain will end, or 0 */
	__u64 generator_type; /* the last that was met */
	__u64 frame;	      /* of the last level */
};

enum python_step {
	PYTHON_NO_LEVEL, /* a wrapper, or the end */
	PYTHON_LEVEL,
	PYTHON_NEW_LEVEL, /* that has not run yet */
	PYTHON_RUNNING_LEVEL,
	PYTHON_UNREAD_LEVEL,
};

ABI_INLINE __u64 python_type_word(const struct python_await_reader *reader, __u64 object,
				  __u64 offset)
{
	__u64 type = object ? python_pointer(reader, object + PYTHON_OBJECT_TYPE) : 0;

	return type ? python_pointer(reader, type + offset) : 0;
}

/* No other type has items of two bytes. */
ABI_INLINE bool is_python_code(const struct python_await_reader *reader, __u64 object)
{
	return python_type_word(reader, object, TYPE_ITEM_SIZE) == 2;
}

/* A generator can also be suspended at a plain yield. Before 3.13, only its next RESUME says so. */
ABI_INLINE bool python_is_awaiting(const struct python_await_reader *reader, __s8 state,
				   __u64 instruction)
{
	if (reader->layout.minor >= 13)
		return state >= reader->layout.created + 2;
	return python_int(reader->codes.code, PYTHON_CODE_FLAGS) & PYTHON_IS_COROUTINE ||
	       (__u8)(python_pointer(reader, instruction) >> 24) >= 2;
}

/* The word of a frame at that instruction of the reader's code. */
ABI_INLINE __u64 python_frame_at(const struct python_code_reader *codes, __u64 instruction)
{
	__u64 position = (instruction + 2 - codes->code_address - codes->source.bytecode) / 2;

	position = position < PYTHON_UNKNOWN_POSITION ? position : PYTHON_UNKNOWN_POSITION;
	return codes->code_id << PYTHON_ID_SHIFT | position << PYTHON_POSITION_SHIFT;
}

/* `copied` is how much of it the reader's `code` holds. */
ABI_INLINE enum python_step step_python_generator(struct python_await_reader *reader, __u64 object,
						  __u64 copied)
{
	const struct python_layout *layout = &reader->layout;
	const struct python_source *source = &reader->codes.source;
	__u64 *copy = reader->codes.code;

	if (copied < PYTHON_GENERATOR_SIZE &&
	    !read_target(reader, copy, PYTHON_GENERATOR_SIZE, object))
		return PYTHON_UNREAD_LEVEL;

	__s8 state = (__s8)python_int(copy, layout->state);
	__u64 instruction = python_word(copy, layout->frame + source->position);
	__u64 top = python_word(copy, layout->frame + PYTHON_STACK_TOP);
	__u64 end = layout->minor < 14
			    ? layout->frame + source->frame_size + (__u32)top * sizeof(__u64)
			    : top - object;
	__u64 slot = end - layout->awaited * sizeof(__u64);
	__u64 awaited = slot < copied ? python_word(copy, slot) : 0;

	if (state < layout->created || state > layout->executing ||
	    !enter_python_code(&reader->codes, &reader->event,
			       python_word(copy, layout->frame + source->code) & ~PYTHON_TAG_BITS,
			       0))
		return PYTHON_UNREAD_LEVEL;
	reader->frame = python_frame_at(&reader->codes, instruction);
	if (state == layout->executing)
		return PYTHON_RUNNING_LEVEL;
	if (state == layout->created)
		return PYTHON_NEW_LEVEL;
	if (!python_is_awaiting(reader, state, instruction))
		return PYTHON_LEVEL;
	reader->next = (awaited ?: python_pointer(reader, object + slot)) & ~PYTHON_TAG_BITS;
	return reader->next ? PYTHON_LEVEL : PYTHON_UNREAD_LEVEL;
}

/* It may turn out to be none of Cython's. */
ABI_INLINE enum python_step step_cython_generator(struct python_await_reader *reader, __u64 object)
{
	enum { AWAITED = 64 };
	__u64 shifted = object;

	if (!is_python_code(reader, python_pointer(reader, object + CYTHON_CODE)))
		shifted += sizeof(__u64);

	__u64 name = python_pointer(reader, shifted + CYTHON_NAME);
	__u64 code = python_pointer(reader, shifted + CYTHON_CODE);

	if (!(python_type_word(reader, name, TYPE_FLAGS) & TYPE_IS_STRING) ||
	    !is_python_code(reader, code))
		return PYTHON_NO_LEVEL;
	if (!enter_python_code(&reader->codes, &reader->event, code, name))
		return PYTHON_UNREAD_LEVEL;

	__u64 label = python_pointer(reader, shifted + CYTHON_LABEL);

	reader->frame = reader->codes.code_id << PYTHON_ID_SHIFT |
			(label & PYTHON_UNKNOWN_POSITION) << PYTHON_POSITION_SHIFT |
			PYTHON_COMPILED;
	if ((__u8)(label >> 32))
		return PYTHON_RUNNING_LEVEL;
	reader->next = python_pointer(reader, object + AWAITED);
	return (__u32)label ? PYTHON_LEVEL : PYTHON_NEW_LEVEL;
}

/*
 * Takes the object at `next`. The small ones in C begin with what they pass each step on to: the
 * awaitables of an async generator, and what __await__() of a coroutine or a future returns.
 */
READING_FUNCTION int step_python_chain(struct python_await_reader *reader)
{
	if (!reader)
		return PYTHON_UNREAD_LEVEL;

	__u64 object = reader->next, *copy = reader->codes.code;
	/* Each read is dear, and one will do for most generators. The next page may be absent. */
	__u64 copied = STACK_PAGE_SIZE - object % STACK_PAGE_SIZE;

	if (copied < PYTHON_WRAPPED + sizeof(__u64))
		copied = PYTHON_WRAPPED + sizeof(__u64);
	barrier_var(copied);
	if (copied > sizeof(reader->codes.code))
		copied = sizeof(reader->codes.code);
	reader->next = 0;
	if (!read_target(reader, copy, copied, object))
		return PYTHON_UNREAD_LEVEL;

	__u64 type = python_word(copy, PYTHON_OBJECT_TYPE),
	      wrapped = python_word(copy, PYTHON_WRAPPED);

	if (type != reader->generator_type) {
		if (wrapped && wrapped == reader->waiter)
			return PYTHON_NO_LEVEL;
		if (!read_target(reader, copy, TYPE_FLAGS + sizeof(__u64), type))
			return PYTHON_UNREAD_LEVEL;

		__u64 flags = python_word(copy, TYPE_FLAGS), size = python_word(copy, TYPE_SIZE);

		if (!python_word(copy, TYPE_ITEM_SIZE) && size >= CYTHON_SIZE)
			return step_cython_generator(reader, object);
		if (flags & TYPE_IS_ON_HEAP || !python_word(copy, TYPE_ITEM_SIZE) ||
		    !python_word(copy, TYPE_AS_ASYNC)) {
			if (flags & TYPE_IS_IMMUTABLE && size > PYTHON_WRAPPED &&
			    size <= MAX_WRAPPER_SIZE &&
			    python_type_word(reader, wrapped, TYPE_SIZE))
				reader->next = wrapped;
			return PYTHON_NO_LEVEL;
		}
		reader->generator_type = type;
		copied = 0;
	}
	return step_python_generator(reader, object, copied);
}

/* The size of the type in C from which a class derives, or 0 if that cannot be read. */
ABI_INLINE __u64 python_base_size(const void *reader, __u64 type)
{
	for (int i = 0; i < MAX_PYTHON_BASES &&
			!(python_pointer(reader, type + TYPE_FLAGS) & TYPE_IS_IMMUTABLE);
	     i++)
		type = python_pointer(reader, type + TYPE_BASE);
	return python_pointer(reader, type + TYPE_SIZE);
}

ABI_INLINE bool is_python_gather(const void *reader, __u64 type)
{
	const __u64 first = 0x697265687461475f, second = 0x657275747546676e; /* _GatheringFuture */
	__u64 name = python_pointer(reader, type + TYPE_NAME_AT);

	return python_pointer(reader, name) == first &&
	       python_pointer(reader, name + sizeof(first)) == second;
}

/* Whoever has made a plain future often shows in its first callback. */
ABI_INLINE __u64 classify_python_callback(struct python_await_reader *reader, __u64 callback)
{
	if (!(python_type_word(reader, callback, TYPE_FLAGS) & TYPE_IS_METHOD))
		return PYTHON_WAITS_ON_FUTURE;

	__u64 code = python_pointer(reader, callback + FUNCTION_CODE);

	if (!is_python_code(reader, code))
		return PYTHON_WAITS_ON_FUTURE;
	return enter_python_code(&reader->codes, &reader->event, code, 0)
		       ? reader->codes.code_id << PYTHON_ID_SHIFT | PYTHON_WAITS_ON_FUTURE
		       : PYTHON_WAITER_UNREAD;
}

/* The chain's first word. */
READING_FUNCTION __u64 classify_python_waiter(struct python_await_reader *reader)
{
	if (!reader || !reader->waiter)
		return PYTHON_IS_READY;

	const struct python_layout *layout = &reader->layout;
	__u64 type = python_pointer(reader, reader->waiter + PYTHON_OBJECT_TYPE);
	__u64 size = python_base_size(reader, type);

	if (size != layout->future_size && size != layout->task_size)
		return size ? PYTHON_WAITS_ON_OTHER : PYTHON_WAITER_UNREAD;
	if (!read_target(reader, reader->codes.code, layout->future_size, reader->waiter))
		return PYTHON_WAITER_UNREAD;
	if (python_int(reader->codes.code, layout->future_state) != PYTHON_PENDING)
		return PYTHON_IS_READY;
	if (size == layout->task_size)
		return PYTHON_WAITS_ON_TASK;
	if (!(python_pointer(reader, type + TYPE_FLAGS) & TYPE_IS_IMMUTABLE) &&
	    is_python_gather(reader, type))
		return PYTHON_WAITS_ON_GATHER;
	return classify_python_callback(reader, python_word(reader->codes.code, FUTURE_CALLBACK));
}
