/*
 * What some sections lack although no event was lost: it was never probed, or is not kept. Each is
 * shown among the losses, and makes its sections lower bounds.
 */
#pragma once

#include "analysis/results.h"
#include "base/units.h"

struct blind_spot {
	const char *key;
	const char *sections; /* their names, joined with commas */
	u64 amount;
	bool is_duration; /* or else a count */
	char meaning[200];
};

typedef VEC(struct blind_spot) blind_spot_list;

static inline struct label format_blind_spot(const struct blind_spot *spot)
{
	return (spot->is_duration ? format_duration : format_count)(spot->amount);
}

/* The caller frees the list. */
blind_spot_list find_blind_spots(const struct results *results);
bool section_has_blind_spot(const struct results *results, const char *section);
