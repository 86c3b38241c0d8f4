/*
 * Python's objects in a process that runs on: dicts, sets, attributes and variables. An object is
 * its address. What is missing is 0, and what cannot be read is 0 too but sets `failed`, after
 * which all reads give 0.
 */
#pragma once

#include "os/page_cache.h"
#include "runtimes/python/objects.h"

struct remote {
	struct page_cache *memory;
	const struct python_layout *layout;
	struct python_strings strings;
	u64 none;
	struct map *hints; /* where names were last found; it may hold anything */
	u64 budget;	   /* of reads. Running out is a failure */
	bool failed;
};

bool remote_read(struct remote *remote, void *to, size_t size, u64 address);
u64 remote_word(struct remote *remote, u64 address);

static inline u64 remote_type(struct remote *remote, u64 object)
{
	return object ? remote_word(remote, object + PYTHON_OBJECT_TYPE) : 0;
}

/* For a class that was made at run time, whose name is on the heap too. */
bool remote_is_of_class(struct remote *remote, u64 object, const char *name);
/* `text` is ASCII. */
bool remote_is_text(struct remote *remote, u64 string, const char *text);
/* As python_text() makes of the object's first MAX_PROBE_TEXT - 1 bytes. */
char *remote_text(struct remote *remote, u64 string);
/* Its low 64 bits, without the sign. */
u64 remote_integer(struct remote *remote, u64 object);

/* The items of a list or a tuple. Anything else has none. */
struct remote_array {
	u64 items, count;
};

struct remote_array remote_array(struct remote *remote, u64 object);

static inline u64 remote_array_at(struct remote *remote, struct remote_array array, u64 index)
{
	return index < array.count ? remote_word(remote, array.items + index * sizeof(u64)) : 0;
}

/* The entries of a dict. Those that were deleted have 0 for a key or a value. */
struct remote_dict {
	u64 keys, values; /* where the first of each is */
	u64 count;
	u32 key_stride, value_stride;
};

struct remote_dict remote_dict(struct remote *remote, u64 object);

static inline u64 remote_key_at(struct remote *remote, struct remote_dict dict, u64 index)
{
	return remote_word(remote, dict.keys + index * dict.key_stride);
}

static inline u64 remote_value_at(struct remote *remote, struct remote_dict dict, u64 index)
{
	return remote_word(remote, dict.values + index * dict.value_stride);
}

/* The names that follow must be constants. */
u64 remote_item(struct remote *remote, struct remote_dict dict, const char *name);
/* In the object's own dict or slots, and not in its class. */
u64 remote_attribute(struct remote *remote, u64 object, const char *name);
/* Of a function's closure. */
u64 remote_free_variable(struct remote *remote, u64 function, const char *name);
/* Of a frame of that code, whose variables begin at `locals`. */
u64 remote_local(struct remote *remote, u64 code, u64 locals, const char *name);

/* The slots of a set's table, from `next` to before `end`. */
struct remote_set {
	u64 table, next, end;
	u64 used; /* of the whole table */
};

struct remote_set remote_set(struct remote *remote, u64 object);
/* 0 at the end. */
u64 remote_set_next(struct remote *remote, struct remote_set *set);
