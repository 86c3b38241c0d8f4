/*
 * What the times between a span's hits show of the cost of hits and of samples. The trial measures
 * both once, but in a virtual machine they can rise by half from one moment to the next.
 */
#pragma once

#include "abi/probe_costs.h"
#include "base/common.h"

struct likely_cost {
	double ns;
	double error; /* the standard one, as a part of that */
};

/* Each takes the tally of one span. */

/* The least CPU time that its hits and the work between them have taken, without any samples. */
double gaps_time(const struct probe_tally *span);
/* What a sample has cost the targets, or 0 if they do not show it. */
double gaps_interrupt_cost(const struct probe_tally *span);
struct likely_cost gaps_cost_of_hits(const struct probe_tally *span);
