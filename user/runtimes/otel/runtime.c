/*
 * OpenTelemetry's contexts. A thread's record gives the keys of its attributes by number, and the
 * process publishes their names in a mapping of its own, as a ProcessContext message.
 */
#include "model/runtime.h"
#include "base/text.h"
#include "features/labels/hooks.h"
#include "os/clock.h"
#include "os/procfs.h"

#define CONTEXT_SYMBOL "otel_thread_ctx_v1"
#define MAX_KEYS 256
#define TRACE_ID_SIZE 16
#define SPAN_ID_SIZE 8
#define KEY_READING_INTERVAL (10 * NS_PER_MS) /* after a failure */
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

static bool parse_keys(struct label_keys *keys, struct bytes message)
{
	struct bytes schema = field_of(attribute(message, "threadlocal.schema_version"), STRING);
	struct bytes list = field_of(attribute(message, "threadlocal.attribute_key_map"), ARRAY);

	if (!equals(schema, "tls_v1") && !equals(schema, "tlsdesc_v1") &&
	    !equals(schema, "tlsdesc_v1_dev"))
		return false;
	vec_free_all(&keys->names);
	for (struct bytes element;
	     keys->names.count < MAX_KEYS && next_field(&list, ELEMENTS, &element);) {
		struct bytes name = field_of(element, STRING);

		vec_push(&keys->names, xasprintf("%.*s", (int)min_u64(name.size, MAX_NAME_SIZE),
						 name.size ? (const char *)name.data : ""));
	}
	return true;
}

static bool read_context(u32 tid, struct buffer *message)
{
	static const char *const names[] = {"/memfd:" SIGNATURE, "[anon:" SIGNATURE "]",
					    "[anon_shmem:" SIGNATURE "]", NULL};
	u64 address = procfs_find_mapping(tid, names);

	if (!address)
		return false;

	SCOPED(target_memory) memory;
	struct process_header header, again;

	target_memory_init(&memory, tid);
	if (!target_memory_read(&memory, &header, sizeof(header), address) ||
	    memcmp(header.signature, SIGNATURE, sizeof(header.signature)) != 0 ||
	    header.version != VERSION || !header.published_at ||
	    header.payload_size > MAX_PAYLOAD_SIZE ||
	    !target_memory_read(&memory, buffer_reserve(message, header.payload_size),
				header.payload_size, header.payload))
		return false;
	message->size = header.payload_size;
	return target_memory_read(&memory, &again, sizeof(again), address) &&
	       again.published_at == header.published_at;
}

static bool read_keys(struct label_keys *keys, u32 tid)
{
	auto_buffer struct buffer message = {0};

	return read_context(tid, &message) && parse_keys(keys, buffer_bytes(&message));
}

/* It is all zeros if no span is active. */
static void add_id(struct label_decoding *decoding, const char *key, struct bytes id)
{
	static const u8 zeros[TRACE_ID_SIZE];
	auto_buffer struct buffer hex = {0};

	if (!id.size || !memcmp(id.data, zeros, id.size))
		return;
	text_append_hex(&hex, id);
	add_decoded_label(decoding, key, buffer_bytes(&hex));
}

static bool decode_record(struct label_decoding *decoding, struct bytes record,
			  const struct record_header *header, struct label_keys *keys)
{
	struct bytes values[MAX_KEYS] = {0}; /* by key; without data if it is not set */
	size_t key_count = 0;		     /* one more than the highest that is set */

	add_id(decoding, "trace_id", bytes_take(&record, TRACE_ID_SIZE));
	add_id(decoding, "span_id", bytes_take(&record, SPAN_ID_SIZE));
	bytes_u32(&record); /* whether it is valid, its flags and its size */
	while (record.size) {
		u8 key = bytes_u8(&record);
		struct bytes value = bytes_take(&record, bytes_u8(&record));

		if (record.failed)
			break;
		values[key] = value;
		key_count = max_u64(key_count, key + 1);
	}
	if (key_count > keys->names.count && header->time >= keys->due) {
		bool is_read = read_keys(keys, header->tid) || read_keys(keys, header->pid);

		keys->due = monotonic_now() + (is_read ? 0 : KEY_READING_INTERVAL);
	}
	for (size_t key = 0; key < min_u64(key_count, keys->names.count); key++)
		if (values[key].data)
			add_decoded_label(decoding, keys->names.items[key], values[key]);
	/* Of a process that has names for its keys, any other number is to be ignored. */
	return !key_count || keys->names.count;
}

static void find(struct label_search *search)
{
	GElf_Sym symbol;

	if (find_symbol(search->file, CONTEXT_SYMBOL, &symbol))
		add_label_symbol(search, CONTEXT_SYMBOL, &symbol, LABELS_OTEL);
}

static const struct label_hooks labels = {
	.writer = "OpenTelemetry's thread context",
	.find = find,
	.item_form = ITEM_OTEL_RECORD,
	.decode_item = decode_record,
	.read_keys = read_context,
	.parse_keys = parse_keys,
};

const struct runtime otel_runtime = {.name = "otel", .hooks = {{&labels_feature, &labels}}};
