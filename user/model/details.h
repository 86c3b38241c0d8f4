/*
 * What an event holds beyond its fixed fields, as its payload. Recordings store the numbers in
 * this enum, so they never change. The numbers between them are in the features' events.h.
 */
#pragma once

#include "base/buffer.h"
#include "model/event.h"

enum detail {
	DETAIL_CHILDREN_NS = 0,	 /* in the spans of its kind directly within it */
	DETAIL_RECURSIVE_NS = 1, /* in those of its own name, at any depth */
	DETAIL_LONGEST_NS = 2,	 /* of those in a sum */
	DETAIL_SEQUENCE = 3,
	DETAIL_VALUE = 4,
	DETAIL_TEXT = 5,
	LAST_TEXT_DETAIL = 7, /* those from DETAIL_TEXT to this are texts, and the others numbers */
	/* Of an EVENT_PROBE_COST. */
	DETAIL_HITS = 25,
	DETAIL_TARGET_NS = 26, /* what the cost is a share of */
	DETAIL_WEIGHT = 27, /* in millionths: the target's work meanwhile, over the last window's */
	/* Of a span on a stack that is not its thread's own. A process's spans in one lane nest. */
	DETAIL_LANE = 28,
	DETAIL_TIME_WEIGHT = 35, /* of a probe cost: as DETAIL_WEIGHT, for durations */
	DETAIL_LIMIT = 44,	 /* above the features' numbers too, and at most 64 */
};

#define WEIGHT_UNIT 1e6

/* Only `present` need be zeroed. Texts are not owned, and may hold any bytes. */
struct details {
	u64 present;
	i64 numbers[DETAIL_LIMIT];
	struct bytes texts[LAST_TEXT_DETAIL - DETAIL_TEXT + 1];
};

static inline bool is_text_detail(enum detail detail)
{
	return detail >= DETAIL_TEXT && detail <= LAST_TEXT_DETAIL;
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

/* 0 is left out, as an absent amount reads as 0. */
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

static inline void scale_up(u64 *amount, double factor)
{
	*amount = scaled_amount(*amount, factor);
}
