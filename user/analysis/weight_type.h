/* What stacks can be weighted by: the choices of --type. Features list theirs in their analyzers.
 */
#pragma once

#include "analysis/profile.h"
#include "base/units.h"

#define MAX_WEIGHT_TYPES 16

struct results;

struct weight_type {
	const char *key;    /* for --type */
	const char *title;  /* "CPU time" */
	const char *suffix; /* after an amount: "of CPU" */
	const char *unit;   /* that keys end in: "ns" */
	struct label (*format)(u64 amount);

	/* Whose events it adds up: its own feature, and perhaps one more. */
	const struct feature *feature, *other_feature;
	bool is_time;
	bool is_level; /* what is there at the end, and no rate: an object's end takes its weight
			  back */
	const struct weight_type
		*counts_of; /* if it is that one's counts; then it has no weigh() */

	/* What an event adds, once the results have taken it; false if nothing. */
	bool (*weigh)(struct results *results, const struct event *event,
		      struct profile_entry *entry);
	/* Its sums. Without this the core makes them by weigh(), but only if it is the chosen type.
	 */
	const struct profile *(*profile)(const struct results *results);
	/* NULL if the run has it. Else the end of "needs a recording ...", as "made with --x". */
	const char *(*missing)(const struct results *results);
	/* For diff: the most that one event adds by chance. Without it, an average sample. */
	double (*resolution)(const struct results *results);
};

/* In the order of the features, and ended by NULL. The first is that of the samples. */
extern const struct weight_type *weight_types[MAX_WEIGHT_TYPES + 1];

/* NULL if there is none. */
const struct weight_type *weight_type_named(const char *key);
size_t weight_type_index(const struct weight_type *type);

/* Whether its profile is the results' `samples`. */
static inline bool weighs_samples(const struct weight_type *type)
{
	return type == weight_types[0];
}
