/* The events of tasks that were read from memory. Recordings store these numbers. */
#pragma once

#include "model/event.h"
#include "model/feature.h"

/* In an await chain, it stands before each further branch. */
#define BRANCH_MARK "[also]"

extern const struct feature awaits_feature;
