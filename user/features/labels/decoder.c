#include "features/labels/decoder.h"

#include "base/text.h"
#include "model/own_labels.h"

#define CUT_MARK "…"
#define KEY_READING_INTERVAL (10 * NS_PER_MS) /* after a failure */

/* The texts move as `storage` grows, so they are offsets until all are there. */
struct decoding {
	struct live_labels *labels;
	struct live_process *process;
	const struct label_record *record;
	struct buffer storage;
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

/* A string of Go's may be a constant in a part of its file that was never paged in. */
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

static void add_text(struct decoding *decoding, struct bytes text, bool is_cut)
{
	if (decoding->texts == ARRAY_SIZE(decoding->ends))
		return;
	if (text.data)
		buffer_append(&decoding->storage, text.data,
			      is_cut ? text_whole_characters(text) : text.size);
	buffer_text(&decoding->storage, is_cut ? CUT_MARK : "");
	decoding->ends[decoding->texts++] = decoding->storage.size;
}

static void add_string(struct decoding *decoding, const char *text, size_t limit)
{
	add_text(decoding, bytes_of(text, min_u64(strlen(text), limit)), strlen(text) > limit);
}

static void add_id(struct decoding *decoding, const char *key, struct bytes id)
{
	auto_buffer struct buffer hex = {0};

	if (!id.size)
		return;
	text_append_hex(&hex, id);
	add_string(decoding, key, MAX_LABEL_KEY);
	add_text(decoding, buffer_bytes(&hex), false);
}

static void add_otel_record(struct decoding *decoding, struct bytes record)
{
	const struct record_header *header = &decoding->record->header;
	struct live_process *process = decoding->process;
	struct otel_keys *keys = &process->otel_keys;
	struct otel_thread thread;

	otel_thread_parse(&thread, record);
	if (thread.key_count > keys->names.count && header->time >= process->otel_keys_due) {
		bool is_read =
			otel_keys_read(keys, header->tid) || otel_keys_read(keys, header->pid);

		process->otel_keys_due = monotonic_now() + (is_read ? 0 : KEY_READING_INTERVAL);
	}
	/* Of a process that has names for its keys, any other number is to be ignored. */
	decoding->is_incomplete |= thread.key_count && !keys->names.count;
	add_id(decoding, "trace_id", thread.trace_id);
	add_id(decoding, "span_id", thread.span_id);
	for (size_t key = 0; key < min_u64(thread.key_count, keys->names.count); key++) {
		if (thread.values[key].data) {
			add_string(decoding, keys->names.items[key], MAX_LABEL_KEY);
			add_text(decoding, thread.values[key], false);
		}
	}
}

static void add_item(struct decoding *decoding, struct bytes *items)
{
	auto_buffer struct buffer storage = {0};
	struct label_item item = {bytes_u32(items)};

	item.form = bytes_uint(items, sizeof(item.form));
	item.is_cut = bytes_uint(items, sizeof(item.is_cut));

	struct bytes text =
		item.form == ITEM_NOT_IN_MEMORY
			? read_constant(decoding->process, bytes_u64(items), item.size, &storage)
			: bytes_slice(bytes_take(items, align_up(item.size, 8)), 0, item.size);

	if (item.form == ITEM_OTEL_RECORD && text.size)
		add_otel_record(decoding, text);
	else if (item.form == ITEM_OTEL_RECORD)
		decoding->is_incomplete = true;
	else if (text.size == item.size)
		add_text(decoding, text, item.is_cut);
	else
		add_string(decoding, UNREADABLE_LABEL, MAX_LABEL_KEY);
}

static u32 own_label(struct live_labels *labels, const char *key, const char *value)
{
	struct catalog *catalog = labels->limits.catalog;

	return catalog_add_labels(catalog,
				  &(struct label_pair){catalog_add_string(catalog, key),
						       catalog_add_string(catalog, value)},
				  1);
}

static u32 make_set(struct decoding *decoding)
{
	struct label_text texts[MAX_LABELS];
	size_t count = 0;

	for (size_t i = 0; i + 1 < decoding->texts; i += 2) {
		const u8 *data = decoding->storage.data;
		size_t start = i ? decoding->ends[i - 1] : 0, middle = decoding->ends[i];
		struct label_text label = {bytes_of(data + start, middle - start),
					   bytes_of(data + middle, decoding->ends[i + 1] - middle)};
		auto_free char *key =
			xasprintf("%.*s", (int)label.key.size, (const char *)label.key.data);

		if (*key && selection_needs_key(decoding->labels->selection, key))
			texts[count++] = label;
	}
	return label_limits_add(&decoding->labels->limits, texts, count);
}

static u32 decode(struct live_labels *labels, struct live_process *process,
		  const struct label_record *record)
{
	struct decoding decoding = {labels, process, record,
				    .is_incomplete = record->state & LABELS_UNREADABLE};

	/* BPF hears of a new program a moment late, and until then reads it as the old one. */
	if (record->as_of < process->exec_at)
		return 0;
	for (struct bytes items = bytes_of(record->data, record->used); items.size;)
		add_item(&decoding, &items);
	if (decoding.is_incomplete) {
		add_string(&decoding, MISSING_KEY, MAX_LABEL_KEY);
		add_string(&decoding, UNREADABLE_LABEL, MAX_LABEL_VALUE);
	}
	if (record->state & LABELS_LEFT_OUT && !labels->has_told_of_left_out) {
		labels->has_told_of_left_out = true;
		vec_push(&labels->limits.notes,
			 catalog_add_string(labels->limits.catalog,
					    "a thread had more labels than can be kept (16 with "
					    "profbpf.h, else 32), and some are left out"));
	}

	u32 set = make_set(&decoding);

	buffer_deinit(&decoding.storage);
	return set;
}

void live_labels_take(struct live_labels *labels, struct live_process *process,
		      struct thread_labels *known, const struct label_record *record)
{
	if (record->header.kind == RECORD_LABELS) {
		known->sampled_at = record->header.time;
		known->of_sample = decode(labels, process, record);
		return;
	}
	/* Under load most waits are never reported, and their values must not use up the limits. */
	struct sent_labels *sent =
		record->header.kind == RECORD_WAIT_LABELS ? &known->of_waits : &known->of_probes;

	sent->id = record->id;
	sent->record.size = 0;
	buffer_append(&sent->record, record, record->header.size);
}

static bool is_collecting_garbage(struct live_labels *labels, u32 stack)
{
	static const char *const workers[] = {"runtime.gcBgMarkWorker", "runtime.bgsweep",
					      "runtime.bgscavenge", "runtime.forcegchelper"};
	const struct catalog *catalog = labels->limits.catalog;
	u64 known = map_get(&labels->collector_stacks, stack);
	bool found = false;

	if (known)
		return known > 1;
	for (u32 at = stack; at && !found; at = catalog_stack(catalog, at).caller) {
		const char *name = frame_name(
			catalog, catalog_frame(catalog, catalog_stack(catalog, at).frame));

		for (size_t i = 0; i < ARRAY_SIZE(workers); i++)
			found |= starts_with(name, workers[i]);
	}
	if (!catalog_is_draft(catalog, stack))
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

static u32 labels_by_id(struct live_labels *labels, struct live_process *process,
			struct sent_labels *sent, u64 id)
{
	if (!id || id != sent->id)
		return id && id != FIRST_STACK ? own_label(labels, MISSING_KEY, LOST_LABEL) : 0;
	if (sent->record.size) {
		sent->set = decode(labels, process, (const void *)sent->record.data);
		buffer_deinit(&sent->record);
	}
	return sent->set;
}

static u32 labels_of(void *state, const struct record_header *record, u64 id, u32 stack)
{
	struct live_labels *labels = state;
	struct thread_labels *known = thread_state_of(state, record);

	if (record->kind != RECORD_WAIT && record->kind != RECORD_PROBE)
		return labels_of_sample(labels, known, (const void *)record, stack);
	return labels_by_id(labels, live_process_of(&labels->base.pipeline->tasks, record),
			    record->kind == RECORD_WAIT ? &known->of_waits : &known->of_probes, id);
}

static void take_labels(void *state, const void *record)
{
	struct live_labels *labels = state;

	live_labels_take(labels, live_process_of(&labels->base.pipeline->tasks, record),
			 thread_state_of(state, record), record);
}

static bool init(void *state)
{
	struct live_labels *labels = state;
	const struct pipeline *pipeline = labels->base.pipeline;

	*labels = (struct live_labels){labels->base, pipeline->selection, {pipeline->catalog}};
	return true;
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
	.thread_size = sizeof(struct thread_labels),
	.init = init,
	.deinit = live_labels_deinit,
	.deinit_thread = deinit_thread,
	.records = (const struct record_route[]){{RECORD_LABELS, take_labels},
						 {RECORD_WAIT_LABELS, take_labels},
						 {RECORD_PROBE_LABELS, take_labels},
						 {0}},
	.labels_of = labels_of,
	.flush = flush,
	.renew = renew,
};
