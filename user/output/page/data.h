/* What the HTML report embeds, as JSON. data.js reads it, and gives its shape. */
#pragma once

#include "analysis/results.h"
#include "analysis/timeline.h"

/*
 * There is a timeline for each of weight_types. They share the tables of stacks, threads and
 * labels. `span` is the time that they cover, in ns; 0 if the events have no times.
 */
void write_page_data(FILE *out, const struct results *results, const struct timeline *timelines,
		     u64 span, bool is_coarse);
