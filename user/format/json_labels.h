#pragma once

#include "base/json.h"
#include "model/catalog.h"

/* A member of the open object, which holds a label set as an object. */
static inline void json_labels_member(struct json *json, const char *key,
				      const struct catalog *catalog, u32 set)
{
	size_t count;
	const struct label_pair *labels = catalog_labels(catalog, set, &count);

	json_string(json, key);
	json_begin_object(json);
	for (size_t i = 0; i < count; i++)
		json_string_member(json, catalog_string(catalog, labels[i].key),
				   catalog_string(catalog, labels[i].value));
	json_end_object(json);
}
