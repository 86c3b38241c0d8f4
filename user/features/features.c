/* The one place outside its folder that lists a feature. */
#include "model/feature.h"

// clang-format off
#define FEATURES(ROW) \
	ROW(cpu) \
	ROW(waits) \
	ROW(heap) \
	ROW(dump) \
	ROW(coroutines) \
	ROW(awaits) \
	ROW(calls) \
	ROW(zones) \
	ROW(labels)
// clang-format on

#ifndef READER_LIBRARY
#define DECLARATION(name) extern const struct feature name##_feature;
#define ADDRESS(name) &name##_feature,
#else /* It links no more of a feature than its events.c, if there is one. */
#define OPTIONAL __attribute__((weak, visibility("hidden")))
#define DECLARATION(name) extern const struct event_schema name##_events OPTIONAL;
#define ADDRESS(name) &(const struct feature){#name, .events = &name##_events},
#endif

FEATURES(DECLARATION)

const struct feature *const features[] = {FEATURES(ADDRESS) NULL};

_Static_assert(ARRAY_SIZE(features) <= MAX_FEATURES + 1, "raise MAX_FEATURES");
