/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Where a process keeps its threads' labels, and the record in which they are sent. */
#pragma once

#include "abi/records.h"

/* Each is a label_record. */
#define RECORD_LABELS FEATURE_RECORD(2, 0)	 /* of the sample that has the same time */
#define RECORD_WAIT_LABELS FEATURE_RECORD(2, 1)	 /* of the thread's waits from here on */
#define RECORD_PROBE_LABELS FEATURE_RECORD(2, 2) /* of the thread's probes from here on */

/* From user space: what a process says of its keys. */
#define RECORD_LABEL_KEYS FEATURE_RECORD(2, 3)

#define MAX_LABEL_SOURCES 16
#define MAX_READ_LABELS 32
#define MAX_LABEL_KEY 64
#define MAX_LABEL_VALUE 256
#define MAX_OTEL_RECORD 4608

/* What a thread-local variable holds. */
enum label_format {
	LABELS_TASK_MAP,  /* a user task, whose labels are a hash map: see abi/user_tasks.h */
	LABELS_TASK_LIST, /* the same, and they are an array */
	LABELS_OWN,	  /* the set of profbpf.h */
	LABELS_POLAR,	  /* a pointer to a set of the Polar Signals ABI */
	LABELS_OTEL,	  /* a pointer to OpenTelemetry's thread context */
};

/* How to find such a variable. But for the first, the loader has written the answer. */
enum tls_model {
	TLS_FIXED,	/* `location` is its offset from the thread pointer */
	TLS_OFFSET,	/* the address of that offset */
	TLS_INDEX,	/* the address of a module's number and an offset in its block */
	TLS_DESCRIPTOR, /* the address of a function, and of an offset or a pointer to an index */
};

struct label_source {
	__u64 location;
	__u16 model, format;
	__u16 task_offset, labels_offset; /* of the current task in a thread, and of its labels */
};

enum label_item_form {
	ITEM_TEXT,
	ITEM_NOT_IN_MEMORY, /* its address follows in place of the text */
	ITEM_OTEL_RECORD,   /* stands alone; the others come in pairs, the key first */
};

/* Its bytes follow, padded to a multiple of 8. */
struct label_item {
	__u32 size;
	__u16 form;
	__u16 is_cut;
};

enum label_state {
	LABELS_ARE_OF_TASK = 1 << 0,
	LABELS_LEFT_OUT = 1 << 1,
	LABELS_UNREADABLE = 1 << 2,
};

#define LABEL_DATA_SIZE                                                                        \
	(MAX_READ_LABELS * (2 * sizeof(struct label_item) + MAX_LABEL_KEY + MAX_LABEL_VALUE) + \
	 MAX_OTEL_RECORD + 2 * sizeof(struct label_item))

struct label_record {
	struct record_header header;
	__u64 id; /* by which waits refer to it */
	__u64 as_of;
	__u32 used; /* of `data`; only that part is sent */
	__u16 count;
	__u16 state;
	__u8 data[LABEL_DATA_SIZE];
};
