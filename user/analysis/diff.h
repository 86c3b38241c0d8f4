/*
 * What changed between two profiles. Figures are in their type's unit, or in samples if either has
 * no times. Those of the earlier one are as recorded, and those of the later one are scaled to fit.
 */
#pragma once

#include "analysis/matching.h"
#include "base/error.h"

/* The chance that sampling alone makes anything at all in a comparison look worse. */
#define FALSE_ALARM_RATE 0.01

enum normalization {
	NORMALIZE_NONE,
	NORMALIZE_TIME,	 /* the later profile is scaled to the earlier one's duration */
	NORMALIZE_SHARE, /* or to its total */
	NORMALIZE_DEFAULT,
};

extern const char *const normalization_names[]; /* ended by NULL */

enum verdict { VERDICT_NOISE, VERDICT_WORSE, VERDICT_BETTER, VERDICT_UNMATCHED };

extern const char *const verdict_names[];

struct change {
	double before, after;
	enum verdict verdict;
};

struct function_change {
	const char *name, *module;
	struct change self, total;
};

struct diff_input {
	const char *name;
	const struct results *results;
};

struct diff_options {
	enum normalization normalization;
	bool has_threshold;
	double threshold; /* as a part of the earlier total */
};

struct diff {
	struct diff_input inputs[SIDE_COUNT];
	struct diff_options options; /* with the default settled */
	struct matching matching;
	bool is_timed;
	double scale;		       /* of the later figures */
	double per_sample[SIDE_COUNT]; /* after scaling */
	struct change total;
	VEC(struct function_change) functions; /* by growth in self time, the most first */
	VEC(char *) warnings;		       /* why the figures may mislead, a sentence each */
};

/* The inputs must outlive it. Call diff_deinit() even if this fails. */
bool diff_init(struct diff *diff, const struct diff_input inputs[SIDE_COUNT],
	       struct diff_options options, struct error *error);
void diff_deinit(struct diff *diff);

/* With the verdict of a test that takes `alarm_rate` for its chance of a false alarm. */
struct change diff_compare(const struct diff *diff, struct weight before, struct weight after,
			   double alarm_rate);

bool diff_exceeds_threshold(const struct diff *diff, const struct change *change);
/* Whether the total, or any function's self time, exceeds the threshold. */
bool diff_fails(const struct diff *diff);

static inline const char *diff_unit(const struct diff *diff)
{
	return diff->is_timed ? results_type_name(diff->inputs[BEFORE].results)->unit : "samples";
}

static inline double growth_of(const struct change *change)
{
	return change->after - change->before;
}
