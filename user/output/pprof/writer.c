/*
 * pprof's gzipped protocol buffer. Messages that follow one another merge into one, so the profile
 * is written a few entries at a time and never stands whole in memory.
 */
#include <zlib.h>

#include "analysis/lower_bounds.h"
#include "model/tasks.h"
#include "output/format.h"
#include "output/pprof/comments.h"
#include "output/push/formats.h"
#include "pprof.pb-c.h"

#define GZIP_WINDOW (15 + 16)
#define KERNEL_START UINT64_C(0xffff800000000000)
#define CHUNK_SIZE (64 * KIB)
#define MAX_VALUES (2 + MAX_FAMILY_SIZE)

struct pprof_writer {
	const struct results *results;
	const struct catalog *catalog;
	FILE *out;
	const struct weight_type *type;
	bool omits_tasks;
	/* The values are samples and time, and then the members of a family, as far as wanted. */
	size_t time_values;
	const struct weight_family *family;
	bool has_member[MAX_FAMILY_SIZE];
	size_t value_count;
	z_stream gzip;
	struct buffer packed;
	struct interner strings;
	struct interner locations;	      /* each is a run of frames, innermost first */
	struct map mapping_ids, function_ids; /* numbered from 1 without gaps, as Parca requires */
	struct map location_of_stack;	      /* to (ID, the stack that is left) */
};

static void compress_packed(struct pprof_writer *writer, int flush)
{
	u8 chunk[CHUNK_SIZE];

	writer->gzip.next_in = writer->packed.data;
	writer->gzip.avail_in = writer->packed.size;
	do {
		writer->gzip.next_out = chunk;
		writer->gzip.avail_out = sizeof(chunk);
		deflate(&writer->gzip, flush);
		fwrite(chunk, 1, sizeof(chunk) - writer->gzip.avail_out, writer->out);
	} while (!writer->gzip.avail_out);
	writer->packed.size = 0;
}

static void emit(struct pprof_writer *writer, Pprof__Profile part)
{
	part.base = (ProtobufCMessage)PROTOBUF_C_MESSAGE_INIT(&pprof__profile__descriptor);

	u8 *room = buffer_reserve(&writer->packed, pprof__profile__get_packed_size(&part));

	writer->packed.size += pprof__profile__pack(&part, room);
	if (writer->packed.size >= CHUNK_SIZE)
		compress_packed(writer, Z_NO_FLUSH);
}

static i64 add_string(struct pprof_writer *writer, const char *text)
{
	size_t known = writer->strings.entries.count;
	ProtobufCBinaryData entry = {strlen(text), (u8 *)text};
	u32 id = interner_add(&writer->strings, text, entry.len);

	if (id == known)
		emit(writer, (Pprof__Profile){.n_string_table = 1, .string_table = &entry});
	return id;
}

static i64 add_catalog_string(struct pprof_writer *writer, u32 id)
{
	return add_string(writer, catalog_string(writer->catalog, id));
}

static u64 add_mapping(struct pprof_writer *writer, u32 module_id, bool is_kernel)
{
	const struct module *module = catalog_module(writer->catalog, module_id);
	Pprof__Mapping mapping = PPROF__MAPPING__INIT, *list = &mapping;
	u64 key = pair_key(module_id, is_kernel);

	if (!key || map_get(&writer->mapping_ids, key))
		return map_get(&writer->mapping_ids, key);
	mapping.id = writer->mapping_ids.count + 1;
	/* Addresses are the file's own, as if it were loaded at 0. */
	mapping.memory_limit = UINT64_C(1) << 47;
	/* The format has no mark for the kernel, so its mappings lie where it does. */
	if (is_kernel) {
		mapping.memory_start = mapping.file_offset = KERNEL_START;
		mapping.memory_limit = UINT64_MAX;
	}
	mapping.filename = add_catalog_string(writer, module->path ?: module->name);
	mapping.build_id = add_catalog_string(writer, module->build_id);
	/* These keep pprof from looking for the binary, which may be another one by now. */
	mapping.has_functions = mapping.has_filenames = true;
	mapping.has_line_numbers = mapping.has_inline_frames = true;
	map_put(&writer->mapping_ids, key, mapping.id);
	emit(writer, (Pprof__Profile){.n_mapping = 1, .mapping = &list});
	return mapping.id;
}

static u64 add_function(struct pprof_writer *writer, const struct frame *frame)
{
	Pprof__Function function = PPROF__FUNCTION__INIT, *list = &function;
	u64 key = pair_key(frame->name, frame->file);

	if (map_get(&writer->function_ids, key))
		return map_get(&writer->function_ids, key);
	function.id = writer->function_ids.count + 1;
	/* Without a system name, pprof leaves the name as it is and does not demangle it again. */
	function.name = add_string(writer, frame_name(writer->catalog, frame));
	function.filename = add_catalog_string(writer, frame->file);
	map_put(&writer->function_ids, key, function.id);
	emit(writer, (Pprof__Profile){.n_function = 1, .function = &list});
	return function.id;
}

static void emit_location(struct pprof_writer *writer, u64 id, const u32 *frames, size_t count)
{
	const struct frame *outermost = catalog_frame(writer->catalog, frames[count - 1]);
	auto_free Pprof__Line *lines = xcalloc(count, sizeof(*lines));
	auto_free Pprof__Line **line_list = xcalloc(count, sizeof(Pprof__Line *));
	Pprof__Location location = PPROF__LOCATION__INIT, *list = &location;

	for (size_t i = 0; i < count; i++) {
		const struct frame *frame = catalog_frame(writer->catalog, frames[i]);

		pprof__line__init(line_list[i] = &lines[i]);
		lines[i].function_id = add_function(writer, frame);
		lines[i].line = frame->line;
	}
	location.id = id;
	location.mapping_id =
		add_mapping(writer, outermost->module, outermost->flags & FRAME_KERNEL);
	location.address = outermost->address;
	location.n_line = count;
	location.line = line_list;
	emit(writer, (Pprof__Profile){.n_location = 1, .location = &list});
}

/* An inlined call may have lost the function that it was in. */
static bool is_trimmed_mark(const struct catalog *catalog, u32 stack)
{
	return !catalog_stack(catalog, stack).caller &&
	       !strcmp(frame_name(catalog, innermost_frame_of(catalog, stack)), TRIMMED_MARK);
}

/* The location of a stack's innermost frame and of those it is inlined into, which are popped. */
static u64 pop_location(struct pprof_writer *writer, u32 *stack)
{
	u64 known = map_get(&writer->location_of_stack, *stack);

	if (!known) {
		size_t count = 0, before = writer->locations.entries.count;
		u32 frames[MAX_STACK_DEPTH], rest = *stack;

		do {
			frames[count++] = catalog_stack(writer->catalog, rest).frame;
			rest = catalog_stack(writer->catalog, rest).caller;
		} while (rest && !is_trimmed_mark(writer->catalog, rest) &&
			 catalog_frame(writer->catalog, frames[count - 1])->flags & FRAME_INLINED);

		u32 id = interner_add(&writer->locations, frames, count * sizeof(u32)) + 1;

		if (id > before)
			emit_location(writer, id, frames, count);
		known = pair_key(id, rest);
		map_put(&writer->location_of_stack, *stack, known);
	}
	*stack = (u32)known;
	return known >> 32;
}

struct label_list {
	size_t count;
	Pprof__Label labels[MAX_LABELS + TASK_KEY_LIMIT], *pointers[MAX_LABELS + TASK_KEY_LIMIT];
};

static void add_label(struct label_list *list, i64 key, i64 text, i64 number)
{
	Pprof__Label *label = &list->labels[list->count];

	if (!text && !number)
		return;
	pprof__label__init(label);
	label->key = key;
	label->str = text;
	label->num = number;
	list->pointers[list->count++] = label;
}

static void list_task_labels(struct pprof_writer *writer, const struct profile_entry *entry,
			     struct label_list *list)
{
	const struct tasks *tasks = &writer->results->tasks;
	const struct task_process *process = tasks_process_of(tasks, entry->thread);

	add_label(list, add_string(writer, "pid"), 0, process->pid);
	add_label(list, add_string(writer, "tid"), 0, tasks->threads.items[entry->thread].tid);
	add_label(list, add_string(writer, "comm"), add_catalog_string(writer, process->name), 0);
	add_label(list, add_string(writer, "thread"),
		  add_catalog_string(writer, tasks->threads.items[entry->thread].name), 0);
	for (enum place_key key = 0; key < PLACE_KEY_LIMIT; key++) {
		u32 value = place_value(writer->catalog, process->place, key);

		if (value)
			add_label(list, add_string(writer, place_key_names[key]),
				  add_catalog_string(writer, value), 0);
	}
}

static void list_labels(struct pprof_writer *writer, const struct profile_entry *entry,
			struct label_list *list)
{
	size_t count;
	const struct label_pair *pairs = catalog_labels(writer->catalog, entry->labels, &count);

	list->count = 0;
	if (!writer->omits_tasks)
		list_task_labels(writer, entry, list);
	for (size_t i = 0; i < count; i++)
		add_label(list, add_catalog_string(writer, pairs[i].key),
			  add_catalog_string(writer, pairs[i].value), 0);
}

static void emit_sample(struct pprof_writer *writer, const struct profile_entry *entry,
			const u64 amounts[MAX_VALUES])
{
	i64 values[MAX_VALUES];
	Pprof__Sample sample = PPROF__SAMPLE__INIT, *list = &sample;
	u64 locations[MAX_STACK_DEPTH];
	struct label_list labels;
	u32 stack = entry->stack;

	do
		locations[sample.n_location_id++] = pop_location(writer, &stack);
	while (stack);
	list_labels(writer, entry, &labels);
	sample.location_id = locations;
	sample.n_value = writer->value_count;
	for (size_t i = 0; i < sample.n_value; i++)
		values[i] = (i64)min_u64(amounts[i], INT64_MAX);
	sample.value = values;
	sample.n_label = labels.count;
	sample.label = labels.pointers;
	emit(writer, (Pprof__Profile){.n_sample = 1, .sample = &list});
}

static void emit_family_sample(void *context, const struct profile_entry *entry, const u64 *amounts)
{
	struct pprof_writer *writer = context;
	u64 values[MAX_VALUES] = {0};

	for (size_t i = 0, at = writer->time_values; i < MAX_FAMILY_SIZE; i++)
		if (writer->has_member[i])
			values[at++] = amounts[i];
	emit_sample(writer, entry, values);
}

/* A time is joined by the first family that there is. */
static const struct weight_family *family_beside(const struct weight_type *type)
{
	for (size_t i = 0; !type->family; i++)
		type = weight_types[i];
	return type->family;
}

static Pprof__ValueType value_type(struct pprof_writer *writer, const char *type, const char *unit)
{
	Pprof__ValueType value = PPROF__VALUE_TYPE__INIT;

	value.type = add_string(writer, type);
	value.unit = add_string(writer, unit);
	return value;
}

static void emit_run(struct pprof_writer *writer)
{
	const struct run *run = &writer->results->run;
	const struct weight_family *family = writer->family;
	const char *chosen = writer->type->key;
	Pprof__ValueType values[MAX_VALUES] = {value_type(writer, "samples", "count"),
					       value_type(writer, chosen, "nanoseconds")};
	Pprof__ValueType *types[MAX_VALUES],
		period = value_type(writer, family->period_type, family->period_unit);
	size_t count = writer->time_values;

	for (size_t i = 0; i < MAX_FAMILY_SIZE; i++)
		if (writer->has_member[i])
			values[count++] = value_type(writer, family->members[i]->key,
						     pprof_unit(family->members[i]));
	for (size_t i = 0; i < count; i++)
		types[i] = &values[i];
	writer->value_count = count;

	auto_free char *losses = summarize_losses(writer->results);
	auto_free char *warning =
		xasprintf(COMMENT_OF_LOSS "%s: %s", family->caveat(writer->results), losses ?: "");
	auto_free char *status = xasprintf(COMMENT_OF_STATUS "%u", run->exit_status);
	i64 comments[3];
	Pprof__Profile profile = {.n_sample_type = count,
				  .sample_type = types,
				  .period_type = &period,
				  .comment = comments,
				  .time_nanos = (i64)run->start_time,
				  .duration_nanos = (i64)run_duration(run)};

	if (run->exit_status)
		comments[profile.n_comment++] = add_string(writer, status);
	if (losses)
		comments[profile.n_comment++] = add_string(writer, warning);
	if (writer->results->quality.has_trimmed_stacks)
		comments[profile.n_comment++] = add_string(
			writer, "Cumulative figures are too low: --max-memory left " TRIMMED_MARK
				" in place of the outer frames of rare stacks");
	if (count > writer->time_values)
		profile.default_sample_type = add_string(writer, chosen);
	if (writer->time_values) {
		profile.period_type = &values[writer->time_values - 1];
		profile.period = run->frequency_hz ? (i64)(NS_PER_SECOND / run->frequency_hz) : 0;
	}
	emit(writer, profile);
}

/* pprof takes the first mapping to be the program. */
static void add_program_mapping(struct pprof_writer *writer)
{
	for (u32 id = 1; id < writer->catalog->modules.entries.count; id++) {
		const char *name =
			catalog_string(writer->catalog, catalog_module(writer->catalog, id)->name);

		if (*name != '[' && !strstr(name, ".so")) {
			add_mapping(writer, id, false);
			return;
		}
	}
}

static void begin(struct pprof_writer *writer)
{
	if (deflateInit2(&writer->gzip, Z_DEFAULT_COMPRESSION, Z_DEFLATED, GZIP_WINDOW, 8,
			 Z_DEFAULT_STRATEGY) != Z_OK)
		must_exist(NULL);
	add_string(writer, "");
	emit_run(writer);
}

/* Returns the size before compression. */
static size_t finish(struct pprof_writer *writer)
{
	compress_packed(writer, Z_FINISH);

	size_t size = writer->gzip.total_in;

	deflateEnd(&writer->gzip);
	buffer_deinit(&writer->packed);
	interner_deinit(&writer->strings);
	interner_deinit(&writer->locations);
	map_deinit(&writer->mapping_ids);
	map_deinit(&writer->function_ids);
	map_deinit(&writer->location_of_stack);
	return size;
}

static void write_pprof(const struct export_request *request)
{
	const struct results *results = request->results;
	const struct weight_type *type = results_weight(results);
	struct pprof_writer writer = {results, &results->catalog, request->file->stream, type,
				      .family = family_beside(type)};

	if (type->is_time)
		writer.time_values = profile_has_times(&results->samples) ? 2 : 1;
	/* A time that the user has asked for stands alone. */
	for (size_t i = 0; writer.family->members[i] && !(results->type && type->is_time); i++)
		writer.has_member[i] = !writer.family->members[i]->missing(results);
	begin(&writer);
	add_program_mapping(&writer);
	if (type->is_time)
		vec_for_each(entry, &results_profile(results)->entries)
			emit_sample(&writer, entry,
				    (u64[MAX_VALUES]){entry->weight.count, entry->weight.amount});
	if (writer.value_count > writer.time_values)
		writer.family->visit_entries(results, emit_family_sample, &writer);
	finish(&writer);
}

size_t write_pushed_pprof(FILE *out, const struct results *results,
			  const struct pushed_sample *samples, size_t count)
{
	const struct weight_type *type = weight_types[samples->type];
	struct pprof_writer writer = {results, &results->catalog, out, type, .omits_tasks = true};

	writer.family = family_beside(type);
	writer.time_values = type->is_time ? 2 : 0;
	for (size_t i = 0; writer.family->members[i]; i++) {
		const struct weight_type *member = writer.family->members[i];

		writer.has_member[i] =
			member == type || (member->counts_of == type && !member->missing(results));
	}
	begin(&writer);
	for (const struct pushed_sample *sample = samples; sample < samples + count; sample++) {
		struct weight weight = sample->weight;

		emit_sample(&writer, &(struct profile_entry){0, sample->labels, sample->stack},
			    (u64[MAX_VALUES]){writer.value_count > 1 ? weight.count : weight.amount,
					      weight.amount});
	}
	return finish(&writer);
}

const struct output_format pprof_format = {"pprof", {".pb.gz", ".pprof"}, .write = write_pprof};
