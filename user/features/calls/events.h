/* The events of traced calls. Recordings store these numbers. */
#pragma once

#include "model/details.h"
#include "model/run.h"

/* A call of the innermost function of `stack`, which took the `value` ns up to now. */
#define EVENT_CALL 9

#define LOSS_INLINED_CALLS 19
#define LOSS_DERIVED_CALLS 26
#define LOSS_UNSEEN_CALLS 27

/* Of a call of an async function, which always has the first. */
#define DETAIL_RUNNING_NS 40
#define DETAIL_EXCESS_NS 41  /* by how much it may have been shorter, and have run for less */
#define DETAIL_AWAIT_LINE 42 /* of its longest wait */

/* What the counters add to a span's details. */
#define DETAIL_STATEMENT 6
#define DETAIL_CALLER 7
#define DETAIL_CALLER_PC 8
#define DETAIL_CALLEE_PC 9
#define DETAIL_USER_NS 10
#define DETAIL_SYSTEM_NS 11
#define DETAIL_CHILDREN_USER_NS 12
#define DETAIL_CHILDREN_SYSTEM_NS 13
#define DETAIL_RESIDENT 14
#define DETAIL_RESIDENT_CHANGE 15
#define DETAIL_RESIDENT_PEAK 16
#define DETAIL_SWAP 17
#define DETAIL_HEAP 18
#define DETAIL_MINOR_FAULTS 19
#define DETAIL_MAJOR_FAULTS 20
#define DETAIL_BYTES_READ 21
#define DETAIL_BYTES_WRITTEN 22
#define DETAIL_VOLUNTARY_SWITCHES 23
#define DETAIL_INVOLUNTARY_SWITCHES 24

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
};

/* By their bits, and ended by NULL. */
extern const char *const counter_names[];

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

extern const struct event_schema calls_events;
extern const struct feature calls_feature;

/* Those that were recorded: bits of enum counter. */
static inline u32 run_counters(const struct run *run)
{
	return run->feature_fields[calls_events.settings_field];
}

static inline bool is_async_call(const struct details *details)
{
	return has_detail(details, DETAIL_RUNNING_NS);
}

static inline u64 running_time_of(const struct event *call, const struct details *details)
{
	return min_u64(call->value, detail_amount(details, DETAIL_RUNNING_NS));
}
