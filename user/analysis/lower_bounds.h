/* Which figures may be short, by what the run has lost. Every format marks them by this. */
#pragma once

#include "analysis/summary.h"

/* Whether that feature's totals may be. */
bool feature_is_lower_bound(const struct results *results, const struct feature *feature);
/* The total of the profile that --type chooses. */
bool type_is_lower_bound(const struct results *results);
/* Any of those that the run has recorded. */
bool totals_are_lower_bounds(const struct results *results);
/* This also counts stacks that lack their callers, which leave the totals right. */
bool section_is_lower_bound(const struct results *results, const struct section *section);

/* The stacks that lack their outer frames, if those matter beside the sampling error; else 0. */
u64 stacks_without_callers(const struct results *results);
/*
 * The same for one feature. Some always fail to unwind, as when a thread starts. But of figures
 * that are exact, any stack that profbpf has dropped matters.
 */
u64 count_without_callers(const u64 ends[STACK_END_LIMIT], bool is_exact);

/* Unless its amount is 0. */
void add_blind_spot(blind_spot_list *spots, struct blind_spot spot, const char *meaning, ...)
	PRINTF_LIKE(3, 4);
/* The caller frees the list. */
blind_spot_list find_blind_spots(const struct results *results);
bool section_has_blind_spot(const struct results *results, const char *section);

/* All that is missing in one line, such as "12 events lost", or NULL. The caller frees it. */
char *summarize_losses(const struct results *results);

typedef VEC(const char *) name_list;

/* Of the sections that the run has recorded. The caller frees the list. */
name_list list_lower_bounds(const struct results *results);
/* The same names, joined with spaces. */
char *join_lower_bounds(const struct results *results);
/* The sections whose figures are estimates. The caller frees the list. */
name_list list_estimates(const struct results *results);
