#include "pipeline/probe_hit.h"

static struct read_value take_value(struct bytes *in)
{
	struct read_value read = {bytes_u64(in)};
	u32 size = bytes_u32(in), state = bytes_u32(in);
	struct bytes text = bytes_slice(bytes_take(in, align_up(size, sizeof(u64))), 0, size);

	read.is_known = !in->failed && !(state & FETCH_FAILED);
	read.value = read.is_known ? read.value : 0;
	read.is_cut = state & FETCH_IS_CUT;
	if (read.is_known && state & FETCH_HAS_TEXT)
		read.text = text;
	return read;
}

void probe_hit_init(struct probe_hit *hit, const struct probe_record *record,
		    const struct site_store *store, bool takes_counters)
{
	struct bytes rest = bytes_from(bytes_of(record, record->header.size), sizeof(*record));

	hit->record = record;
	hit->plan = site_store_plan_of(store, record->site);
	hit->site = stored_site(hit->plan, record->site);
	hit->at = (struct probe_moment){record->header.time, record->user_task, record->cfa,
					record->header.tid, record->drops};
	hit->counters = NULL;
	hit->labels = 0;
	hit->stack = (struct named_stack){0};
	if (takes_counters && rest.size >= sizeof(*hit->counters) &&
	    (role_begins(hit->site->probe.role) || role_ends(hit->site->probe.role)))
		hit->counters = (const void *)bytes_take(&rest, sizeof(*hit->counters)).data;
	hit->value_count = hit->site->probe.arg_count;
	for (size_t i = 0; i < hit->value_count; i++)
		hit->values[i] = rest.size ? take_value(&rest) : (struct read_value){0};
}

const struct mapping *mapping_of_hit(const struct probe_hit *hit)
{
	vec_for_each(mapping, &hit->process->space.mappings)
		if (mapping->binary && mapping->binary->source->key == hit->plan->file_key &&
		    hit->site->offset - mapping->offset < mapping->end - mapping->start)
			return mapping;
	return NULL;
}

u64 load_bias(const struct probe_hit *hit)
{
	const struct mapping *mapping = mapping_of_hit(hit);

	return mapping ? mapping->start + hit->site->offset - mapping->offset - hit->site->address
		       : 0;
}

char *text_of(const struct read_value *read)
{
	return read->text.size ? xstrndup((const char *)read->text.data, read->text.size) : NULL;
}
