/* What the HTML report embeds, as JSON. page/data.js reads it, and gives its shape. */
#pragma once

#include "analysis/results.h"
#include "analysis/timeline.h"

/* Each has a timeline. All of them share the tables of stacks, threads and labels. */
enum page_profile { PAGE_PROFILE_CPU, PAGE_PROFILE_LIMIT };

/* `span` is the time that the timelines cover, in ns; 0 if the events have no times. */
void write_page_data(FILE *out, const struct results *results,
		     const struct timeline timelines[PAGE_PROFILE_LIMIT], u64 span);
