/* The distribution of some amounts, in buckets that are 3% wide. A zeroed one is empty. */
#pragma once

#include "base/vec.h"

#define HISTOGRAM_PRECISION 5 /* bits */

struct bucket {
	u64 floor;
	u64 count, sum;
};

struct histogram {
	VEC(struct bucket) buckets; /* those in use, rising */
	u64 count;
};

static inline u64 bucket_floor(u64 amount)
{
	int spare_bits = 63 - __builtin_clzll(amount | 1) - HISTOGRAM_PRECISION;

	return spare_bits > 0 ? amount >> spare_bits << spare_bits : amount;
}

/* Adds `count` amounts that are much alike, and make `sum` together. */
void histogram_add(struct histogram *histogram, u64 count, u64 sum);
/* The amount that this share of all does not exceed. The histogram must not be empty. */
u64 histogram_quantile(const struct histogram *histogram, double share);
void histogram_deinit(struct histogram *histogram);

#define MAX_OCTAVES 64

/* A log2 bucket: from `least` to before `limit`, which is twice that. The first is from 0. */
struct octave {
	u64 least, limit, count;
};

/* Lists those from the lowest to the highest in use, and returns how many they are. */
size_t histogram_octaves(const struct histogram *histogram, struct octave octaves[MAX_OCTAVES]);
