/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Frames that only their runtime understands, such as an interpreter's.
 *
 * A sample's kernel and user frames are addresses of machine code, be it generated. After them
 * comes a list for each runtime of the process that has an unwinder: one word that gives the
 * frames' kind and count, and then the frames, innermost first, in a form that is the runtime's
 * own. In user space, the unwinder of that kind names them and places them among the user frames.
 *
 * A kind is a number from 1, which the runtime's header in abi/ defines. bpf/unwinders/table.h
 * lists them. Recordings store it with each frame, so it never changes. 2 is taken by FRAME_JIT.
 */
#pragma once

#include "abi/records.h"

enum frame_list_state {
	FRAMES_CUT = 1 << 0,	/* there are more than fit */
	FRAMES_UNREAD = 1 << 1, /* one of them could not be read */
};

/* `count` words follow. */
struct __attribute__((may_alias, aligned(8))) frame_list {
	__u8 kind;
	__u8 state;
	__u16 count;
};

/*
 * The start of a RECORD_RUNTIME_CODE, in which an unwinder describes code that its frames refer to.
 * Its time is 0, which puts it ahead of them all.
 */
struct runtime_code_record {
	struct record_header header;
	__u64 kind;
};

/* What an unwinder needs to know of one process: addresses, and the offsets of its version. */
struct runtime_source {
	__u64 kind; /* 0 if this entry is free */
	__u64 layout[7];
};

/* Where in `frames` the next word goes. */
ABI_INLINE __u64 sample_word_count(const struct sample_record *sample)
{
	return (__u64)sample->kernel_frames + sample->user_frames + sample->runtime_words;
}

/* An unwinder calls this, appends words while it counts them in both, and then ends the list. */
ABI_INLINE void begin_frame_list(struct sample_record *sample, struct frame_list *list, __u8 kind)
{
	*list = (struct frame_list){.kind = kind};
	sample->runtime_words++;
}

ABI_INLINE void end_frame_list(struct sample_record *sample, const struct frame_list *list)
{
	__u64 at = sample_word_count(sample) - list->count - 1;

	/* Or the compiler may check one copy of the index and use another. */
	asm volatile("" : "+r"(at));
	if (at < MAX_FRAMES)
		sample->frames[at] = list->kind | list->state << 8 | (__u64)list->count << 16;
	else
		sample->runtime_words--; /* there was no room for a frame either */
}

ABI_INLINE const __u64 *frame_list_words(const struct frame_list *list)
{
	return (const __u64 *)(list + 1);
}

#define for_each_frame_list(list, sample)                                        \
	for (const struct frame_list *list =                                     \
		     (const void *)((sample)->frames + (sample)->kernel_frames + \
				    (sample)->user_frames);                      \
	     (const __u64 *)list < (sample)->frames + sample_word_count(sample); \
	     list += 1 + list->count)
