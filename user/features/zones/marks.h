/* Messages by their place in the source, and plots by name. A zeroed one is empty. */
#pragma once

#include "analysis/analyzer.h"
#include "features/zones/events.h"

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

extern const struct analyzer zones_analyzer;

static inline const struct marks *marks_of(const struct results *results)
{
	return results_state(results, &zones_feature);
}
