/* Chooses the probes to detach for good: those of the hottest functions, and spent triggers. */
#pragma once

#include "collect/probes/site_store.h"

typedef VEC(u32) site_numbers;

/* Of what sites have lately cost, the part that is not of those which are on their way out. */
double lasting_part_of_cost(const struct site_store *store);
/*
 * Takes off the hottest functions, until the sites keep only that part of what they have lately
 * cost. Appends the entry site of each. Returns false, and takes none off, if that would not be
 * enough.
 */
bool detach_hot_functions(struct site_store *store, double kept_part, site_numbers *entries);
/* For when --start-at has fired. Returns whether it has taken any off. */
bool detach_start_triggers(struct site_store *store);
