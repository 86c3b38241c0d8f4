/* The summary's sections on memory. */
#pragma once

#include "analysis/summary.h"

extern const struct column site_columns[], block_type_columns[], curve_columns[], size_columns[],
	lifetime_columns[], gc_lifetime_columns[], gc_columns[];

/* Of site_columns. */
enum {
	SITE_NAME,
	SITE_FILE,
	SITE_LINE,
	SITE_ALLOCS,
	SITE_BYTES,
	SITE_FREES,
	SITE_LIVE_ALLOCS,
	SITE_LIVE_BYTES,
	SITE_UNSWEPT_BYTES,
	SITE_PEAK_BYTES,
	SITE_TEMPORARIES,
	SITE_MEAN_AGE,
	SITE_MODULE,
	SITE_SPACE,
	SITE_POOL,
	SITE_STACK,
};
enum { CURVE_TIME, CURVE_BYTES };

/* Why an empty section does not mean that there is nothing, or NULL. */
const char *why_memory_is_unknown(const struct results *results, const struct section *section);
/* Says how much of what is live may be garbage, or is NULL. The caller frees it. */
char *describe_garbage(const struct results *results);

void fill_allocations(const struct summary *summary, struct table *table);
void fill_allocation_stacks(const struct summary *summary, struct table *table);
void fill_leaks(const struct summary *summary, struct table *table);
void fill_peak(const struct summary *summary, struct table *table);
void fill_temporaries(const struct summary *summary, struct table *table);
void fill_mappings(const struct summary *summary, struct table *table);
void fill_block_types(const struct summary *summary, struct table *table);
void fill_curve(const struct summary *summary, struct table *table);
void fill_sizes(const struct summary *summary, struct table *table);
void fill_lifetimes(const struct summary *summary, struct table *table);
void fill_gc_lifetimes(const struct summary *summary, struct table *table);
void fill_gc(const struct summary *summary, struct table *table);
