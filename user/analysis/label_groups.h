/* Time summed by label set, or by the values of chosen keys. */
#pragma once

#include "analysis/results.h"

struct group_pair {
	const char *key, *value;
};

struct label_group {
	const char *key; /* the `k=v` pairs, sorted, escaped and joined with |; "" if it has none */
	size_t first_pair, pair_count;
	struct time_sums sums;
};

struct label_groups {
	VEC(struct label_group) list;
	VEC(struct group_pair) pairs;
	struct interner keys; /* numbered as the list is */
	struct interner texts;
};

/* `group_by` is keys joined with commas, or NULL for all of the program's labels. */
void label_groups_init(struct label_groups *groups, const struct results *results,
		       const char *group_by);
void label_groups_deinit(struct label_groups *groups);
