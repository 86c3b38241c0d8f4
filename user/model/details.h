/*
 * What an event tells beyond its fixed fields, as its payload. Recordings store the numbers in
 * these enums, so they never change.
 */
#pragma once

#include "base/buffer.h"
#include "model/event.h"

/* What --counters picks from. */
enum counter {
	COUNTER_TIME = 1 << 0,
	COUNTER_TICKS = 1 << 1,
	COUNTER_CPU = 1 << 2,
	COUNTER_MEMORY = 1 << 3,
	COUNTER_IO = 1 << 4,
	COUNTER_PC = 1 << 5,
	COUNTER_EVENT = 1 << 6,
	COUNTER_STATEMENT = 1 << 7,
	KERNEL_COUNTERS = COUNTER_CPU | COUNTER_MEMORY | COUNTER_IO,
	ALL_COUNTERS = 2 * COUNTER_STATEMENT - 1,
	DEFAULT_COUNTERS = COUNTER_TIME | COUNTER_TICKS,
};

/* By their bits, and ended by NULL. */
extern const char *const counter_names[];

enum detail {
	DETAIL_CHILDREN_NS = 0,	 /* in the traced calls, or the zones, directly within it */
	DETAIL_RECURSIVE_NS = 1, /* in those of its own name, at any depth */
	DETAIL_LONGEST_NS = 2,	 /* of those in a sum */
	DETAIL_SEQUENCE = 3,
	DETAIL_VALUE = 4,
	DETAIL_TEXT = 5,
	DETAIL_STATEMENT = 6,
	DETAIL_CALLER = 7,
	DETAIL_CALLER_PC = 8,
	DETAIL_CALLEE_PC = 9,
	DETAIL_USER_NS = 10,
	DETAIL_SYSTEM_NS = 11,
	DETAIL_CHILDREN_USER_NS = 12,
	DETAIL_CHILDREN_SYSTEM_NS = 13,
	DETAIL_RESIDENT = 14,
	DETAIL_RESIDENT_CHANGE = 15,
	DETAIL_RESIDENT_PEAK = 16,
	DETAIL_SWAP = 17,
	DETAIL_HEAP = 18,
	DETAIL_MINOR_FAULTS = 19,
	DETAIL_MAJOR_FAULTS = 20,
	DETAIL_BYTES_READ = 21,
	DETAIL_BYTES_WRITTEN = 22,
	DETAIL_VOLUNTARY_SWITCHES = 23,
	DETAIL_INVOLUNTARY_SWITCHES = 24,
	/* Of an EVENT_PROBE_COST. */
	DETAIL_HITS = 25,
	DETAIL_TARGET_NS = 26, /* what the cost is a share of */
	DETAIL_WEIGHT = 27,    /* in millionths: what the target did meanwhile, in last windows */
	DETAIL_LANE = 28, /* of a goroutine or a fiber. The calls in one lane of a process nest */
	/* Of a run. In a sum, the first is such that the longest run makes it the largest total. */
	DETAIL_EARLIER_EXEC_NS = 29,
	DETAIL_WAKE_DELAY_NS = 30,
	DETAIL_BIRTH = 31, /* the same number on a child's creation and on its first run */
	/* Of a block. */
	DETAIL_SIZE = 32,	 /* of the one that was seen, if it stands for more */
	DETAIL_OWNER = 33,	 /* the thread that allocated it, if another frees it */
	DETAIL_GC_CYCLES = 34,	 /* that it took for it to be collected */
	DETAIL_TIME_WEIGHT = 35, /* of a probe cost: as DETAIL_WEIGHT, for durations */
	DETAIL_LIMIT,
};

#define WEIGHT_UNIT 1e6

enum detail_form { FORM_NUMBER, FORM_DURATION, FORM_SIZE, FORM_ADDRESS, FORM_TEXT };

/* The details that a counter adds to each event, as every format names them. */
struct detail_column {
	const char *key;
	enum detail detail;
	enum counter counter;
	enum detail_form form;
};

/* Ended by one without a key. */
extern const struct detail_column detail_columns[];

/* Only `present` need be zeroed. Texts are not owned, and may hold any bytes. */
struct details {
	u64 present;
	i64 numbers[DETAIL_LIMIT];
	struct bytes texts[DETAIL_CALLER - DETAIL_TEXT + 1];
};

static inline bool is_text_detail(enum detail detail)
{
	return detail >= DETAIL_TEXT && detail <= DETAIL_CALLER;
}

static inline bool has_detail(const struct details *details, enum detail detail)
{
	return details->present >> detail & 1;
}

static inline void set_detail(struct details *details, enum detail detail, i64 number)
{
	details->present |= 1ULL << detail;
	details->numbers[detail] = number;
}

/* 0 goes without saying. */
static inline void set_amount(struct details *details, enum detail detail, u64 amount)
{
	if (amount)
		set_detail(details, detail, (i64)amount);
}

static inline void set_text_detail(struct details *details, enum detail detail, struct bytes text)
{
	details->present |= 1ULL << detail;
	details->texts[detail - DETAIL_TEXT] = text;
}

/* 0 if it is absent, or makes no sense as an amount. */
static inline u64 detail_amount(const struct details *details, enum detail detail)
{
	return has_detail(details, detail) && details->numbers[detail] > 0
		       ? details->numbers[detail]
		       : 0;
}

/* As valid UTF-8 in `storage`, or NULL if it is absent. An address is in hex. */
const char *detail_text(const struct details *details, enum detail detail, struct buffer *storage);

/* Returns the payload, which is in `storage`, or NULL if there are no details. */
const u8 *encode_details(const struct details *details, struct buffer *storage);
/* It skips those that it does not know. */
void decode_details(const struct event *event, struct details *details);

static inline u64 self_time_of(const struct event *call, const struct details *details)
{
	return call->value - min_u64(call->value, detail_amount(details, DETAIL_CHILDREN_NS));
}

/* Of an EVENT_PROBE_COST: what the last window is multiplied by. */
struct window_weights {
	double count, time;
};

struct window_weights window_weights(const struct event *cost);

static inline u64 scaled_amount(u64 amount, double weight)
{
	double product = (double)amount * weight + 0.5;

	return product < (double)INT64_MAX ? (u64)product : INT64_MAX;
}
