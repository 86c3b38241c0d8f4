#include "analysis/weight_type.h"

#include <assert.h>

#include "analysis/analyzer.h"

const struct weight_type *weight_types[MAX_WEIGHT_TYPES + 1];

__attribute__((constructor)) static void list_weight_types(void)
{
	size_t count = 0;

	for_each_feature(feature) {
		const struct analyzer *analyzer = feature->analyzer;

		for (size_t i = 0; analyzer && analyzer->weights && analyzer->weights[i]; i++) {
			assert(count < MAX_WEIGHT_TYPES);
			weight_types[count++] = analyzer->weights[i];
		}
	}
}

const struct weight_type *weight_type_named(const char *key)
{
	for (size_t i = 0; key && weight_types[i]; i++)
		if (!strcmp(weight_types[i]->key, key))
			return weight_types[i];
	return NULL;
}

size_t weight_type_index(const struct weight_type *type)
{
	size_t index = 0;

	while (weight_types[index] != type)
		index++;
	return index;
}
