/* A request of OTLP's profiles signal. Its profile refers to the tables of a dictionary. */
#include <zlib.h>

#include "model/language.h"
#include "output/push/formats.h"
#include "output/push/messages.h"

#define GZIP_WINDOW (15 + 16)

/* Each table is its packed entries, interned; so equal ones are one, and the first is the zero. */
enum dictionary_table {
	MAPPINGS,
	LOCATIONS,
	FUNCTIONS,
	LINKS,
	STRINGS,
	ATTRIBUTES,
	STACKS,
	TABLE_COUNT
};

struct otlp_writer {
	const struct results *results;
	const struct catalog *catalog;
	struct interner tables[TABLE_COUNT];
	struct buffer entry;
};

static i32 add_entry(struct otlp_writer *writer, enum dictionary_table table,
		     const ProtobufCMessage *message)
{
	repack(&writer->entry, message);
	return (i32)interner_add(&writer->tables[table], writer->entry.data, writer->entry.size);
}

static i32 add_string(struct otlp_writer *writer, const char *text)
{
	return (i32)interner_add(&writer->tables[STRINGS], text, strlen(text));
}

static i32 add_catalog_string(struct otlp_writer *writer, u32 string)
{
	return add_string(writer, catalog_string(writer->catalog, string));
}

static i32 add_attribute(struct otlp_writer *writer, const char *key, const char *text)
{
	auto_buffer struct buffer value = {0};

	pack(&value, MESSAGE(AnyValue, any_value, .text = (char *)text));
	return add_entry(writer, ATTRIBUTES,
			 MESSAGE(Attribute, attribute, .key = add_string(writer, key),
				 .value = as_field(&value)));
}

static i32 add_mapping(struct otlp_writer *writer, u32 id)
{
	const struct module *module = catalog_module(writer->catalog, id);
	const char *build_id = catalog_string(writer->catalog, module->build_id);
	i32 attribute =
		*build_id ? add_attribute(writer, "process.executable.build_id.gnu", build_id) : 0;

	/* Addresses are the file's own, as if it were loaded at 0. */
	return add_entry(
		writer, MAPPINGS,
		MESSAGE(Mapping, mapping, .memory_limit = id ? UINT64_MAX : 0,
			.filename = add_catalog_string(writer, module->path ?: module->name),
			.n_attributes = !!attribute, .attributes = &attribute));
}

/* The location of a stack's innermost frame and of those it is inlined into, which are popped. */
static i32 pop_location(struct otlp_writer *writer, u32 *stack)
{
	auto_buffer struct buffer location = {0}, line = {0};
	const struct frame *frame;

	do {
		frame = innermost_frame_of(writer->catalog, *stack);
		*stack = catalog_stack(writer->catalog, *stack).caller;

		i32 function = add_entry(
			writer, FUNCTIONS,
			MESSAGE(Function, function,
				.name = add_string(writer, frame_name(writer->catalog, frame)),
				.filename = add_catalog_string(writer, frame->file)));

		repack(&line, MESSAGE(Line, line, .function = function, .line = frame->line));
		pack(&location, MESSAGE(Location, location, ONE(lines, &line)));
	} while (*stack && frame->flags & FRAME_INLINED);

	const struct language_facts *language = frame_language(frame);
	i32 kind = add_attribute(writer, "profile.frame.type",
				 frame->flags & FRAME_KERNEL ? "kernel"
				 : language		     ? language->otlp_frame_type
							     : "native");

	pack(&location, MESSAGE(Location, location, .mapping = add_mapping(writer, frame->module),
				.address = frame->address, .n_attributes = 1, .attributes = &kind));
	return (i32)interner_add(&writer->tables[LOCATIONS], location.data, location.size);
}

static void add_sample(struct otlp_writer *writer, struct buffer *profile,
		       const struct pushed_sample *sample)
{
	auto_buffer struct buffer packed = {0};
	i32 locations[MAX_STACK_DEPTH], attributes[MAX_LABELS];
	i64 value = (i64)min_u64(sample->weight.amount, INT64_MAX);
	size_t depth = 0, count;
	const struct label_pair *pairs = catalog_labels(writer->catalog, sample->labels, &count);
	u32 rest = sample->stack;

	do
		locations[depth++] = pop_location(writer, &rest);
	while (rest);
	for (size_t i = 0; i < count; i++)
		attributes[i] = add_attribute(writer, catalog_string(writer->catalog, pairs[i].key),
					      catalog_string(writer->catalog, pairs[i].value));

	i32 stack = add_entry(writer, STACKS,
			      MESSAGE(Stack, stack, .n_locations = depth, .locations = locations));

	pack(&packed, MESSAGE(Sample, sample, .stack = stack, .n_attributes = count,
			      .attributes = attributes, .n_values = 1, .values = &value));
	pack(profile, MESSAGE(Profile, profile, ONE(samples, &packed)));
}

static void pack_value_type(struct otlp_writer *writer, struct buffer *out, const char *type,
			    const char *unit)
{
	pack(out, MESSAGE(ValueType, value_type, .type = add_string(writer, type),
			  .unit = add_string(writer, unit)));
}

static void pack_profile(struct otlp_writer *writer, struct buffer *profile,
			 const struct pushed_sample *samples, size_t count)
{
	const struct run *run = &writer->results->run;
	const struct weight_type *type = weight_types[samples->type];
	auto_buffer struct buffer kind = {0}, period_kind = {0};
	/* Pyroscope names a profile by its period's type, but only if there is a period. */
	u64 period = weighs_samples(type) && run->frequency_hz ? NS_PER_SECOND / run->frequency_hz
							       : !!type->family;

	pack_value_type(writer, &kind, type->key, pprof_unit(type));
	if (type->family)
		pack_value_type(writer, &period_kind, type->family->period_type,
				type->family->period_unit);
	pack(profile, MESSAGE(Profile, profile, .sample_type = as_field(&kind),
			      .time = run->start_time, .duration = run_duration(run),
			      .period_type = as_field(period_kind.size ? &period_kind : &kind),
			      .period = (i64)period));
	for (const struct pushed_sample *sample = samples; sample < samples + count; sample++)
		add_sample(writer, profile, sample);
}

static void pack_resource(const struct otlp_writer *writer, struct buffer *resource,
			  struct origin origin)
{
	const struct {
		char *key;
		u32 string;
	} attributes[] = {{"service.name", origin.service},
			  {"host.name", writer->results->run.host},
			  {"container.name", origin.container},
			  {"k8s.pod.name", origin.pod},
			  {"k8s.namespace.name", origin.namespace}};
	auto_buffer struct buffer value = {0}, pair = {0};

	for (size_t i = 0; i < ARRAY_SIZE(attributes); i++) {
		if (!attributes[i].string)
			continue;
		repack(&value, MESSAGE(AnyValue, any_value,
				       .text = (char *)catalog_string(writer->catalog,
								      attributes[i].string)));
		repack(&pair, MESSAGE(KeyValue, key_value, .key = attributes[i].key,
				      .value = as_field(&value)));
		pack(resource, MESSAGE(Resource, resource, ONE(attributes, &pair)));
	}
}

static void add_profile(struct otlp_writer *writer, struct buffer *request,
			const struct pushed_sample *samples, size_t count)
{
	auto_buffer struct buffer profile = {0}, scope = {0}, scoped = {0}, resource = {0},
				  whole = {0};

	pack_profile(writer, &profile, samples, count);
	pack(&scope, MESSAGE(Scope, scope, .name = "profbpf", .version = PROFBPF_VERSION));
	pack(&scoped, MESSAGE(ScopeProfiles, scope_profiles, .scope = as_field(&scope),
			      .profile = as_field(&profile)));
	pack_resource(writer, &resource, samples->origin);
	pack(&whole, MESSAGE(ResourceProfiles, resource_profiles, .resource = as_field(&resource),
			     .scope_profiles = as_field(&scoped)));
	pack(request, MESSAGE(OtlpRequest, otlp_request, ONE(resource_profiles, &whole)));
}

static void add_dictionary(struct otlp_writer *writer, struct buffer *request)
{
	const u8 counted_bytes = 2; /* the wire type; a table's field is its number + 1 */
	auto_buffer struct buffer dictionary = {0};

	for (enum dictionary_table table = 0; table < TABLE_COUNT; table++) {
		vec_for_each(entry, &writer->tables[table].entries) {
			buffer_varint(&dictionary, (table + 1) << 3 | counted_bytes);
			buffer_counted(&dictionary, entry->data, entry->size);
		}
		interner_deinit(&writer->tables[table]);
	}
	pack(request, MESSAGE(OtlpRequest, otlp_request, .dictionary = as_field(&dictionary)));
}

static void append_gzipped(struct buffer *out, const struct buffer *plain)
{
	z_stream gzip = {.next_in = plain->data, .avail_in = plain->size};

	if (deflateInit2(&gzip, Z_DEFAULT_COMPRESSION, Z_DEFLATED, GZIP_WINDOW, 8,
			 Z_DEFAULT_STRATEGY) != Z_OK)
		must_exist(NULL);
	gzip.avail_out = deflateBound(&gzip, plain->size);
	gzip.next_out = buffer_reserve(out, gzip.avail_out);
	deflate(&gzip, Z_FINISH);
	out->size += gzip.total_out;
	deflateEnd(&gzip);
}

size_t encode_for_otlp(struct buffer *out, const struct results *results,
		       const struct pushed_sample *samples, size_t count)
{
	struct otlp_writer writer = {results, &results->catalog};
	auto_buffer struct buffer request = {0};

	for (enum dictionary_table table = 0; table < TABLE_COUNT; table++)
		interner_add(&writer.tables[table], "", 0);
	add_profile(&writer, &request, samples, count);
	add_dictionary(&writer, &request);
	buffer_deinit(&writer.entry);
	append_gzipped(out, &request);
	return request.size;
}

u64 read_otlp_reply(struct bytes reply, struct buffer *message)
{
	Push__OtlpResponse *response = push__otlp_response__unpack(NULL, reply.size, reply.data);
	const Push__PartialSuccess *partial = response ? response->partial_success : NULL;
	u64 rejected = partial && partial->rejected_profiles > 0 ? partial->rejected_profiles : 0;

	if (partial)
		buffer_append(message, partial->error_message.data, partial->error_message.len);
	push__otlp_response__free_unpacked(response, NULL);
	return rejected;
}
