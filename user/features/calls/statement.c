#include "features/calls/hooks.h"

#include "base/text.h"

static void write_escaped(struct buffer *out, u8 byte, u8 quote)
{
	static const char plain[] = "\n\r\t\\", letters[] = "nrt\\";
	const char *known = byte ? strchr(plain, byte) : NULL;

	if (known || byte == quote)
		buffer_format(out, "\\%c", known ? letters[known - plain] : quote);
	else if (byte < ' ' || byte == 0x7f || (byte > 0x7f && quote == '\''))
		buffer_format(out, "\\x%02x", byte);
	else
		buffer_append(out, &byte, 1);
}

static void write_string(struct buffer *out, const struct read_value *read)
{
	size_t size = read->is_cut ? text_whole_characters(read->text) : read->text.size;

	buffer_text(out, "\"");
	for (size_t i = 0; read->text.data && i < size; i++)
		write_escaped(out, read->text.data[i], '"');
	buffer_text(out, read->is_cut ? "\"..." : "\"");
}

static void write_integer(struct buffer *out, const struct value_type *type, u64 bits)
{
	unsigned unused = type->size && type->size < sizeof(bits) ? 64 - 8 * type->size : 0;
	__auto_type named =
		vec_find(each, &type->enumerators, each->value << unused == bits << unused);

	if (named)
		buffer_text(out, named->name);
	else if (type->kind == VALUE_SIGNED)
		buffer_format(out, "%" PRId64, (i64)(bits << unused) >> unused);
	else
		buffer_format(out, "%" PRIu64, bits << unused >> unused);
}

static void write_float(struct buffer *out, u64 size, u64 bits)
{
	double wide;
	float narrow;

	memcpy(&wide, &bits, sizeof(wide));
	memcpy(&narrow, &bits, sizeof(narrow));
	if (size == sizeof(narrow))
		buffer_format(out, "%.7g", narrow);
	else
		buffer_format(out, "%.15g", wide);
}

static void write_value(struct buffer *out, const struct value_type *type,
			const struct read_value *read)
{
	bool is_whole = type->size <= sizeof(read->value) || type->kind == VALUE_SIZED_STRING;

	if (type->kind == VALUE_AGGREGATE) {
		buffer_text(out, "{...}");
	} else if (!read->is_known || !is_whole || type->kind == VALUE_OTHER) {
		buffer_text(out, "?");
	} else if (read->text.data || (type->kind == VALUE_SIZED_STRING && !read->value)) {
		write_string(out, read);
	} else if (type->kind == VALUE_SIGNED || type->kind == VALUE_UNSIGNED) {
		write_integer(out, type, read->value);
	} else if (type->kind == VALUE_BOOLEAN) {
		buffer_text(out, (u8)read->value ? "true" : "false");
	} else if (type->kind == VALUE_CHARACTER) {
		buffer_text(out, "'");
		write_escaped(out, read->value, '\'');
		buffer_text(out, "'");
	} else if (type->kind == VALUE_FLOAT) {
		write_float(out, type->size, read->value);
	} else if (type->kind == VALUE_STRING && !read->value) {
		buffer_text(out, "NULL");
	} else {
		buffer_format(out, "0x%" PRIx64, read->value);
	}
}

static void write_values(struct buffer *out, const value_list *values, const struct probe_hit *hit,
			 bool with_names)
{
	for (size_t i = 0; i < min_u64(values->count, hit->value_count); i++) {
		buffer_text(out, i ? ", " : "");
		if (with_names && values->items[i].name) {
			buffer_text(out, values->items[i].name);
			buffer_text(out, "=");
		}
		write_value(out, &values->items[i].type, &hit->values[i]);
	}
}

void write_call(struct buffer *out, const struct probe_target *target, const struct probe_hit *hit)
{
	buffer_text(out, target->name);
	buffer_text(out, "(");
	write_values(out, &target->signature.parameters, hit, true);
	if (target->signature.has_more)
		buffer_text(out, hit->value_count ? ", ..." : "...");
	buffer_text(out, ")");
}

static bool are_in_same_places(const value_list *a, const value_list *b)
{
	for (size_t i = 0; i < a->count; i++)
		if (i == b->count ||
		    memcmp(&a->items[i].place, &b->items[i].place, sizeof(struct operand)) != 0 ||
		    (a->items[i].type.kind == VALUE_SIZED_STRING) !=
			    (b->items[i].type.kind == VALUE_SIZED_STRING))
			return false;
	return true;
}

void write_results(struct buffer *out, const struct probe_target *target,
		   const struct probe_hit *hit)
{
	const value_list *results = &target->signature.results;

	if (!results->count)
		return;
	buffer_text(out, results->count > 1 ? " = (" : " = ");
	/* After a tail call, the probe has read what another function returns. */
	if (are_in_same_places(results, &hit->site->target->signature.results))
		write_values(out, results, hit, false);
	else
		buffer_text(out, "?");
	buffer_text(out, results->count > 1 ? ")" : "");
}
