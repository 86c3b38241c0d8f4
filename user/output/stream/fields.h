/* A traced event as named values, which every format gives the same names. */
#pragma once

#include "base/json.h"
#include "model/catalog.h"
#include "model/details.h"

#define MAX_CALL_FIELDS 40
#define MAX_TEXT_FIELDS 5

struct field {
	const char *key;
	enum { FIELD_UNKNOWN, FIELD_INTEGER, FIELD_REAL, FIELD_TEXT } type;
	union {
		i64 integer;
		double real;
		const char *text;
	};
};

/* A zeroed one is empty. Which fields it holds, and in what order, depends only on the counters. */
struct call_fields {
	struct field list[MAX_CALL_FIELDS];
	size_t count;
	struct details details;
	struct buffer texts[MAX_TEXT_FIELDS];
	size_t text_count;
};

/* The counters other than `time` and `ticks`, and then a mark's `text` and `value`. */
void list_call_details(struct call_fields *fields, const struct event *event, u32 counters);
/* All counters, what the event is and whose, and then `text` and `value`. */
void list_call_fields(struct call_fields *fields, const struct catalog *catalog,
		      const struct event *event, u32 counters);
void call_fields_deinit(struct call_fields *fields);

static inline const char *call_field_text(const struct call_fields *fields)
{
	return fields->list[fields->count - 2].text;
}

/* As members of the open object. Unless `with_unknown`, only those that are known. */
void json_call_fields(struct json *json, const struct call_fields *fields, bool with_unknown);
/* Appends those that are known, as "key=value key=value". */
void describe_call_fields(struct buffer *out, const struct call_fields *fields);

/* "NaN", "Infinity" or "-Infinity" for what JSON has no number for; else NULL. */
const char *name_of_nonfinite(double value);
