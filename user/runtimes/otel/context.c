#include "runtimes/otel/context.h"

#include "os/procfs.h"
#include "os/target_memory.h"

#define SIGNATURE "OTEL_CTX"
#define VERSION 2
#define MAX_PAYLOAD_SIZE MIB
#define MAX_NAME_SIZE 1024

/* The numbers of the fields that we need, in ProcessContext, KeyValue, AnyValue and ArrayValue. */
enum { ATTRIBUTES = 2, KEY = 1, VALUE = 2, STRING = 1, ARRAY = 5, ELEMENTS = 1 };
enum { WIRE_VARINT, WIRE_64_BITS, WIRE_COUNTED, WIRE_32_BITS = 5 };

struct process_header {
	char signature[8];
	u32 version, payload_size;
	u64 published_at; /* 0 while it is being changed */
	u64 payload;
};

/* Takes the message up to its next counted field with that number. */
static bool next_field(struct bytes *message, u64 number, struct bytes *field)
{
	while (message->size) {
		u64 tag = bytes_varint(message);

		switch (tag & 7) {
		case WIRE_VARINT:
			bytes_varint(message);
			break;
		case WIRE_64_BITS:
		case WIRE_32_BITS:
			bytes_take(message, (tag & 7) == WIRE_64_BITS ? 8 : 4);
			break;
		case WIRE_COUNTED:
			*field = bytes_counted(message);
			if (tag >> 3 == number)
				return !message->failed;
			break;
		default:
			return false;
		}
	}
	return false;
}

static struct bytes field_of(struct bytes message, u64 number)
{
	struct bytes field;

	return next_field(&message, number, &field) ? field : (struct bytes){0};
}

static bool equals(struct bytes text, const char *other)
{
	return text.size == strlen(other) && bytes_start_with(text, other, text.size);
}

static struct bytes attribute(struct bytes context, const char *key)
{
	for (struct bytes pair; next_field(&context, ATTRIBUTES, &pair);)
		if (equals(field_of(pair, KEY), key))
			return field_of(pair, VALUE);
	return (struct bytes){0};
}

bool otel_keys_parse(struct otel_keys *keys, struct bytes message)
{
	struct bytes schema = field_of(attribute(message, "threadlocal.schema_version"), STRING);
	struct bytes list = field_of(attribute(message, "threadlocal.attribute_key_map"), ARRAY);

	if (!equals(schema, "tls_v1") && !equals(schema, "tlsdesc_v1") &&
	    !equals(schema, "tlsdesc_v1_dev"))
		return false;
	otel_keys_deinit(keys);
	for (struct bytes element;
	     keys->names.count < MAX_OTEL_KEYS && next_field(&list, ELEMENTS, &element);) {
		struct bytes name = field_of(element, STRING);

		vec_push(&keys->names, xasprintf("%.*s", (int)min_u64(name.size, MAX_NAME_SIZE),
						 name.size ? (const char *)name.data : ""));
	}
	return true;
}

static bool read_payload(const struct target_memory *memory, u64 address, struct buffer *payload)
{
	struct process_header header, again;

	if (!target_memory_read(memory, &header, sizeof(header), address) ||
	    memcmp(header.signature, SIGNATURE, sizeof(header.signature)) != 0 ||
	    header.version != VERSION || !header.published_at ||
	    header.payload_size > MAX_PAYLOAD_SIZE ||
	    !target_memory_read(memory, buffer_reserve(payload, header.payload_size),
				header.payload_size, header.payload))
		return false;
	payload->size = header.payload_size;
	return target_memory_read(memory, &again, sizeof(again), address) &&
	       again.published_at == header.published_at;
}

bool otel_context_read(u32 tid, struct buffer *message)
{
	static const char *const names[] = {"/memfd:" SIGNATURE, "[anon:" SIGNATURE "]",
					    "[anon_shmem:" SIGNATURE "]", NULL};
	u64 address = procfs_find_mapping(tid, names);
	struct target_memory memory;

	if (!address)
		return false;
	target_memory_init(&memory, tid);

	bool is_read = read_payload(&memory, address, message);

	target_memory_deinit(&memory);
	return is_read;
}

bool otel_keys_read(struct otel_keys *keys, u32 tid)
{
	auto_buffer struct buffer message = {0};

	return otel_context_read(tid, &message) && otel_keys_parse(keys, buffer_bytes(&message));
}

void otel_keys_deinit(struct otel_keys *keys)
{
	vec_for_each(name, &keys->names)
		free(*name);
	vec_deinit(&keys->names);
}

static struct bytes unless_zero(struct bytes id)
{
	for (size_t i = 0; i < id.size; i++)
		if (id.data[i])
			return id;
	return (struct bytes){0};
}

void otel_thread_parse(struct otel_thread *thread, struct bytes record)
{
	*thread = (struct otel_thread){0};
	thread->trace_id = unless_zero(bytes_take(&record, OTEL_TRACE_ID_SIZE));
	thread->span_id = unless_zero(bytes_take(&record, OTEL_SPAN_ID_SIZE));
	bytes_u32(&record); /* whether it is valid, its flags and its size */
	while (record.size) {
		u8 key = bytes_u8(&record);
		struct bytes value = bytes_take(&record, bytes_u8(&record));

		if (record.failed)
			break;
		thread->values[key] = value;
		thread->key_count = max_u64(thread->key_count, key + 1);
	}
}
