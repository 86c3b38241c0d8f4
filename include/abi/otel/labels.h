/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Copies OpenTelemetry's thread context, for abi/labels/reading.h. */
#pragma once

#define OTEL_VALID_AT 24
#define OTEL_HEAD_SIZE 28

READING_FUNCTION int add_otel_record(struct label_reader *reader, __u64 record)
{
	struct {
		__u8 is_valid, flags;
		__u16 attributes_size;
	} head = {0};

	if (!reader || !record || record == reader->last_set ||
	    !read_part(reader, &head, sizeof(head), record + OTEL_VALID_AT) || head.is_valid != 1)
		return 0;
	reader->last_set = record;

	__u32 size = OTEL_HEAD_SIZE + head.attributes_size;

	/* A part would not do, as a later attribute overrides an earlier one. */
	if (size > MAX_OTEL_RECORD) {
		reader->record.state |= LABELS_LEFT_OUT;
		size = OTEL_HEAD_SIZE;
	}
	add_item(reader, (struct label_item){size, ITEM_OTEL_RECORD, false}, record,
		 MAX_OTEL_RECORD);
	return 0;
}
