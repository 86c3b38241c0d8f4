/* Puts the records of all CPUs and sources in order of time. A zeroed one is empty. */
#pragma once

#include "abi/records.h"
#include "base/buffer.h"

struct ordered_record {
	u64 time;
	size_t arrival; /* records of one time keep their order */
	const struct record_header *header;
};

struct order {
	struct buffer held, spare; /* records that are too recent to be released yet */
	VEC(struct ordered_record) sorted, strays;
};

typedef void record_visitor(void *context, const struct record_header *record);

/* Visits the records, new or held, from up to `until`, and holds the rest. */
void order_release(struct order *order, struct bytes records, u64 until, record_visitor *visit,
		   void *context);
void order_deinit(struct order *order);
