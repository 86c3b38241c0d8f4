/* Changes that come of how a build names its code, and say nothing about its speed. */
#pragma once

#include "analysis/diff.h"

/* The functions must still be in the matching's order. `alarm_rate` is that of their self times. */
void set_unmatched_apart(struct diff *diff, double alarm_rate);
