#include "model/place.h"

const char *const place_key_names[PLACE_KEY_LIMIT] = {
	[PLACE_CONTAINER] = "container", [PLACE_POD] = "pod",
	[PLACE_NAMESPACE] = "namespace", [PLACE_UNIT] = "unit",
	[PLACE_CGROUP] = "cgroup",	 [PLACE_CONTAINER_ID] = "container_id",
};

u32 catalog_add_place(struct catalog *catalog, const char *const values[PLACE_KEY_LIMIT])
{
	struct label_pair pairs[PLACE_KEY_LIMIT];
	size_t count = 0;

	for (enum place_key key = 0; key < PLACE_KEY_LIMIT; key++)
		if (values[key] && *values[key])
			pairs[count++] = (struct label_pair){
				catalog_add_string(catalog, place_key_names[key]),
				catalog_add_string(catalog, values[key])};
	return catalog_add_labels(catalog, pairs, count);
}

u32 place_value(const struct catalog *catalog, u32 place, enum place_key key)
{
	size_t count;
	const struct label_pair *pairs = catalog_labels(catalog, place, &count);

	for (size_t i = 0; i < count; i++)
		if (!strcmp(catalog_string(catalog, pairs[i].key), place_key_names[key]))
			return pairs[i].value;
	return 0;
}

const char *place_text(const struct catalog *catalog, u32 place, enum place_key key)
{
	return catalog_string_or_null(catalog, place_value(catalog, place, key));
}
