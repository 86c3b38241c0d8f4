/* Chooses the probes to detach for good: hot functions', optional ones and spent triggers. */
#pragma once

#include "collect/probes/site_store.h"

typedef VEC(u32) site_numbers;

/* Of what sites have lately cost, the part that comes from those which are still enabled. */
double lasting_part_of_cost(const struct site_store *store);
/*
 * Disables the hottest functions, until the sites keep only that part of what they have lately
 * cost, and appends the entry site of each. If that cannot be enough, it only returns false.
 */
bool detach_hot_functions(struct site_store *store, double kept_part, site_numbers *entries);
/* Disables the optional sites, if they are offered and have lately caused most of the cost. */
bool detach_optional_sites(struct site_store *store);
/* For when --start-at has fired. Returns whether it has disabled any. */
bool detach_start_triggers(struct site_store *store);
