/* Which figures may be short, by what the run has lost. Every format marks them by this. */
#pragma once

#include "analysis/summary.h"

/* Whether the total of that type may be. PROFILE_DEFAULT is the results' own. */
bool type_is_lower_bound(const struct results *results, enum profile_type type);
bool calls_are_lower_bounds(const struct results *results);
/* Any of those that the run has recorded. */
bool totals_are_lower_bounds(const struct results *results);
/* This also counts stacks that lack their callers, which leave the totals right. */
bool section_is_lower_bound(const struct results *results, const struct section *section);

/* The stacks that lack their outer frames, if those matter beside the sampling error; else 0. */
u64 stacks_without_callers(const struct results *results);
#define WITHOUT_CALLERS_KEY "outer_frames"
#define WITHOUT_CALLERS "stacks' outer frames, for the reasons above"

typedef VEC(const char *) name_list;

/* Of the sections that the run has recorded. The caller frees the list. */
name_list list_lower_bounds(const struct results *results);
/* The same names, joined with spaces. */
char *join_lower_bounds(const struct results *results);
