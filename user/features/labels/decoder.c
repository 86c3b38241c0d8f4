/* Turns the labels that were copied from a thread into a label set. */
#include "features/labels/labels.h"

#include "abi/waits.h"
#include "base/text.h"
#include "model/own_labels.h"

#define CUT_MARK "…"

/* Labels that BPF sends once, and then refers to. */
struct sent_labels {
	u64 id;
	struct buffer record; /* until they are needed */
	u32 set;
};

struct thread_labels {
	u64 sampled_at;
	u32 of_sample; /* a label set */
	struct sent_labels of_waits, of_probes;
};

struct process_labels {
	struct label_keys keys;
	u64 exec_at; /* of the program whose keys those are */
};

/* The texts move as `storage` grows, so they are offsets until all are there. */
struct label_decoding {
	struct live_labels *labels;
	const struct live_process *process;
	struct label_keys *keys;
	const struct label_record *record;
	struct buffer *storage;
	size_t ends[2 * MAX_LABELS];
	size_t texts;
	bool is_incomplete;
};

void live_labels_deinit(void *state)
{
	struct live_labels *labels = state;

	label_limits_deinit(&labels->limits);
	map_deinit(&labels->collector_stacks);
}

/* A string may be a constant in a part of its file that was never paged in. */
static struct bytes read_constant(const struct live_process *process, u64 address, u64 size,
				  struct buffer *storage)
{
	vec_for_each(mapping, &process->space.mappings) {
		u64 start;

		/* Labels come before their sample, so the file may not have been loaded yet. */
		if (!mapping_file_address(mapping, mapping->start, &start) ||
		    !mapping->binary->functions || !mapped_file_is_intact(mapping->binary->source))
			continue;

		u64 in_file = address - mapping->start + start;

		vec_for_each(segment, &mapping->binary->elf->segments)
			if (!segment->is_writable && in_file - segment->address < segment->size)
				return elf_file_read(mapping->binary->elf, in_file, size, storage);
	}
	return (struct bytes){0};
}

static void add_text(struct label_decoding *decoding, struct bytes text, bool is_cut)
{
	if (decoding->texts == ARRAY_SIZE(decoding->ends))
		return;
	if (text.data)
		buffer_append(decoding->storage, text.data,
			      is_cut ? text_whole_characters(text) : text.size);
	buffer_text(decoding->storage, is_cut ? CUT_MARK : "");
	decoding->ends[decoding->texts++] = decoding->storage->size;
}

static void add_string(struct label_decoding *decoding, const char *text, size_t limit)
{
	add_text(decoding, bytes_of(text, min_u64(strlen(text), limit)), strlen(text) > limit);
}

void add_decoded_label(struct label_decoding *decoding, const char *key, struct bytes value)
{
	add_string(decoding, key, MAX_LABEL_KEY);
	add_text(decoding, value, false);
}

static bool decode_item(struct label_decoding *decoding, u16 form, struct bytes item)
{
	for_each_label_hooks(hooks)
		if (hooks->decode_item && hooks->item_form == form)
			return hooks->decode_item(decoding, item, &decoding->record->header,
						  decoding->keys);
	return false;
}

static void add_item(struct label_decoding *decoding, struct bytes *items)
{
	auto_buffer struct buffer storage = {0};
	struct label_item item = {bytes_u32(items)};

	item.form = bytes_uint(items, sizeof(item.form));
	item.is_cut = bytes_uint(items, sizeof(item.is_cut));

	struct bytes text =
		item.form == ITEM_NOT_IN_MEMORY
			? read_constant(decoding->process, bytes_u64(items), item.size, &storage)
			: bytes_slice(bytes_take(items, align_up(item.size, 8)), 0, item.size);

	if (item.form > ITEM_NOT_IN_MEMORY)
		decoding->is_incomplete |= !text.size || !decode_item(decoding, item.form, text);
	else if (text.size == item.size)
		add_text(decoding, text, item.is_cut);
	else
		add_string(decoding, UNREADABLE_LABEL, MAX_LABEL_KEY);
}

static u32 own_label(struct live_labels *labels, const char *key, const char *value)
{
	struct catalog *catalog = labels->limits.catalog;
	struct label_pair pair = {catalog_add_string(catalog, key),
				  catalog_add_string(catalog, value)};

	return catalog_add_labels(catalog, &pair, 1);
}

u32 add_program_labels(struct live_labels *labels, const struct label_text *texts, size_t count)
{
	struct label_text kept[MAX_LABELS];
	size_t kept_count = 0;

	for (const struct label_text *label = texts; label < texts + min_u64(count, MAX_LABELS);
	     label++) {
		auto_free char *key =
			xasprintf("%.*s", (int)label->key.size, (const char *)label->key.data);

		if (*key && selection_needs_key(labels->selection, key))
			kept[kept_count++] = *label;
	}
	return label_limits_add(&labels->limits, kept, kept_count);
}

static u32 make_set(struct label_decoding *decoding)
{
	struct label_text texts[MAX_LABELS];
	size_t count = 0;

	for (size_t i = 0; i + 1 < decoding->texts; i += 2) {
		const u8 *data = decoding->storage->data;
		size_t start = i ? decoding->ends[i - 1] : 0, middle = decoding->ends[i];

		texts[count++] = (struct label_text){
			bytes_of(data + start, middle - start),
			bytes_of(data + middle, decoding->ends[i + 1] - middle)};
	}
	return add_program_labels(decoding->labels, texts, count);
}

u32 decode_labels(struct live_labels *labels, const struct live_process *process,
		  struct label_keys *keys, const struct label_record *record)
{
	auto_buffer struct buffer storage = {0};
	struct label_decoding decoding = {labels, process, keys, record, &storage};

	/* BPF learns of a new program a moment late, and until then reads it as the old one. */
	if (record->as_of < process->exec_at)
		return 0;
	for (struct bytes items = bytes_of(record->data, record->used); items.size;)
		add_item(&decoding, &items);
	if (decoding.is_incomplete || record->state & LABELS_UNREADABLE) {
		add_string(&decoding, MISSING_KEY, MAX_LABEL_KEY);
		add_string(&decoding, UNREADABLE_LABEL, MAX_LABEL_VALUE);
	}
	if (record->state & LABELS_LEFT_OUT && !labels->has_reported_left_out) {
		labels->has_reported_left_out = true;
		vec_push(&labels->limits.notes,
			 catalog_add_string(labels->limits.catalog,
					    "a thread had more labels than can be kept (16 with "
					    "profbpf.h, else 32), and some are left out"));
	}
	return make_set(&decoding);
}

static struct label_keys *keys_of(struct live_labels *labels, const struct record_header *record)
{
	struct process_labels *known = process_state_of(&labels->base, record);
	u64 exec_at = live_process_of(&labels->base.pipeline->tasks, record)->exec_at;

	if (known->exec_at != exec_at) {
		vec_free_all(&known->keys.names);
		*known = (struct process_labels){.exec_at = exec_at};
	}
	return &known->keys;
}

/* `header` is of the record that needs them. */
static u32 decode(struct live_labels *labels, const struct record_header *header,
		  const void *record)
{
	return decode_labels(labels, live_process_of(&labels->base.pipeline->tasks, header),
			     keys_of(labels, header), record);
}

static void take_keys(void *state, const void *whole)
{
	const struct label_keys_record *record = whole;
	struct label_keys *keys = keys_of(state, &record->header);

	/* Any that it has were read later than these. */
	if (!keys->names.count)
		record->hooks->parse_keys(keys, bytes_of(record->message, record->size));
}

static void take_labels(void *state, const void *whole)
{
	const struct label_record *record = whole;
	struct thread_labels *known = thread_state_of(state, &record->header);

	if (record->header.kind == RECORD_LABELS) {
		known->sampled_at = record->header.time;
		known->of_sample = decode(state, &record->header, record);
		return;
	}
	/* Under load most waits are never reported, and their values must not use up the limits. */
	struct sent_labels *sent =
		record->header.kind == RECORD_WAIT_LABELS ? &known->of_waits : &known->of_probes;

	sent->id = record->id;
	sent->record.size = 0;
	buffer_append(&sent->record, record, record->header.size);
}

static bool is_gc_worker(const char *function)
{
	for_each_label_hooks(hooks)
		if (starts_with_any(function, hooks->gc_workers))
			return true;
	return false;
}

static bool is_collecting_garbage(struct live_labels *labels, u32 stack)
{
	const struct catalog *catalog = labels->limits.catalog;
	u64 known = map_get(&labels->collector_stacks, stack);
	bool found = false;

	if (known)
		return known > 1;
	for (u32 at = stack; at && !found; at = catalog_stack(catalog, at).caller)
		found = is_gc_worker(frame_name(catalog, innermost_frame_of(catalog, at)));
	if (!catalog_is_pending(catalog, stack))
		map_put(&labels->collector_stacks, stack, 1 + found);
	return found;
}

static u32 labels_of_sample(struct live_labels *labels, const struct thread_labels *known,
			    const struct sample_record *sample, u32 stack)
{
	if (sample->state & SAMPLE_OF_TASK && is_collecting_garbage(labels, stack))
		return own_label(labels, RUNTIME_KEY, RUNTIME_GC);
	if (!(sample->state & SAMPLE_HAS_LABELS))
		return 0;
	return known->sampled_at == sample->header.time
		       ? known->of_sample
		       : own_label(labels, MISSING_KEY, LOST_LABEL);
}

static u32 labels_of(void *state, const struct record_header *record, u64 id, u32 stack)
{
	struct live_labels *labels = state;
	struct thread_labels *known = thread_state_of(state, record);
	struct sent_labels *sent =
		record->kind == RECORD_WAIT ? &known->of_waits : &known->of_probes;

	if (record->kind != RECORD_WAIT && record->kind != RECORD_PROBE)
		return labels_of_sample(labels, known, (const void *)record, stack);
	if (!id || id != sent->id)
		return id && id != FIRST_STACK ? own_label(labels, MISSING_KEY, LOST_LABEL) : 0;
	if (sent->record.size) {
		sent->set = decode(labels, record, sent->record.data);
		buffer_deinit(&sent->record);
	}
	return sent->set;
}

static bool init(void *state)
{
	struct live_labels *labels = state;
	const struct pipeline *pipeline = labels->base.pipeline;

	*labels = (struct live_labels){labels->base, pipeline->selection, {pipeline->catalog}};
	return true;
}

static void deinit_process(void *state)
{
	vec_free_all(&((struct process_labels *)state)->keys.names);
}

static void deinit_thread(void *state)
{
	struct thread_labels *known = state;

	buffer_deinit(&known->of_waits.record);
	buffer_deinit(&known->of_probes.record);
}

static void flush(void *state, enum flush_cause cause, u64 time)
{
	struct live_labels *labels = state;

	vec_for_each(note, &labels->limits.notes)
		vec_push(&labels->base.pipeline->namer.notes, *note);
	labels->limits.notes.count = 0;
}

static void renew(void *state, const struct catalog *old)
{
	struct pipeline *pipeline = ((struct decoder_state *)state)->pipeline;

	map_for_each(slot, &pipeline->tasks.threads) {
		struct thread_labels *known = thread_state_in(state, map_slot_pointer(slot));

		known->of_sample = catalog_copy_labels(pipeline->catalog, old, known->of_sample);
		known->of_waits.set =
			catalog_copy_labels(pipeline->catalog, old, known->of_waits.set);
	}
	live_labels_deinit(state);
	init(state);
}

const struct decoder labels_decoder = {
	.size = sizeof(struct live_labels),
	.process_size = sizeof(struct process_labels),
	.thread_size = sizeof(struct thread_labels),
	.init = init,
	.deinit = live_labels_deinit,
	.deinit_process = deinit_process,
	.deinit_thread = deinit_thread,
	.records = (const struct record_route[]){{RECORD_LABELS, take_labels},
						 {RECORD_WAIT_LABELS, take_labels},
						 {RECORD_PROBE_LABELS, take_labels},
						 {RECORD_LABEL_KEYS, take_keys},
						 {0}},
	.labels_of = labels_of,
	.flush = flush,
	.renew = renew,
};
