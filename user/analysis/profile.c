#include "analysis/profile.h"

/* Its index + 1, or 0. */
static u64 find_entry(const struct profile *profile, struct profile_entry entry)
{
	u64 context = map_get(&profile->contexts, pair_key(entry.thread, entry.labels));

	return map_get(&profile->by_key, pair_key(context, entry.stack));
}

bool profile_has(const struct profile *profile, struct profile_entry entry)
{
	return find_entry(profile, entry);
}

void profile_subtract(struct profile *profile, struct profile_entry entry)
{
	u64 found = find_entry(profile, entry);

	if (!found)
		return;

	struct weight *weight = &profile->entries.items[found - 1].weight;
	struct weight less = {min_u64(weight->count, entry.weight.count),
			      min_u64(weight->amount, entry.weight.amount)};

	weight->count -= less.count;
	weight->amount -= less.amount;
	profile->total.count -= less.count;
	profile->total.amount -= less.amount;
}

void profile_add(struct profile *profile, struct profile_entry entry)
{
	u64 context = map_get(&profile->contexts, pair_key(entry.thread, entry.labels));

	if (!context) {
		context = profile->contexts.count + 1;
		map_put(&profile->contexts, pair_key(entry.thread, entry.labels), context);
	}

	u64 found = map_get(&profile->by_key, pair_key(context, entry.stack));

	if (found) {
		weight_add(&profile->entries.items[found - 1].weight, entry.weight);
	} else {
		vec_push(&profile->entries, entry);
		map_put(&profile->by_key, pair_key(context, entry.stack), profile->entries.count);
	}
	weight_add(&profile->total, entry.weight);
}

void profile_add_all(struct profile *profile, const struct profile *more)
{
	vec_for_each(entry, &more->entries)
		profile_add(profile, *entry);
}

void profile_deinit(struct profile *profile)
{
	vec_deinit(&profile->entries);
	map_deinit(&profile->contexts);
	map_deinit(&profile->by_key);
}

void profile_scale(struct profile *profile, double factor)
{
	profile->total.amount = 0;
	vec_for_each(entry, &profile->entries) {
		scale_up(&entry->weight.amount, factor);
		add_to(&profile->total.amount, entry->weight.amount);
	}
}
