/* What a terminal's summary says of the run as a whole, above its tables and below them. */
#pragma once

#include <stdio.h>

#include "analysis/summary.h"

void print_run_heading(FILE *out, const struct summary *summary);
/* How far the figures can be trusted: stacks, losses, the probes' cost and the notes. */
void print_run_quality(FILE *out, const struct summary *summary);
