/* Messages by their place in the source, and plots by name. A zeroed one is empty. */
#pragma once

#include "model/catalog.h"
#include "model/details.h"

struct mark_row {
	u32 kind; /* enum event_kind */
	u32 frame;
	u64 count;
	struct buffer last_text;
	double least, most, last; /* the first two pass over NaN */
};

struct marks {
	VEC(struct mark_row) rows;
	struct interner keys;
};

void marks_take(struct marks *marks, const struct catalog *catalog, const struct event *mark);
void marks_deinit(struct marks *marks);
