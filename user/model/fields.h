/*
 * Named values. A feature lists an event's fields, and an output writes the list in its own syntax,
 * so neither knows the other. The keys are what users see, and never change.
 */
#pragma once

#include "base/buffer.h"
#include "model/catalog.h"
#include "model/run.h"

#define MAX_FIELDS 48
#define MAX_FIELD_BUFFERS 5

enum field_type {
	FIELD_UNKNOWN,
	FIELD_NUMBER,
	FIELD_INTEGER, /* with a sign */
	FIELD_REAL,
	FIELD_TEXT,
	/* These are in `number` too. */
	FIELD_FLAG,
	FIELD_ADDRESS,
	FIELD_STACK,  /* in the catalog */
	FIELD_LABELS, /* the same */
	/* Only among a run's facts: those up to the matching end are its members. */
	FIELD_OBJECT,
	FIELD_OBJECT_END,
	FIELD_LIST, /* whose items have no key, as an end has none */
	FIELD_LIST_END,
};

struct field {
	const char *key;
	enum field_type type;
	union {
		u64 number;
		i64 integer;
		double real;
		const char *text; /* not owned */
	};
};

/* Set the first two, and zero the rest. */
struct fields {
	const struct catalog *catalog;
	const struct run *run;
	size_t count, buffer_count;
	struct field list[MAX_FIELDS];
	struct buffer buffers[MAX_FIELD_BUFFERS];
};

#define for_each_field_of(field, fields)                                                           \
	for (const struct field *field = (fields)->list; field < (fields)->list + (fields)->count; \
	     field++)

#define ADD_FIELDS(fields, ...)                                                 \
	do {                                                                    \
		const struct field more_[] = {__VA_ARGS__};                     \
		memcpy((fields)->list + (fields)->count, more_, sizeof(more_)); \
		(fields)->count += ARRAY_SIZE(more_);                           \
	} while (0)

static inline struct field field_if(bool is_known, struct field field)
{
	return is_known ? field : (struct field){field.key};
}

static inline struct field number_field(const char *key, u64 number)
{
	return (struct field){key, FIELD_NUMBER, {number}};
}

static inline struct field known_field(const char *key, u64 number, bool is_known)
{
	return field_if(is_known, number_field(key, number));
}

static inline struct field real_field(const char *key, double real)
{
	return (struct field){key, FIELD_REAL, .real = real};
}

static inline struct field flag_field(const char *key, bool is_set)
{
	return (struct field){key, FIELD_FLAG, {is_set}};
}

/* In the rest, 0 and NULL are unknown. */
static inline struct field typed_field(const char *key, enum field_type type, u64 number)
{
	return (struct field){key, number ? type : FIELD_UNKNOWN, {number}};
}

static inline struct field nonzero_field(const char *key, u64 number)
{
	return typed_field(key, FIELD_NUMBER, number);
}

static inline struct field text_field(const char *key, const char *text)
{
	return (struct field){key, text ? FIELD_TEXT : FIELD_UNKNOWN, .text = text};
}

static inline struct field string_field(const struct fields *fields, const char *key, u32 string)
{
	return text_field(key, catalog_string_or_null(fields->catalog, string));
}

/* For a text that is made up. It lasts until the list is cleared. */
static inline struct buffer *fields_buffer(struct fields *fields)
{
	return &fields->buffers[fields->buffer_count++];
}

static inline struct fields *fields_clear(struct fields *fields)
{
	fields->count = fields->buffer_count = 0;
	return fields;
}

static inline void fields_deinit(struct fields *fields)
{
	for (size_t i = 0; i < MAX_FIELD_BUFFERS; i++)
		buffer_deinit(&fields->buffers[i]);
}
