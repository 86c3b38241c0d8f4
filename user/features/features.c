/* The one place outside its folder that lists a feature. */
#include "model/feature.h"

// clang-format off
#define FEATURES(ROW) \
	ROW(cpu) \
	ROW(waits) \
	ROW(heap) \
	ROW(coroutines) \
	ROW(calls) \
	ROW(zones) \
	ROW(labels)
// clang-format on

#define DECLARATION(name) extern const struct feature name##_feature;
#define ADDRESS(name) &name##_feature,

FEATURES(DECLARATION)

const struct feature *const features[] = {FEATURES(ADDRESS) NULL};

_Static_assert(ARRAY_SIZE(features) <= MAX_FEATURES + 1, "raise MAX_FEATURES");
