#include "base/histogram.h"

#include <math.h>
#include <string.h>

void histogram_add(struct histogram *histogram, u64 count, u64 sum)
{
	__auto_type buckets = &histogram->buckets;
	u64 floor = bucket_floor(count == 1 ? sum : sum / count);
	size_t at = vec_count_at_most(buckets, floor);

	if (!at || buckets->items[at - 1].floor != floor) {
		vec_push(buckets, {0});
		memmove(buckets->items + at + 1, buckets->items + at,
			(buckets->count - 1 - at) * sizeof(struct bucket));
		buckets->items[at++] = (struct bucket){floor};
	}

	struct bucket *bucket = &buckets->items[at - 1];

	add_to(&bucket->count, count);
	add_to(&bucket->sum, sum);
	add_to(&histogram->count, count);
}

u64 histogram_quantile(const struct histogram *histogram, double share)
{
	const struct bucket *bucket = histogram->buckets.items;
	double rank = ceil(share * (double)histogram->count);

	for (; bucket < vec_last(&histogram->buckets) && rank > (double)bucket->count; bucket++)
		rank -= (double)bucket->count;
	return max_u64(bucket->sum / bucket->count, bucket->floor);
}

void histogram_deinit(struct histogram *histogram)
{
	vec_deinit(&histogram->buckets);
}

static int octave_of(u64 amount)
{
	return 63 - __builtin_clzll(amount | 1);
}

size_t histogram_octaves(const struct histogram *histogram, struct octave octaves[MAX_OCTAVES])
{
	if (!histogram->count)
		return 0;

	int first = octave_of(histogram->buckets.items->floor);
	int last = octave_of(vec_last(&histogram->buckets)->floor);

	for (int i = first; i <= last; i++)
		octaves[i - first] =
			(struct octave){i ? 1ULL << i : 0, add_saturating(1ULL << i, 1ULL << i)};
	vec_for_each(bucket, &histogram->buckets)
		add_to(&octaves[octave_of(bucket->floor) - first].count, bucket->count);
	return last - first + 1;
}
