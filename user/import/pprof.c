/*
 * Reads pprof's protocol buffer, whose fields pprof.proto lists. It walks the bytes itself, as
 * protobuf-c would first build the whole profile, at fifty times its size if the file is hostile.
 */
#include "base/text.h"
#include "base/units.h"
#include "import/import.h"
#include "output/pprof/comments.h"
#include "recording/layout.h"

#define MAX_PROFILE_SIZE (256 * MIB) /* unpacked */
#define MAX_ENTRIES (8 * MIB)	     /* of each kind: samples, locations, lines, strings... */
#define MAX_SAMPLE_TYPES 64
#define SCALARS 15 /* the fields of a message that are kept */
#define TOO_DEEP "a stack has more than 8,192 frames"
#define GARBLED "it is cut short or garbled"

enum wire_type { WIRE_VARINT = 0, WIRE_64_BIT = 1, WIRE_BYTES = 2, WIRE_32_BIT = 5 };

enum {
	PROFILE_SAMPLE_TYPE = 1,
	PROFILE_SAMPLE = 2,
	PROFILE_MAPPING = 3,
	PROFILE_LOCATION = 4,
	PROFILE_FUNCTION = 5,
	PROFILE_STRING = 6,
	PROFILE_TIME = 9,
	PROFILE_DURATION = 10,
	PROFILE_PERIOD_TYPE = 11,
	PROFILE_PERIOD = 12,
	PROFILE_COMMENT = 13,
};
enum { VALUE_TYPE = 1, VALUE_UNIT = 2 };
enum { SAMPLE_LOCATION = 1, SAMPLE_VALUE = 2, SAMPLE_LABEL = 3 };
enum { LABEL_KEY = 1, LABEL_TEXT = 2, LABEL_NUMBER = 3 };
enum { ENTRY_ID = 1 };
enum { MAPPING_START = 2, MAPPING_OFFSET = 4, MAPPING_FILE = 5, MAPPING_BUILD_ID = 6 };
enum { LOCATION_MAPPING = 2, LOCATION_ADDRESS = 3, LOCATION_LINE = 4 };
enum { LINE_FUNCTION = 1, LINE_NUMBER = 2 };
enum { FUNCTION_NAME = 2, FUNCTION_SYSTEM_NAME = 3, FUNCTION_FILE = 4 };

struct field {
	u64 number;
	enum wire_type type;
	u64 value;
	struct bytes data; /* of a varint too, so that one reads like a packed list of one */
};

struct scalars {
	u64 of[SCALARS]; /* by field number; 0 if absent */
};

struct mapping {
	u64 start, offset;
	u32 module;
};

struct location {
	u32 first_frame, depth; /* of its frames, innermost first */
};

struct pprof_reader {
	struct import *import;
	struct catalog *catalog;
	struct bytes profile;
	const char *fault; /* the first */
	VEC(u32) strings;
	VEC(struct mapping) mappings;
	VEC(struct frame) functions;
	VEC(struct location) locations;
	VEC(u32) frames;
	struct map mapping_ids, function_ids, location_ids; /* each to the index + 1 */
	struct map callee_stacks;			    /* by (caller, location) */

	size_t type_count;
	struct buffer type_names;
	int count_column, time_column; /* -1 if there is none */
	u64 time_unit_ns, period_ns;
	struct event process, thread; /* the last that were named */
};

static bool next_field(struct bytes *in, struct field *field)
{
	if (!in->size)
		return false;

	u64 tag = bytes_varint(in);

	*field = (struct field){.number = tag >> 3, .type = tag & 7, .data = *in};
	if (field->type == WIRE_VARINT) {
		field->value = bytes_varint(in);
		field->data.size -= in->size;
	} else if (field->type == WIRE_BYTES) {
		field->data = bytes_counted(in);
	} else if (field->type == WIRE_64_BIT || field->type == WIRE_32_BIT) {
		field->data = bytes_take(in, field->type == WIRE_64_BIT ? 8 : 4);
	} else {
		bytes_fail(in);
	}
	if (!field->number)
		bytes_fail(in);
	return !in->failed;
}

bool looks_like_pprof(struct bytes start)
{
	struct field field;
	size_t count = 0;

	for (; count < 3 && next_field(&start, &field); count++) {
		bool is_message =
			field.number <= PROFILE_STRING || field.number == PROFILE_PERIOD_TYPE;

		if (field.number > SCALARS ||
		    (field.number != PROFILE_COMMENT &&
		     field.type != (is_message ? WIRE_BYTES : WIRE_VARINT)))
			return false;
	}
	return count;
}

static void fail_if(struct pprof_reader *reader, bool is_wrong, const char *fault)
{
	if (is_wrong && !reader->fault)
		reader->fault = fault;
}

static struct scalars read_scalars(struct pprof_reader *reader, struct bytes message)
{
	struct scalars scalars = {0};

	for (struct field field; next_field(&message, &field);)
		if (field.number < SCALARS)
			scalars.of[field.number] = field.value;
	fail_if(reader, message.failed, GARBLED);
	return scalars;
}

static void for_each_field(struct pprof_reader *reader, u64 number,
			   void (*read)(struct pprof_reader *reader, struct bytes data))
{
	struct bytes in = reader->profile;
	size_t count = 0;

	for (struct field field;
	     !reader->fault && !catalog_is_full(reader->catalog) && next_field(&in, &field);) {
		if (field.number != number)
			continue;
		fail_if(reader, ++count > MAX_ENTRIES || reader->frames.count > MAX_ENTRIES,
			"a table has more than 8,388,608 entries");
		read(reader, field.data);
	}
}

static u32 string_at(struct pprof_reader *reader, u64 index)
{
	fail_if(reader, index >= reader->strings.count, "it refers to a string that it lacks");
	return index < reader->strings.count ? reader->strings.items[index] : 0;
}

static const char *text_at(struct pprof_reader *reader, u64 index)
{
	return catalog_string(reader->catalog, string_at(reader, index));
}

static void read_string(struct pprof_reader *reader, struct bytes text)
{
	vec_push(&reader->strings,
		 catalog_add_text(reader->catalog, (const char *)text.data, text.size));
}

/* The nanoseconds in the unit of a value type that is CPU time; else 0. */
static u64 cpu_time_unit(struct pprof_reader *reader, const struct scalars *value_type)
{
	static const struct {
		const char *name, *symbol;
		u64 ns;
	} units[] = {{"nanosecond", "ns", 1},
		     {"microsecond", "us", 1000},
		     {"millisecond", "ms", NS_PER_MS},
		     {"second", "s", NS_PER_SECOND}};
	const char *type = text_at(reader, value_type->of[VALUE_TYPE]);
	const char *unit = text_at(reader, value_type->of[VALUE_UNIT]);

	if (!strcasestr(type, "cpu") && !starts_with(type, "task-clock"))
		return 0;
	for (size_t i = 0; i < ARRAY_SIZE(units) && !strcasestr(type, "off"); i++)
		if (starts_with(unit, units[i].name) || !strcmp(unit, units[i].symbol))
			return units[i].ns;
	return 0;
}

static void read_sample_type(struct pprof_reader *reader, struct bytes message)
{
	struct scalars type = read_scalars(reader, message);
	const char *name = text_at(reader, type.of[VALUE_TYPE]);
	int column = (int)reader->type_count++;

	fail_if(reader, column >= MAX_SAMPLE_TYPES, "it has more than 64 sample types");
	buffer_text(&reader->type_names, column ? ", " : "");
	buffer_text(&reader->type_names, name);
	if (reader->time_column < 0 && cpu_time_unit(reader, &type)) {
		reader->time_column = column;
		reader->time_unit_ns = cpu_time_unit(reader, &type);
	} else if (reader->count_column < 0 &&
		   (!strcmp(name, "samples") || !strcmp(name, "sample") ||
		    ends_with(name, "_sample"))) {
		reader->count_column = column;
	}
}

static u64 multiply(struct pprof_reader *reader, u64 a, u64 b)
{
	u64 product;

	fail_if(reader, __builtin_mul_overflow(a, b, &product), "a time is too large to be true");
	return product;
}

static void read_period_type(struct pprof_reader *reader, struct bytes message)
{
	struct scalars type = read_scalars(reader, message);

	reader->period_ns = cpu_time_unit(reader, &type); /* until the period is known */
}

/* The lost events that our own comment reports. Truncated stacks do not change the total. */
static u64 count_lost(const char *comment)
{
	const char *words = strstr(comment, " events lost") ?: strstr(comment, " event lost");
	u64 count = 0;

	if (!words)
		return strstr(comment, "damaged") || strstr(comment, "cut short");
	for (u64 unit = 1; *--words != ' '; unit *= *words == ',' ? 1 : 10)
		count += *words == ',' ? 0 : unit * (*words - '0');
	return count;
}

static void read_comment(struct pprof_reader *reader, u32 text)
{
	const char *comment = catalog_string(reader->catalog, text);
	u64 number, lost = starts_with(comment, COMMENT_OF_LOSS) ? count_lost(comment) : 0;

	if (starts_with(comment, COMMENT_OF_STATUS) &&
	    parse_number(comment + strlen(COMMENT_OF_STATUS), 1, UINT8_MAX, &number)) {
		vec_push(&reader->import->events,
			 {.kind = EVENT_EXIT, .flags = EXIT_OF_COMMAND, .value = number});
		return;
	}
	vec_push(&reader->import->events, {.kind = EVENT_NOTE, .text = text});
	if (lost)
		vec_push(&reader->import->events,
			 {.kind = EVENT_LOSS, .flags = LOSS_BEFORE_EXPORT, .value = lost});
}

static void read_comments(struct pprof_reader *reader, struct bytes list)
{
	while (list.size && reader->import->events.count < MAX_NOTES / 2)
		read_comment(reader, string_at(reader, bytes_varint(&list)));
}

static void read_mapping(struct pprof_reader *reader, struct bytes message)
{
	struct scalars mapping = read_scalars(reader, message);
	u32 path = string_at(reader, mapping.of[MAPPING_FILE]);
	u32 name = catalog_add_string(reader->catalog,
				      path_basename(catalog_string(reader->catalog, path)));
	struct module module = {name, path, string_at(reader, mapping.of[MAPPING_BUILD_ID])};

	vec_push(&reader->mappings, {mapping.of[MAPPING_START], mapping.of[MAPPING_OFFSET],
				     catalog_add_module(reader->catalog, module)});
	map_put(&reader->mapping_ids, mapping.of[ENTRY_ID], reader->mappings.count);
}

static void read_function(struct pprof_reader *reader, struct bytes message)
{
	struct scalars function = read_scalars(reader, message);
	u64 name = function.of[FUNCTION_NAME] ?: function.of[FUNCTION_SYSTEM_NAME];
	bool is_known = strcmp(text_at(reader, name), "[unknown]") != 0;

	vec_push(&reader->functions, {.name = is_known ? string_at(reader, name) : 0,
				      .file = string_at(reader, function.of[FUNCTION_FILE])});
	map_put(&reader->function_ids, function.of[ENTRY_ID], reader->functions.count);
}

static bool is_kernel_address(u64 address)
{
	return address >> 47 == UINT64_MAX >> 47;
}

/* All of a location's frame but its function. */
static struct frame locate(struct pprof_reader *reader, const struct scalars *location)
{
	u64 found = map_get(&reader->mapping_ids, location->of[LOCATION_MAPPING]);
	struct frame frame = {.address = location->of[LOCATION_ADDRESS]};
	bool is_kernel = is_kernel_address(frame.address);

	if (found) {
		const struct mapping *mapping = &reader->mappings.items[found - 1];

		frame.module = mapping->module;
		is_kernel |= is_kernel_address(mapping->start);
		if (frame.address >= mapping->start)
			frame.address += mapping->offset - mapping->start;
	}

	u32 module = catalog_module(reader->catalog, frame.module)->name;

	if (starts_with(catalog_string(reader->catalog, module), "[kernel") || is_kernel)
		frame.flags = FRAME_KERNEL;
	return frame;
}

static void name_frame(struct pprof_reader *reader, struct bytes message, struct frame *frame)
{
	struct scalars line = read_scalars(reader, message);
	u64 found = map_get(&reader->function_ids, line.of[LINE_FUNCTION]);

	fail_if(reader, !found && line.of[LINE_FUNCTION], "it refers to a function that it lacks");
	frame->name = found ? reader->functions.items[found - 1].name : 0;
	frame->file = found ? reader->functions.items[found - 1].file : 0;
	frame->line = line.of[LINE_NUMBER] <= UINT32_MAX ? line.of[LINE_NUMBER] : 0;
}

static void read_location(struct pprof_reader *reader, struct bytes message)
{
	struct scalars location = read_scalars(reader, message);
	struct frame frame = locate(reader, &location);
	size_t first = reader->frames.count, lines = 0;

	for (struct field field; !reader->fault && next_field(&message, &field);) {
		if (field.number != LOCATION_LINE)
			continue;
		if (lines++) { /* so the one before was inlined into this one */
			struct frame inlined = frame;

			inlined.flags |= FRAME_INLINED;
			vec_push(&reader->frames, catalog_add_frame(reader->catalog, inlined));
		}
		fail_if(reader, lines > MAX_STACK_DEPTH, TOO_DEEP);
		name_frame(reader, field.data, &frame);
	}
	if (!lines && frame.address)
		frame.name = catalog_add_string(reader->catalog,
						format_caption("0x%" PRIx64, frame.address).text);
	vec_push(&reader->frames, catalog_add_frame(reader->catalog, frame));
	vec_push(&reader->locations, {first, reader->frames.count - first});
	map_put(&reader->location_ids, location.of[ENTRY_ID], reader->locations.count);
}

/* Remembered, or a few bytes of a sample could cost thousands of inlined frames each time. */
static u32 call_location(struct pprof_reader *reader, u32 caller, u32 index)
{
	struct location location = reader->locations.items[index];
	u32 stack = map_get(&reader->callee_stacks, pair_key(caller, index));

	if (stack)
		return stack;
	fail_if(reader,
		catalog_stack(reader->catalog, caller).depth + location.depth > MAX_STACK_DEPTH,
		TOO_DEEP);
	stack = caller;
	for (u32 i = location.depth; i-- && !reader->fault;)
		stack = catalog_add_stack(reader->catalog, stack,
					  reader->frames.items[location.first_frame + i]);
	if (stack && location.depth > 1)
		map_put(&reader->callee_stacks, pair_key(caller, index), stack);
	return stack;
}

struct sample {
	size_t depth, value_count, label_count;
	u32 locations[MAX_STACK_DEPTH];
	u64 values[MAX_SAMPLE_TYPES];
	struct scalars labels[MAX_LABELS];
};

static void read_sample_field(struct pprof_reader *reader, struct field field,
			      struct sample *sample)
{
	if (field.number == SAMPLE_LABEL) {
		fail_if(reader, sample->label_count == MAX_LABELS, "a sample has over 256 labels");
		if (!reader->fault)
			sample->labels[sample->label_count++] = read_scalars(reader, field.data);
	}
	while (field.number == SAMPLE_LOCATION && field.data.size && !reader->fault) {
		u64 found = map_get(&reader->location_ids, bytes_varint(&field.data));

		fail_if(reader, !found, "it refers to a location that it lacks");
		fail_if(reader, sample->depth == MAX_STACK_DEPTH, TOO_DEEP);
		if (!reader->fault)
			sample->locations[sample->depth++] = found - 1;
	}
	for (; field.number == SAMPLE_VALUE && field.data.size; sample->value_count++)
		sample->values[sample->value_count % MAX_SAMPLE_TYPES] = bytes_varint(&field.data);
	fail_if(reader, field.data.failed, GARBLED);
}

static bool is_id(struct pprof_reader *reader, const struct scalars *label, const char *key)
{
	return !label->of[LABEL_TEXT] && label->of[LABEL_NUMBER] <= UINT32_MAX &&
	       !strcmp(text_at(reader, label->of[LABEL_KEY]), key);
}

static void name_task(struct pprof_reader *reader, struct event *last, struct event naming)
{
	if (last->pid != naming.pid || last->tid != naming.tid || last->text != naming.text)
		vec_push(&reader->import->events, naming);
	*last = naming;
}

/* Beside a numeric "pid", the labels "tid", "comm" and "thread" name tasks, as we write them. */
static void take_labels(struct pprof_reader *reader, const struct sample *sample,
			struct event *event)
{
	struct label_pair pairs[MAX_LABELS];
	struct event process = {.kind = EVENT_PROCESS}, thread = {.kind = EVENT_THREAD};
	size_t count = 0;

	for (size_t i = 0; i < sample->label_count; i++)
		if (is_id(reader, &sample->labels[i], "pid"))
			event->pid = sample->labels[i].of[LABEL_NUMBER];
	for (const struct scalars *label = sample->labels;
	     label < sample->labels + sample->label_count; label++) {
		const char *key = text_at(reader, label->of[LABEL_KEY]);
		u32 value = string_at(reader, label->of[LABEL_TEXT]);

		if (event->pid && is_id(reader, label, "pid"))
			continue;
		if (event->pid && is_id(reader, label, "tid")) {
			event->tid = label->of[LABEL_NUMBER];
		} else if (event->pid && value && !process.text && !strcmp(key, "comm")) {
			process.text = value;
		} else if (event->pid && value && !thread.text && !strcmp(key, "thread")) {
			thread.text = value;
		} else if (value || label->of[LABEL_NUMBER]) {
			struct caption digits =
				format_caption("%" PRId64, (i64)label->of[LABEL_NUMBER]);

			pairs[count++] = (struct label_pair){
				string_at(reader, label->of[LABEL_KEY]),
				value ?: catalog_add_string(reader->catalog, digits.text)};
		}
	}
	event->labels = catalog_add_labels(reader->catalog, pairs, count);
	process.pid = thread.pid = event->pid;
	thread.tid = event->tid;
	name_task(reader, &reader->process, process);
	name_task(reader, &reader->thread, thread);
}

static void read_sample(struct pprof_reader *reader, struct bytes message)
{
	struct event event = {.kind = sample_kind()};
	struct sample sample;

	sample.depth = sample.value_count = sample.label_count = 0;
	for (struct field field; !reader->fault && next_field(&message, &field);)
		read_sample_field(reader, field, &sample);
	fail_if(reader, message.failed, GARBLED);
	fail_if(reader, sample.value_count != reader->type_count,
		"a sample's values do not match the sample types");
	if (reader->fault)
		return;

	u64 count = reader->count_column < 0 ? 0 : sample.values[reader->count_column];
	u64 time = reader->time_column < 0 ? 0 : sample.values[reader->time_column];

	fail_if(reader, (i64)(count | time) < 0,
		"it has negative values, as a difference of two profiles does");
	event.value = reader->time_column < 0 ? multiply(reader, count, reader->period_ns)
					      : multiply(reader, time, reader->time_unit_ns);
	if (!count && !event.value)
		return;
	if (!count && reader->period_ns)
		count = add_saturating(event.value, reader->period_ns / 2) / reader->period_ns;
	event.count = count ?: 1;
	if (reader->time_column >= 0 && !event.value)
		event.value = 1; /* 0 would say that the file has no times */
	while (sample.depth)
		event.stack = call_location(reader, event.stack, sample.locations[--sample.depth]);
	take_labels(reader, &sample, &event);
	vec_push(&reader->import->events, event);
}

static void read_run(struct pprof_reader *reader, const struct scalars *profile)
{
	struct run *run = &reader->import->run;
	u64 start = profile->of[PROFILE_TIME], duration = profile->of[PROFILE_DURATION];

	run->start_time = start < MAX_EVENT_TIME ? start : 0;
	run->lacks_duration = !duration || duration >= MAX_EVENT_TIME;
	run->end_time = run->start_time + (run->lacks_duration ? 0 : duration);
	for_each_field(reader, PROFILE_PERIOD_TYPE, read_period_type);
	reader->period_ns = multiply(reader, reader->period_ns, profile->of[PROFILE_PERIOD]);
	if (!reader->period_ns && reader->time_column < 0 && reader->import->frequency_hz)
		reader->period_ns = NS_PER_SECOND / reader->import->frequency_hz;
	/* Some tools give a period of 1 ns to say that they have none. */
	if (reader->period_ns >= 1000)
		run->frequency_hz = (NS_PER_SECOND + reader->period_ns / 2) / reader->period_ns;
	else
		reader->period_ns = 0;
	if (reader->count_column < 0)
		import_note(reader->import,
			    "the profile does not count its samples, so each %s is one",
			    reader->period_ns ? "period" : "entry");
	for_each_field(reader, PROFILE_COMMENT, read_comments);
}

static bool read_profile(struct pprof_reader *reader, struct error *error)
{
	struct scalars profile = read_scalars(reader, reader->profile);

	for_each_field(reader, PROFILE_STRING, read_string);
	for_each_field(reader, PROFILE_SAMPLE_TYPE, read_sample_type);
	fail_if(reader, !reader->type_count, "it has no sample types");
	/* Samples beside something else, such as wall time, are not samples of the CPU. */
	if (!reader->fault && reader->time_column < 0 &&
	    (reader->count_column < 0 || reader->type_count > 1))
		return error_set(error,
				 "this pprof profile measures %.200s, and profbpf reads only CPU "
				 "profiles; open it with 'go tool pprof'",
				 buffer_string(&reader->type_names));
	read_run(reader, &profile);
	for_each_field(reader, PROFILE_MAPPING, read_mapping);
	for_each_field(reader, PROFILE_FUNCTION, read_function);
	for_each_field(reader, PROFILE_LOCATION, read_location);
	for_each_field(reader, PROFILE_SAMPLE, read_sample);
	if (reader->fault)
		return error_set(error, "cannot read it as a pprof profile: %s; save it again",
				 reader->fault);
	return import_has_room(reader->catalog, error);
}

bool read_pprof(struct import *import, struct import_source *source, struct error *error)
{
	auto_buffer struct buffer whole = {0};
	struct bytes chunk;

	do {
		if (!import_source_next(source, &chunk, error))
			return false;
		if (whole.size + chunk.size > MAX_PROFILE_SIZE)
			return error_set(error,
					 "the pprof profile takes more than %zu MiB unpacked; "
					 "trim it with 'go tool pprof -proto'",
					 MAX_PROFILE_SIZE / MIB);
		buffer_append(&whole, chunk.data, chunk.size);
	} while (chunk.size);

	struct pprof_reader reader = {import, import->catalog, buffer_bytes(&whole),
				      .count_column = -1, .time_column = -1};
	bool succeeded = read_profile(&reader, error);

	vec_deinit(&reader.strings);
	vec_deinit(&reader.mappings);
	vec_deinit(&reader.functions);
	vec_deinit(&reader.locations);
	vec_deinit(&reader.frames);
	map_deinit(&reader.mapping_ids);
	map_deinit(&reader.function_ids);
	map_deinit(&reader.location_ids);
	map_deinit(&reader.callee_stacks);
	buffer_deinit(&reader.type_names);
	return succeeded;
}
