/* The events of profbpf.h's zones and marks. Recordings store these numbers. */
#pragma once

#include "model/details.h"

/* The innermost frame of each one's `stack` is its name and its place in the source. */
#define EVENT_ZONE 10	 /* it took the `value` ns up to now */
#define EVENT_FRAME 11	 /* the same: the time since the last mark of that name, or a region */
#define EVENT_MESSAGE 12 /* its text is a detail */
#define EVENT_PLOT 13	 /* `value` holds the bits of a double */

#define FRAME_IS_REGION (1 << 14)

extern const struct feature zones_feature;

static inline bool is_frame_mark(const struct event *event)
{
	return event->kind == EVENT_FRAME && !(event->flags & FRAME_IS_REGION);
}

static inline double plot_value(const struct event *plot)
{
	double value;

	memcpy(&value, &plot->value, sizeof(value));
	return value;
}
