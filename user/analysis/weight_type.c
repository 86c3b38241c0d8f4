#include "analysis/weight_type.h"

#include <string.h>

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
