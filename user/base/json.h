/* Streams JSON to a file, through YAJL. Strings may hold any bytes; the output is always valid. */
#pragma once

#include <yajl/yajl_gen.h>

#include "base/buffer.h"

struct json {
	yajl_gen generator;
	FILE *out;
	struct buffer scratch;
};

/* Write errors stay in the stream, for whoever closes it. */
void json_init(struct json *json, FILE *out, bool indented);
void json_deinit(struct json *json);
/* After a whole value: ends the line, and allows the next value (JSON Lines). */
void json_end_line(struct json *json);

/* `key` is NULL unless it is a member of an object. */
void json_begin_object(struct json *json, const char *key);
void json_end_object(struct json *json);
void json_begin_array(struct json *json, const char *key);
void json_end_array(struct json *json);

/* Also writes an object's keys. NULL is written as null. */
void json_string(struct json *json, const char *text);
void json_uint(struct json *json, u64 value);
void json_int(struct json *json, i64 value);
/* NaN and the infinities are written as null. */
void json_double(struct json *json, double value);
void json_bool(struct json *json, bool value);
void json_null(struct json *json);

void json_string_member(struct json *json, const char *key, const char *text);
void json_uint_member(struct json *json, const char *key, u64 value);
/* null unless it is known. */
void json_known_member(struct json *json, const char *key, u64 value, bool is_known);
void json_bool_member(struct json *json, const char *key, bool value);
