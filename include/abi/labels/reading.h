/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Copies a thread's labels out of its memory. BPF does it for a thread that it has interrupted,
 * and user space for one that was asleep all along, so the thread is never changing them.
 */
#pragma once

#include "abi/thread_sources.h"
#include "abi/unwind_rule.h"
#include "abi/user_tasks.h"

#define MAX_LABEL_SLOTS 48 /* in an array, of which some may be empty */
#define OWN_SLOTS_AT 32

struct label_reader {
	struct label_record record;
	__u64 thread_pointer, task_register;
	__u64 last_set; /* several sources often lead to the same */
	/* On Linux 6.1 all nested calls share 512 bytes of stack, so these are here. */
	struct thread_head thread;
	__u64 key[2], value[2];
	__u64 scratch[4]; /* for a format's own reader */
};

/*
 * The includer defines these first, and READING_FUNCTION and barrier_var():
 *   bool read_target(const void *reader, void *to, __u32 size, __u64 address)
 */

ABI_INLINE __u64 word_or_zero(const struct label_reader *reader, __u64 address)
{
	__u64 word = 0;

	return read_target(reader, &word, sizeof(word), address) ? word : 0;
}

/* For what must be there, unless it has been swapped out. */
ABI_INLINE bool read_part(struct label_reader *reader, void *to, __u32 size, __u64 address)
{
	if (read_target(reader, to, size, address))
		return true;
	reader->record.state |= LABELS_UNREADABLE;
	return false;
}

ABI_INLINE __u64 follow(struct label_reader *reader, __u64 base, __u64 offset)
{
	__u64 word = 0;

	return base && read_part(reader, &word, sizeof(word), base + offset) ? word : 0;
}

/* `room` is a constant, by which the verifier can tell that the item fits. */
ABI_INLINE void add_item(struct label_reader *reader, struct label_item item, __u64 address,
			 __u64 room)
{
	__u64 at = reader->record.used, size = item.size;

	barrier_var(at);
	barrier_var(size);
	if (size > room || at > LABEL_DATA_SIZE - sizeof(item) - room - sizeof(__u64)) {
		reader->record.state |= LABELS_LEFT_OUT;
		return;
	}

	__u8 *out = reader->record.data + at + sizeof(item);

	*(__u64 *)(out + (size & ~7)) = 0;
	/* A constant that the program has never looked at is still only in its file. */
	if (size && !read_target(reader, out, size, address)) {
		item.form = ITEM_NOT_IN_MEMORY;
		*(__u64 *)out = address;
		size = sizeof(address);
	}
	*(struct label_item *)(out - sizeof(item)) = item;
	reader->record.used = at + sizeof(item) + ((size + 7) & ~7);
}

ABI_INLINE void add_text(struct label_reader *reader, __u64 address, __u64 size, __u64 limit)
{
	add_item(reader, (struct label_item){size < limit ? size : limit, ITEM_TEXT, size > limit},
		 address, MAX_LABEL_VALUE);
}

/* Each is two words. In the Polar Signals ABI the size comes first. */
READING_FUNCTION int add_label(struct label_reader *reader, __u64 key_at, __u64 value_at,
			       __u64 has_pointer_first)
{
	if (!reader)
		return 0;

	__u64 *key = reader->key, *value = reader->value;

	if (!read_part(reader, key, sizeof(reader->key), key_at) || !key[0] || !key[1] ||
	    !read_part(reader, value, sizeof(reader->value), value_at))
		return 0;
	if (reader->record.count >= MAX_READ_LABELS) {
		reader->record.state |= LABELS_LEFT_OUT;
		return 0;
	}
	reader->record.count++;
	add_text(reader, has_pointer_first ? key[0] : key[1], has_pointer_first ? key[1] : key[0],
		 MAX_LABEL_KEY);
	add_text(reader, has_pointer_first ? value[0] : value[1],
		 has_pointer_first ? value[1] : value[0], MAX_LABEL_VALUE);
	return 0;
}

/* A set begins with the array and its length. */
READING_FUNCTION int add_label_array(struct label_reader *reader, __u64 set,
				     __u64 has_pointer_first)
{
	__u64 head[2] = {0};

	if (!reader || !set || set == reader->last_set ||
	    !read_part(reader, head, sizeof(head), set))
		return 0;
	reader->last_set = set;
	if (head[1] > MAX_LABEL_SLOTS)
		reader->record.state |= LABELS_LEFT_OUT;
	for (__u64 i = 0; i < MAX_LABEL_SLOTS && i < head[1]; i++)
		add_label(reader, head[0] + i * 32, head[0] + i * 32 + 16, has_pointer_first);
	return 0;
}

#include TASK_LABELS
#include "abi/otel/labels.h"

/* 0 if the thread has not touched the module's variables yet. */
ABI_INLINE __u64 variable_by_index(struct label_reader *reader, __u64 index)
{
	struct thread_head *head = &reader->thread;
	__u64 place[2] = {0};

	if (!read_target(reader, place, sizeof(place), index) ||
	    !read_target(reader, head, sizeof(*head), reader->thread_pointer + THREAD_HEAD_START))
		return 0;

	bool is_glibc = blocks_of_glibc(head);
	__u64 blocks = blocks_of_glibc(head) ?: blocks_of_musl(head), module = place[0];
	__u64 modules = word_or_zero(reader, blocks - (is_glibc ? 16 : 0));
	__u64 block = module && module <= modules
			      ? word_or_zero(reader, blocks + module * (is_glibc ? 16 : 8))
			      : 0;

	return block && block != ~0ULL ? block + place[1] : 0;
}

/* 0 if it is not there. What the loader has yet to fill in is no offset. */
ABI_INLINE __u64 find_variable(struct label_reader *reader, const struct label_source *source)
{
	__u64 found = source->location;

	if (source->model == TLS_OFFSET || source->model == TLS_DESCRIPTOR)
		found = word_or_zero(reader, found + (source->model == TLS_OFFSET ? 0 : 8));
	if (is_thread_offset(found))
		return reader->thread_pointer + found;
	return found && source->model >= TLS_INDEX ? variable_by_index(reader, found) : 0;
}

READING_FUNCTION int add_source(struct label_reader *reader, const struct label_source *source)
{
	if (!reader || !source)
		return 0;

	__u64 variable = find_variable(reader, source);
	__u64 value = variable ? word_or_zero(reader, variable) : 0;

	switch (source->format) {
	case LABELS_OWN:
		/* Once a library is unloaded, something else may be there. */
		if (value != variable + OWN_SLOTS_AT)
			return 0;
		if (word_or_zero(reader, value - sizeof(__u64)))
			reader->record.state |= LABELS_LEFT_OUT;
		return add_label_array(reader, variable, false);
	case LABELS_POLAR:
		return add_label_array(reader, value, false);
	case LABELS_OTEL:
		return add_otel_record(reader, value);
	default:
		take_task_labels(reader, source,
				 value || TASK_IS_THREAD_LOCAL ? value : reader->task_register);
		return 0;
	}
}

/*
 * Fills in all of the record but its header and ID. Returns its size, or 0 if it has nothing to
 * tell.
 */
ABI_INLINE __u64 read_labels(struct label_reader *reader, const struct thread_sources *sources,
			     __u64 thread_pointer, __u64 task_register)
{
	struct label_record *record = &reader->record;

	record->as_of = sources->as_of;
	record->used = record->count = record->state = 0;
	reader->thread_pointer = thread_pointer;
	reader->task_register = task_register;
	reader->last_set = 0;
	for (__u64 i = 0; i < MAX_LABEL_SOURCES && i < sources->count &&
			  (thread_pointer || !TASK_IS_THREAD_LOCAL);
	     i++)
		add_source(reader, &sources->list[i]);

	__u64 used = record->used;

	barrier_var(used);
	if (used > LABEL_DATA_SIZE || (!used && !(record->state & ~LABELS_ARE_OF_TASK)))
		return 0;
	return __builtin_offsetof(struct label_record, data) + used;
}
