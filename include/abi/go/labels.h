/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Copies the labels of runtime/pprof, for abi/labels/reading.h. */
#pragma once

/* Of Go's maps before 1.24, from string to string. */
#define GO_MAP_SAME_SIZE_FLAG 8
#define GO_BUCKET_SLOTS 8
#define GO_BUCKET_VALUES 136
#define GO_BUCKET_OVERFLOW 264
#define GO_BUCKET_SIZE 272
#define GO_LEAST_TOP_HASH 5 /* lower ones mark a slot that is empty, or has moved */
#define MAX_GO_BUCKETS 16
#define MAX_GO_OVERFLOW 4

struct go_map {
	__u64 count;
	__u8 flags, log_size;
	__u64 buckets, old_buckets;
};

READING_FUNCTION int add_go_bucket(struct label_reader *reader, __u64 bucket)
{
	__u64 top_hashes = reader ? follow(reader, bucket, 0) : 0;

	for (__u64 i = 0; i < GO_BUCKET_SLOTS; i++, top_hashes >>= 8)
		if ((top_hashes & 0xff) >= GO_LEAST_TOP_HASH)
			add_label(reader, bucket + 8 + i * 16, bucket + GO_BUCKET_VALUES + i * 16,
				  true);
	return 0;
}

ABI_INLINE void add_go_chain(struct label_reader *reader, __u64 bucket)
{
	for (int i = 0; bucket && i <= MAX_GO_OVERFLOW; i++) {
		add_go_bucket(reader, bucket);
		bucket = follow(reader, bucket, GO_BUCKET_OVERFLOW);
	}
}

READING_FUNCTION int add_go_buckets(struct label_reader *reader, __u64 buckets, __u64 count)
{
	for (__u64 i = 0; reader && buckets && i < MAX_GO_BUCKETS && i < count; i++)
		add_go_chain(reader, buckets + i * GO_BUCKET_SIZE);
	return 0;
}

/* A map grows bit by bit as it is written to, so one that is finished can stay half moved. */
ABI_INLINE int add_go_map(struct label_reader *reader, __u64 map)
{
	struct go_map *head = (void *)reader->scratch;

	_Static_assert(sizeof(*head) <= sizeof(reader->scratch), "it must fit");

	if (!map || !read_part(reader, head, sizeof(*head), map))
		return 0;

	__u64 count = 1ULL << (head->log_size & 31);
	__u16 state = reader->record.state, whole = reader->record.count + head->count;

	if (head->count > MAX_READ_LABELS)
		reader->record.state |= LABELS_LEFT_OUT;
	add_go_buckets(reader, head->buckets, count);
	add_go_buckets(reader, head->old_buckets,
		       head->flags & GO_MAP_SAME_SIZE_FLAG ? count : count / 2);
	/* An empty bucket may lie in a page that was never written. */
	if (reader->record.count == whole && !(state & LABELS_UNREADABLE))
		reader->record.state &= ~LABELS_UNREADABLE;
	return 0;
}

/* On the thread's system stack, the goroutine that counts is the one it runs for. */
ABI_INLINE void take_task_labels(struct label_reader *reader, const struct label_source *source,
				 __u64 g)
{
	__u64 current = follow(reader, follow(reader, g, GO_G_M), source->task_offset);
	__u64 labels = follow(reader, current, source->labels_offset);

	reader->record.state |= LABELS_ARE_OF_TASK;
	if (source->format == LABELS_TASK_LIST)
		add_label_array(reader, labels, true);
	else
		add_go_map(reader, follow(reader, labels, 0));
}
