#include "output/json/fields.h"

void json_labels(struct json *json, const struct catalog *catalog, u32 set)
{
	size_t count;
	const struct label_pair *labels = catalog_labels(catalog, set, &count);

	json_begin_object(json, NULL);
	for (size_t i = 0; i < count; i++)
		json_string_member(json, catalog_string(catalog, labels[i].key),
				   catalog_string(catalog, labels[i].value));
	json_end_object(json);
}

static void write_stack(struct json *json, const struct catalog *catalog, u32 stack)
{
	u32 frames[MAX_STACK_DEPTH];
	size_t depth = catalog_stack_frames(catalog, stack, frames);

	json_begin_array(json, NULL);
	for (size_t i = 0; i < depth; i++) {
		const struct frame *frame = catalog_frame(catalog, frames[i]);

		json_begin_object(json, NULL);
		json_string_member(json, "name", catalog_string_or_null(catalog, frame->name));
		json_string_member(json, "module", frame_module_name(catalog, frame));
		json_string_member(json, "file", catalog_string_or_null(catalog, frame->file));
		json_known_member(json, "line", frame->line, frame->line);
		json_field(json, catalog, typed_field("address", FIELD_ADDRESS, frame->address));
		json_bool_member(json, "kernel", frame->flags & FRAME_KERNEL);
		json_bool_member(json, "inlined", frame->flags & FRAME_INLINED);
		json_end_object(json);
	}
	json_end_array(json);
}

void json_field(struct json *json, const struct catalog *catalog, struct field field)
{
	char address[24];

	if (field.key)
		json_string(json, field.key);
	switch (field.type) {
	case FIELD_NUMBER:
		return json_uint(json, field.number);
	case FIELD_INTEGER:
		return json_int(json, field.integer);
	case FIELD_REAL:
		return isfinite(field.real) ? json_double(json, field.real)
					    : json_string(json, name_of_nonfinite(field.real));
	case FIELD_TEXT:
		return json_string(json, field.text);
	case FIELD_FLAG:
		return json_bool(json, field.number);
	case FIELD_ADDRESS:
		sprintf(address, "0x%" PRIx64, field.number);
		return json_string(json, address);
	case FIELD_STACK:
		return write_stack(json, catalog, field.number);
	case FIELD_LABELS:
		return json_labels(json, catalog, field.number);
	case FIELD_OBJECT:
		return json_begin_object(json, NULL);
	case FIELD_LIST:
		return json_begin_array(json, NULL);
	case FIELD_OBJECT_END:
		return json_end_object(json);
	case FIELD_LIST_END:
		return json_end_array(json);
	default:
		return json_null(json);
	}
}
