/* Weights summed by thread, label set and stack. A zeroed one is empty. */
#pragma once

#include "base/map.h"
#include "base/vec.h"
#include "model/details.h"

struct weight {
	u64 count;
	u64 amount; /* in ns, or in bytes */
};

struct profile_entry {
	u32 thread; /* an index in struct tasks */
	u32 labels;
	u32 stack;
	struct weight weight;
};

struct profile {
	VEC(struct profile_entry) entries;
	struct weight total;
	struct map contexts; /* numbers each (thread, labels), from 1 */
	struct map by_key;   /* (context, stack) to the entry's index + 1 */
};

void profile_add(struct profile *profile, struct profile_entry entry);
/* Whether there is an entry for that thread, label set and stack. */
bool profile_has(const struct profile *profile, struct profile_entry entry);
/* The entry stays, even with no weight left. */
void profile_subtract(struct profile *profile, struct profile_entry entry);
void profile_add_all(struct profile *profile, const struct profile *more);
/* Only the amounts: counts stay as they are. */
void profile_scale(struct profile *profile, double factor);
void profile_deinit(struct profile *profile);

static inline struct profile_entry profile_entry_of(const struct event *event, u32 thread)
{
	return (struct profile_entry){
		thread, event->labels, event->stack, {sample_count(event), event->value}};
}

/* A folded file gives only counts. Then every amount is 0, and must not be shown as a time. */
static inline bool profile_has_times(const struct profile *profile)
{
	return profile->total.amount || !profile->total.count;
}

/* What shares and order go by: the amount, or the count where there are no times. */
static inline u64 profile_measure(const struct profile *profile, struct weight weight)
{
	return profile_has_times(profile) ? weight.amount : weight.count;
}

static inline void weight_add(struct weight *sum, struct weight more)
{
	// NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it takes filled arrays for empty
	add_to(&sum->count, more.count);
	add_to(&sum->amount, more.amount);
}
