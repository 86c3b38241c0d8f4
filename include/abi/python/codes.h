/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Gives a code object its ID, and describes it unless that has been done lately. */
#pragma once

#include "abi/python.h"
#include "abi/unwind_rule.h"

#define MAX_CONTROL_BLOCK 4096 /* a pthread_t is at most this far below the thread pointer */
#define PYTHON_OWNED_BY_C 3
#define PYTHON_OBJECT_WORDS 32

struct python_code_reader {
	struct python_source source;
	__u64 owner;		     /* keeps apart the IDs of different processes */
	__u64 code_address, code_id; /* of the last frame */
	__u64 code[PYTHON_OBJECT_WORDS];
};

/*
 * The includer defines these first, and READING_FUNCTION, barrier_var() and python_memory():
 *   bool read_target(const void *reader, void *to, __u32 size, __u64 address)
 * and later this, which calls fill_python_code() and returns whether the record was sent:
 */
READING_FUNCTION int send_python_code(struct python_code_reader *reader,
				      const struct record_header *event, __u64 line_table_size);

ABI_INLINE __u64 python_word(const __u64 *copy, __u8 offset)
{
	return copy[offset / sizeof(__u64)];
}

ABI_INLINE __s32 python_int(const __u64 *copy, __u8 offset)
{
	return (__s32)(python_word(copy, offset) >> 8 * (offset % sizeof(__u64)));
}

ABI_INLINE __u64 python_pointer(const void *reader, __u64 address)
{
	__u64 word = 0;

	return read_target(reader, &word, sizeof(word), address) ? word : 0;
}

/* A short object may be the last thing in its mapping. Returns 0, or else the address. */
ABI_INLINE __u64 copy_python_string(const struct python_code_reader *reader, __u8 *to, __u64 size,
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
ABI_INLINE void fill_python_code(const struct python_code_reader *reader,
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
	record->flags = source->minor < 11 ? 0
					   : python_int(reader->code, source->strings.header_extra +
									      PYTHON_CODE_FLAGS);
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
ABI_INLINE __u64 python_name_hash(struct python_code_reader *reader, __u64 id, __u64 name,
				  __u64 time)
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

ABI_INLINE __u64 identify_python_code(struct python_code_reader *reader, __u64 address, __u64 time)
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

/*
 * Makes it the reader's code, and sees to it that user space knows of it. `name` is a string object
 * that stands for its own, or 0.
 */
READING_FUNCTION int enter_python_code(struct python_code_reader *reader,
				       const struct record_header *event, __u64 address, __u64 name)
{
	if (!reader || !event ||
	    !read_target(reader, reader->code, reader->source.bytecode, address))
		return false;
	reader->code_address = address;
	if (name)
		reader->code[reader->source.name / sizeof(__u64)] = name;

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
