/*
 * What changed between two profiles. Figures are in their type's unit, or in samples if either has
 * no times. Those of the earlier one are as recorded, and those of the later one are scaled to fit;
 * with --per, each is divided by its calls.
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
	NORMALIZE_PER,
};

extern const char *const normalization_names[]; /* the choices end at NORMALIZE_DEFAULT's NULL */

enum verdict {
	VERDICT_NOISE,
	VERDICT_WORSE,
	VERDICT_BETTER,
	VERDICT_UNMATCHED,
	VERDICT_INCONCLUSIVE /* only of the total */
};

enum outcome { OUTCOME_PASSED, OUTCOME_FAILED, OUTCOME_INCONCLUSIVE };

extern const char *const verdict_names[];

struct change {
	double before, after;
	double moved; /* of a growth in self time, what inlining can have brought from elsewhere */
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
	const char *per;  /* the pattern of the calls to divide by, or NULL */
};

struct diff {
	struct diff_input inputs[SIDE_COUNT];
	struct diff_options options; /* with the default settled */
	struct matching matching;
	bool is_timed;
	const struct feature *counter;	     /* the one that counts calls */
	struct call_count calls[SIDE_COUNT]; /* with `per` */
	double scales[SIDE_COUNT];
	double per_sample[SIDE_COUNT]; /* after scaling */
	struct change total;
	VEC(struct function_change) functions; /* by growth in self time, the most first */
	VEC(char *) warnings;		       /* why the figures may mislead, a sentence each */
	VEC(char *) caveats;   /* why they cannot be compared, and what would settle it */
	bool prevents_failure; /* even a growth that is above the threshold */
	bool is_saturated;     /* so a total is only the CPU time that its side was given */
	enum outcome outcome;  /* by the threshold; a comparison without one passes */
};

/* The inputs must outlive it. Call diff_deinit() even if this fails; it has an outcome then too. */
bool diff_init(struct diff *diff, const struct diff_input inputs[SIDE_COUNT],
	       struct diff_options options, struct error *error);
void diff_deinit(struct diff *diff);

struct call_count diff_count_calls(const struct diff *diff, enum side side, const char *pattern);
/* The traced function that took the most time, or NULL. */
const char *diff_costliest_call(const struct diff *diff, enum side side);

/* A figure that was found by counting samples. */
struct estimate {
	double value;
	double per_sample; /* what one more sample would have added; above 0 */
};

/*
 * If both measure the same thing: the chance that `larger` comes out at least this far above
 * `smaller`. It errs on the high side, for few samples as for many.
 */
double chance_of_excess(struct estimate larger, struct estimate smaller);
/* By a test that takes `alarm_rate` for its chance of a false alarm. The figures are scaled. */
enum verdict diff_verdict(const struct diff *diff, double before, double after, double alarm_rate);
/* With such a verdict. */
struct change diff_compare(const struct diff *diff, struct weight before, struct weight after,
			   double alarm_rate);

bool diff_exceeds_threshold(const struct diff *diff, const struct change *change);

/* Steps of diff_init(). Once the scale is known, this adds the caveats on the recordings. */
void check_inputs(struct diff *diff);
/* The functions must still be in the matching's order. `alarm_rate` is that of their self times. */
void allow_for_stripping(struct diff *diff);
void allow_for_inlining(struct diff *diff, double alarm_rate);
/* Adds the caveats that depend on the threshold, and sets the outcome. */
void apply_threshold(struct diff *diff);

#define diff_warn(diff, ...) vec_push(&(diff)->warnings, xasprintf(__VA_ARGS__))

/* Whether it covers a command's work from its start to its end. */
static inline bool is_whole_command(const struct run *run)
{
	return run->is_command && !command_was_stopped(run);
}

/* Both sides have the same. */
static inline const struct weight_type *diff_weight(const struct diff *diff)
{
	return results_weight(diff->inputs[BEFORE].results);
}

static inline const char *diff_unit(const struct diff *diff)
{
	return diff->is_timed ? diff_weight(diff)->unit : "samples";
}

static inline double growth_of(const struct change *change)
{
	return change->after - change->before;
}
