/* The zones and marks of profbpf.h: what the feature's files share. */
#pragma once

#include "analysis/analyzer.h"
#include "features/zones/events.h"

/* The `hook` of each site. */
enum mark_kind {
	MARK_ZONE_BEGIN,
	MARK_ZONE_END,
	MARK_ZONE_TEXT,
	MARK_ZONE_VALUE,
	MARK_ZONE_NAME,
	MARK_FRAME,
	MARK_FRAME_START,
	MARK_FRAME_END,
	MARK_MESSAGE,
	MARK_PLOT,
	MARK_THREAD_NAME,
};

/* The fetch args of a zone's beginning, and of the marks. Each has them up to its last. */
enum { ARG_TEXT, ARG_FILE, ARG_LINE, ARG_NUMBER, ARG_ZONE_SP = ARG_NUMBER };

extern const struct plan_type zone_plan;

struct mark_row {
	u32 kind; /* enum event_kind */
	u32 frame;
	u64 count;
	struct buffer last_text;
	double least, most, last; /* the first two pass over NaN */
};

/* Messages by their place in the source, and plots by name. A zeroed one is empty. */
typedef KEYED_VEC(struct mark_row) mark_list;

static inline const mark_list *marks_of(const struct results *results)
{
	return results_state(results, &zones_feature);
}
