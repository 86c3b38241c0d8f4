/* A call as its source would have it: parse(text="a=1", size=3) = 0. What is unknown is a "?". */
#pragma once

#include "pipeline/probe_hit.h"

/* These append. The hit is the call's entry, and then its exit. */
void write_call(struct buffer *out, const struct probe_target *target, const struct probe_hit *hit);
void write_results(struct buffer *out, const struct probe_target *target,
		   const struct probe_hit *hit);
