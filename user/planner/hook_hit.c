#include "planner/hook_hit.h"

const struct mapping *mapping_of_hit(const struct address_space *space, const struct hook_hit *hit)
{
	vec_for_each(mapping, &space->mappings)
		if (mapping->binary && mapping->binary->source->key == hit->file_key &&
		    hit->site->offset - mapping->offset < mapping->end - mapping->start)
			return mapping;
	return NULL;
}

u64 load_bias(const struct address_space *space, const struct hook_hit *hit)
{
	const struct mapping *mapping = mapping_of_hit(space, hit);

	return mapping ? mapping->start + hit->site->offset - mapping->offset - hit->site->address
		       : 0;
}

char *text_of(const struct read_value *read)
{
	return read->text.size
		       ? xasprintf("%.*s", (int)read->text.size, (const char *)read->text.data)
		       : NULL;
}
