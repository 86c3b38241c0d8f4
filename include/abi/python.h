/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Where CPython keeps its frames, and the form in which they are sent. A frame names its code
 * object by an ID, which is described ahead of it: module code is freed the moment it has run.
 */
#pragma once

#include "abi/frames.h"

#define PYTHON_FRAMES 1 /* their kind */
#define MAX_PYTHON_FRAMES MAX_RUNTIME_FRAMES
#define MAX_PYTHON_INTERPRETERS 64
#define PYTHON_TAG_BITS 3 /* of a frame's references */

/* How a string object holds its text. */
struct python_strings {
	__u8 header_extra; /* without the GIL, each object's header is longer by this */
	__u8 state_shift;
	__u8 ascii_text, other_text;
};

/* The code in which the evaluator makes its C frame the thread's, and only then fills it in. */
struct python_prologue {
	__u64 start;
	__u32 size, frame_size;
};

/*
 * The layout in a runtime_source. The offsets within a frame, a code object or a thread's state are
 * all below 256.
 */
struct __attribute__((may_alias)) python_source {
	__u64 first_interpreter; /* the address of that pointer; 0 if there is no Python */
	__u16 next_interpreter, first_thread;
	__u8 next_thread, thread_id, current_frame;
	__u8 in_c_frame; /* in 3.11 and 3.12, where the frame is in what `current_frame` points to
			  */
	__u8 previous, code, position, owner, bytecode_copy, frame_size;
	__u8 name, file, first_line, line_table, version, bytecode, bytecode_copies;
	__u8 minor;
	struct python_strings strings;
	struct python_prologue prologue;
};

_Static_assert(sizeof(struct python_source) <= sizeof(((struct runtime_source *)0)->layout),
	       "it must fit");

#define PYTHON_EVALUATOR "_PyEval_EvalFrameDefault"

/* Each call of the evaluator then has a record on the stack: its frame, and the record before. */
ABI_INLINE bool has_c_frames(__u32 minor)
{
	return minor == 11 || minor == 12;
}

/*
 * A frame is a word: the code's ID, the position in it, and whether it is the outermost one that
 * its call of the evaluator runs. With an ID of 0, that call has no frame at the moment.
 */
#define PYTHON_ENTRY 1
#define PYTHON_POSITION_SHIFT 1
#define PYTHON_ID_SHIFT 19
/* A position is 0 before the first instruction, and counts units of two bytes from 1. */
#define PYTHON_UNKNOWN_POSITION 0x3ffff

/* A code object is described again in each such period, of about a minute, in which it is met. */
#define PYTHON_EPOCH_SHIFT 36

#define PYTHON_NAME_SIZE 256
#define PYTHON_FILE_SIZE 384
#define MAX_PYTHON_LINE_TABLE 32768

#define PYTHON_CODE_FLAGS 48 /* their offset, from 3.11 on */
#define PYTHON_IS_COROUTINE 0x80
#define PYTHON_IS_ASYNC 0x380 /* that, a generator that may be awaited, or an async generator */

enum python_part { PYTHON_NAME, PYTHON_FILE, PYTHON_LINE_TABLE, PYTHON_PARTS };

struct python_code_record {
	struct runtime_code_record head;
	__u64 id;
	/* Of the objects that could not be read, as they are still only in the interpreter's file.
	 */
	__u64 absent[PYTHON_PARTS];
	struct python_strings strings;
	__u16 minor;
	__u16 flags; /* from 3.11 on */
	__s32 first_line;
	__u32 line_table_size;
	__u8 name[PYTHON_NAME_SIZE], file[PYTHON_FILE_SIZE]; /* the objects' first bytes */
	__u8 line_table[];
};

/* Offsets in a string or a bytes object, with the GIL. */
#define PYTHON_LENGTH 16
#define PYTHON_HASH 24
#define PYTHON_BYTES 32

#define PYTHON_THREAD_SLOTS 4096
#define PYTHON_CODE_SLOTS 16384
#define PYTHON_NAME_SLOTS 4096

/* All threads share it without a lock. What loses its slot is only looked for, or sent, again. */
struct python_memory {
	struct {
		__u64 state, searches_at;
	} threads[PYTHON_THREAD_SLOTS];
	__u64 described[PYTHON_CODE_SLOTS]; /* an ID, and below it the epoch */
	__u64 names[PYTHON_NAME_SLOTS];	    /* see python_name_hash() */
};
