#include "base/json.h"

#include <math.h>

#include "base/text.h"

static void write_out(void *context, const char *text, size_t size)
{
	fwrite(text, 1, size, context);
}

void json_init(struct json *json, FILE *out, bool indented)
{
	*json = (struct json){.generator = must_exist(yajl_gen_alloc(NULL)), .out = out};
	yajl_gen_config(json->generator, yajl_gen_print_callback, write_out, out);
	yajl_gen_config(json->generator, yajl_gen_beautify, indented);
	yajl_gen_config(json->generator, yajl_gen_indent_string, "  ");
}

void json_deinit(struct json *json)
{
	if (json->generator)
		yajl_gen_free(json->generator);
	buffer_deinit(&json->scratch);
}

void json_end_line(struct json *json)
{
	yajl_gen_reset(json->generator, "\n");
}

void json_begin_object(struct json *json, const char *key)
{
	if (key)
		json_string(json, key);
	yajl_gen_map_open(json->generator);
}

void json_end_object(struct json *json)
{
	yajl_gen_map_close(json->generator);
}

void json_begin_array(struct json *json, const char *key)
{
	if (key)
		json_string(json, key);
	yajl_gen_array_open(json->generator);
}

void json_end_array(struct json *json)
{
	yajl_gen_array_close(json->generator);
}

void json_string(struct json *json, const char *text)
{
	if (!text)
		return json_null(json);
	json->scratch.size = 0;
	text_append_valid(&json->scratch, text, strlen(text), SIZE_MAX);
	yajl_gen_string(json->generator, (const u8 *)buffer_string(&json->scratch),
			json->scratch.size);
}

void json_uint(struct json *json, u64 value)
{
	char digits[24];

	yajl_gen_number(json->generator, digits, sprintf(digits, "%" PRIu64, value));
}

void json_int(struct json *json, i64 value)
{
	yajl_gen_integer(json->generator, value);
}

void json_double(struct json *json, double value)
{
	char digits[32];

	if (isfinite(value))
		yajl_gen_number(json->generator, digits, sprintf(digits, "%.15g", value));
	else
		json_null(json);
}

void json_bool(struct json *json, bool value)
{
	yajl_gen_bool(json->generator, value);
}

void json_null(struct json *json)
{
	yajl_gen_null(json->generator);
}

void json_string_member(struct json *json, const char *key, const char *text)
{
	json_string(json, key);
	json_string(json, text);
}

void json_uint_member(struct json *json, const char *key, u64 value)
{
	json_string(json, key);
	json_uint(json, value);
}

void json_known_member(struct json *json, const char *key, u64 value, bool is_known)
{
	if (is_known)
		json_uint_member(json, key, value);
	else
		json_string_member(json, key, NULL);
}

void json_bool_member(struct json *json, const char *key, bool value)
{
	json_string(json, key);
	json_bool(json, value);
}
