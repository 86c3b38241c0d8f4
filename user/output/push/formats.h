/* A window's results, as the requests that profiling backends take. */
#pragma once

#include <stdio.h>

#include "analysis/results.h"

#define MAX_PUSHED_LABELS 16 /* Pyroscope takes 30, with its own and the origin's */

/* What a backend files a profile under. Neither takes IDs of processes or threads well. */
struct origin {
	u32 service, container, pod, namespace; /* strings */
};

struct pushed_sample {
	u32 type; /* an index in weight_types */
	struct origin origin;
	u32 labels, stack;
	struct weight weight;
};

struct push_choices {
	const char *service;	/* NULL to name each for its container, unit or program */
	const char *label_keys; /* joined with commas; NULL for none of the program's */
	/* Its keys are as in Prometheus, and a weight's counts go in that weight's own profile. */
	bool is_for_pyroscope;
};

typedef VEC(struct pushed_sample) pushed_samples;

/* Those of a type and an origin are side by side, and the order is the same each time. */
void list_pushed_samples(struct results *results, struct push_choices choices,
			 pushed_samples *samples);
/* How many from the first on make up one profile. */
size_t count_of_one_profile(const struct pushed_sample *samples, size_t count);

/* Each appends a request with one profile, and returns the size that a receiver's limits go by. */
typedef size_t push_encoder(struct buffer *out, const struct results *results,
			    const struct pushed_sample *samples, size_t count);
push_encoder encode_for_pyroscope, encode_for_otlp;

/* The number of profiles that a reply rejects, and in `message` why. */
u64 read_otlp_reply(struct bytes reply, struct buffer *message);

static inline const char *pprof_unit(const struct weight_type *type)
{
	return type->is_time ? "nanoseconds" : !strcmp(type->unit, "bytes") ? "bytes" : "count";
}

/* The samples are of one profile. Returns the size before compression. */
size_t write_pushed_pprof(FILE *out, const struct results *results,
			  const struct pushed_sample *samples, size_t count);
