/* The bytes of a .pbpf file. docs/recording-format.md specifies them. */
#pragma once

#include "base/common.h"

#define RECORDING_MAGIC "\x89PBPF\r\n\x1a"
#define RECORDING_MAGIC_SIZE 8
#define RECORDING_VERSION 1
#define BATCH_MAGIC 0x544142b7 /* b7 "BAT" */

/* Limits, beyond which a reader takes the data to be damaged. */
#define MAX_HEADER_SIZE (256 * KIB)
#define MAX_BATCH_SIZE (16 * MIB) /* stored or unpacked */
#define MAX_BATCH_EVENTS 65536
#define MAX_SEGMENT_IDS (4 * MIB) /* of each kind */
#define MAX_EVENT_TIME (UINT64_C(1) << 62)

/* The header is the magic, a u32 version, a u32 size, the fields, and a CRC-32 of all those. */
/* The other fields and flags are the features': see struct event_schema. */
enum header_field {
	FIELD_START_TIME = 1,
	FIELD_START_MONOTONIC = 2,
	FIELD_FREQUENCY = 3,
	FIELD_FLAGS = 4,
	FIELD_UNRECORDED = 5,
	FIELD_TARGET = 6,
	FIELD_SAMPLER = 7,
	FIELD_HOST = 8,
	FIELD_BOOT_ID = 9,
	FIELD_KERNEL = 10,
	FIELD_SLOWER_THAN = 12,
	FIELD_SERIES = 14,
};

enum header_flag {
	HEADER_IS_COMMAND = 1 << 0,
	HEADER_SOURCE_TRUNCATED = 1 << 1, /* made from a file that was cut short */
	HEADER_LACKS_TIMELINE = 1 << 2,
	HEADER_LACKS_DURATION = 1 << 3,
	HEADER_IS_WHOLE_HOST = 1 << 6,
	HEADER_HAS_GAPS = 1 << 9,
};

/* Times count from the file's start time. */
struct batch_header {
	u32 magic;
	u32 sequence; /* within the file, from 0 */
	u32 segment;
	u32 flags;
	u64 first_time, last_time;
	u64 events_before; /* in the file, so that those of lost batches can be counted */
	u32 event_count;
	u32 stored_size;
	u32 stored_checksum;
	u32 checksum; /* of the above, continuing from the file header's */
};

_Static_assert(sizeof(struct batch_header) == 56, "no padding");

enum batch_flag {
	BATCH_IS_LAST = 1 << 0,
	BATCH_ENDS_WINDOW = 1 << 1,
};

/* A batch unpacks to sections, in this order. Those before the events define IDs. */
enum section_kind {
	SECTION_STRINGS,
	SECTION_MODULES,
	SECTION_FRAMES,
	SECTION_STACKS,
	SECTION_LABEL_SETS,
	SECTION_EVENTS,
	SECTION_PEERS, /* apart from their events, so that older readers can skip them */
};

#define DEFINITION_KINDS SECTION_EVENTS

/* Which fields an event carries. The others are as in the event before it. */
enum event_field {
	HAS_STACK = 1 << 0,
	HAS_CPU = 1 << 1,
	HAS_PID = 1 << 2,
	HAS_TID = 1 << 3,
	HAS_VALUE = 1 << 4,
	HAS_FLAGS = 1 << 5,
	HAS_KIND = 1 << 6,
	HAS_LABELS = 1 << 7,
	HAS_TEXT = 1 << 8,
	HAS_COUNT = 1 << 9,
	HAS_PAYLOAD = 1 << 10, /* it is not carried over */
	HAS_ADDRESS = 1 << 11,
	HAS_AGE = 1 << 12, /* nor is this */
	KNOWN_EVENT_FIELDS = (1 << 13) - 1,
};
