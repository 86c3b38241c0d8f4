#pragma once

#include "base/json.h"
#include "model/catalog.h"

static inline void json_labels(struct json *json, const struct catalog *catalog, u32 set)
{
	size_t count;
	const struct label_pair *labels = catalog_labels(catalog, set, &count);

	json_begin_object(json);
	for (size_t i = 0; i < count; i++)
		json_string_member(json, catalog_string(catalog, labels[i].key),
				   catalog_string(catalog, labels[i].value));
	json_end_object(json);
}

static inline void json_labels_member(struct json *json, const char *key,
				      const struct catalog *catalog, u32 set)
{
	json_string(json, key);
	json_labels(json, catalog, set);
}
