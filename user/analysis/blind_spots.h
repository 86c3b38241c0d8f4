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
	bool is_duration;	  /* or else a count */
	bool is_shown_when_empty; /* as it may be why its sections are */
	char meaning[200];
};

typedef VEC(struct blind_spot) blind_spot_list;

static inline struct label format_blind_spot(const struct blind_spot *spot)
{
	return (spot->is_duration ? format_duration : format_count)(spot->amount);
}

/* Unless its amount is 0. */
void add_blind_spot(blind_spot_list *spots, struct blind_spot spot, const char *meaning, ...)
	PRINTF_LIKE(3, 4);
/* The caller frees the list. */
blind_spot_list find_blind_spots(const struct results *results);
bool section_has_blind_spot(const struct results *results, const char *section);
