#include "analysis/analyzer.h"

#include <assert.h>

const struct analyzer *analyzers[MAX_FEATURES];
u32 consumers_of_kind[EVENT_KIND_LIMIT];
const struct weight_type *weight_types[MAX_WEIGHT_TYPES + 1];

static u32 all; /* a bit for each feature that has an analyzer */

__attribute__((constructor)) static void index_analyzers(void)
{
	for (u32 i = 0, count = 0; features[i]; i++) {
		const struct analyzer *analyzer = analyzers[i] = features[i]->analyzer;

		if (!analyzer)
			continue;
		all |= 1U << i;
		for (enum event_kind kind = 0; kind < EVENT_KIND_LIMIT; kind++)
			consumers_of_kind[kind] |= analyzer->kinds & KIND_BIT(kind) ? 1U << i : 0;
		for (size_t j = 0; analyzer->weights && analyzer->weights[j]; j++) {
			assert(count < MAX_WEIGHT_TYPES);
			weight_types[count++] = analyzer->weights[j];
		}
	}
}

void sums_init(struct feature_sums *sums, bool only_appendable)
{
	*sums = (struct feature_sums){0};
	for_each_bit(i, all)
		if (analyzers[i]->append || !only_appendable)
			sums->of[i] = xcalloc(1, analyzers[i]->size);
}

void sums_deinit(struct feature_sums *sums)
{
	for_each_bit(i, all) {
		if (sums->of[i] && analyzers[i]->deinit)
			analyzers[i]->deinit(sums->of[i]);
		free(sums->of[i]);
	}
}

void sums_carry_over(struct feature_sums *sums, const struct catalog *catalog,
		     const struct feature_sums *earlier)
{
	for_each_bit(i, all)
		if (sums->of[i] && earlier->of[i] && analyzers[i]->carry_over)
			analyzers[i]->carry_over(sums->of[i], catalog, earlier->of[i]);
}

void sums_append(struct feature_sums *sums, const struct catalog *catalog,
		 const struct feature_sums *later)
{
	for_each_bit(i, all)
		if (sums->of[i] && later->of[i] && analyzers[i]->append)
			analyzers[i]->append(sums->of[i], catalog, later->of[i]);
}

bool sums_are_empty(const struct feature_sums *sums)
{
	for_each_bit(i, all)
		if (sums->of[i] && analyzers[i]->is_empty && !analyzers[i]->is_empty(sums->of[i]))
			return false;
	return true;
}

struct footprint sums_footprint(const struct feature_sums *sums)
{
	struct footprint sum = {0};

	for_each_bit(i, sums->used)
		if (analyzers[i]->footprint)
			analyzers[i]->footprint(sums->of[i], &sum);
	return sum;
}
