/*
 * The gate of --fail-above. To fail, a growth must be above the threshold, and surely above 0. In
 * the same way, to pass it must be within the threshold, and surely below twice that.
 */
#pragma once

#include "analysis/diff.h"

/* Adds the caveats that depend on the threshold, and sets the outcome. */
void judge_by_threshold(struct diff *diff);
bool diff_exceeds_threshold(const struct diff *diff, const struct change *change);
