/* What stacks can be weighted by: the choices of --type. Each feature's analyzer lists its own. */
#pragma once

#include "analysis/profile.h"
#include "base/units.h"

#define MAX_WEIGHT_TYPES 16
#define MAX_FAMILY_SIZE 4

struct results;

/* With its amount of each member of a family. */
typedef void entry_visitor(void *context, const struct profile_entry *entry, const u64 *amounts);

/* Weights that are no times, which a pprof profile holds side by side. */
struct weight_family {
	const struct weight_type *members[MAX_FAMILY_SIZE + 1]; /* in pprof's order; then NULL */
	const char *period_type, *period_unit;
	void (*visit_entries)(const struct results *results, entry_visitor *visit, void *context);
	/* What else losses mean for them, after "The figures are lower bounds"; or "". */
	const char *(*caveat)(const struct results *results);
};

struct weight_type {
	const char *key;    /* for --type */
	const char *title;  /* "CPU time" */
	const char *suffix; /* after an amount: "of CPU" */
	const char *unit;   /* that keys end in: "ns" */
	struct caption (*format)(u64 amount);

	/* Whose events it adds up: its own feature, and perhaps one more. */
	const struct feature *feature, *other_feature;
	bool is_time;
	bool ends_in_marks; /* of states, such as "[timer]", which a comparison matches as functions
			     */
	/* It measures what is alive at the end: an object's end subtracts its weight again. */
	bool is_gauge;
	/* If it shows the counts of another type's profile; then it has no weigh(). */
	const struct weight_type *counts_of;

	/* What an event adds, once the results have taken it; false if nothing. */
	bool (*weigh)(struct results *results, const struct event *event,
		      struct profile_entry *entry);
	/* Its sums. Without this the core makes them by weigh(), if it is the chosen type. */
	const struct profile *(*profile)(const struct results *results);
	/* NULL if the run has it. Else the end of "needs a recording ...", as "made with --x". */
	const char *(*missing)(const struct results *results);
	/* For diff: the most that one event adds by chance. Without it, an average sample. */
	double (*resolution)(const struct results *results);

	/* For a picture's subtitle: how it is estimated, or NULL. */
	const char *(*estimate)(const struct results *results);
	const char *pushed_as;		    /* Pyroscope's name for it; NULL if it is not pushed */
	const struct weight_family *family; /* NULL for a time */
};

/* In the order of the features, and ended by NULL. The first is that of the samples. */
extern const struct weight_type *weight_types[MAX_WEIGHT_TYPES + 1];

/* NULL if there is none, or no key. */
const struct weight_type *weight_type_named(const char *key);
size_t weight_type_index(const struct weight_type *type);

/* Whether its profile is the results' `samples`. */
static inline bool weighs_samples(const struct weight_type *type)
{
	return type == weight_types[0];
}
