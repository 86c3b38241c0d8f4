#include "features/coroutines/lineages.h"

static u32 make_lineage(struct catalog *catalog, u32 parent, u32 location, size_t limit)
{
	u64 ancestors[MAX_ANCESTOR_LOCATIONS];
	size_t count = 0;
	u32 lineage = 0;

	for (u32 at = parent; at && count < limit; at = catalog_stack(catalog, at).caller)
		if (catalog_stack(catalog, at).frame != location)
			ancestors[count++] = catalog_stack(catalog, at).frame;
	sort_items(ancestors, count, sizeof(*ancestors), compare_leading_u64);
	for (size_t i = 0; i < count; i++)
		lineage = catalog_add_stack(catalog, lineage, ancestors[i]);
	return catalog_add_stack(catalog, lineage, location);
}

u32 lineage_of(struct lineages *lineages, u32 parent, u32 location)
{
	u32 lineage = map_get(&lineages->known, pair_key(parent, location));

	if (lineage)
		return lineage;

	bool is_full = lineages->known.count == MAX_LINEAGES;
	u32 depth = catalog_stack(lineages->catalog, parent).depth;
	size_t limit = is_full || depth > MAX_ANCESTOR_LOCATIONS ? 1 : MAX_ANCESTOR_LOCATIONS;

	lineages->is_cut_short |= depth > limit;
	lineage = make_lineage(lineages->catalog, parent, location, limit);
	if (!is_full)
		map_put(&lineages->known, pair_key(parent, location), lineage);
	return lineage;
}
