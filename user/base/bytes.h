/*
 * The one reader of untrusted binary data; all of it is little-endian.
 *
 * A read past the end gives zero, empties the reader and sets `failed` for good, so a parser can
 * read a whole structure and check once.
 */
#pragma once

#include <string.h>

#include "base/common.h"

struct bytes {
	const u8 *data;
	size_t size;
	bool failed;
};

static inline struct bytes bytes_of(const void *data, size_t size)
{
	return (struct bytes){.data = data, .size = size};
}

static inline void bytes_fail(struct bytes *in)
{
	in->size = 0;
	in->failed = true;
}

/* Splits off the next `size` bytes. If there are fewer, both readers have failed. */
static inline struct bytes bytes_take(struct bytes *in, u64 size)
{
	struct bytes taken = {.data = in->data, .size = size, .failed = in->failed};

	if (size > in->size) {
		bytes_fail(in);
		bytes_fail(&taken);
	} else if (size) {
		in->data += size;
		in->size -= size;
	}
	return taken;
}

/* What follows the first `offset` bytes. */
static inline struct bytes bytes_from(struct bytes in, u64 offset)
{
	bytes_take(&in, offset);
	return in;
}

static inline struct bytes bytes_slice(struct bytes in, u64 offset, u64 size)
{
	bytes_take(&in, offset);
	return bytes_take(&in, size);
}

/* An integer of 1 to 8 bytes. */
static inline u64 bytes_uint(struct bytes *in, size_t size)
{
	struct bytes taken = bytes_take(in, size);
	u64 value = 0;

	if (taken.size)
		memcpy(&value, taken.data, size);
	return value;
}

static inline i64 bytes_int(struct bytes *in, size_t size)
{
	unsigned unused = (64 - 8 * size) % 64;

	return (i64)(bytes_uint(in, size) << unused) >> unused;
}

static inline u8 bytes_u8(struct bytes *in)
{
	return bytes_uint(in, 1);
}

static inline u32 bytes_u32(struct bytes *in)
{
	return bytes_uint(in, 4);
}

static inline u64 bytes_u64(struct bytes *in)
{
	return bytes_uint(in, 8);
}

/* The integer at an offset, or 0 if that is out of range. */
static inline u64 bytes_uint_at(struct bytes in, u64 offset, size_t size)
{
	in = bytes_from(in, offset);
	return bytes_uint(&in, size);
}

/* Unsigned LEB128. */
static inline u64 bytes_varint(struct bytes *in)
{
	u64 value = 0;

	for (size_t i = 0; i < in->size && i < 10; i++) {
		value |= (u64)(in->data[i] & 0x7f) << (7 * i);
		if (in->data[i] < 0x80) {
			in->data += i + 1;
			in->size -= i + 1;
			return value;
		}
	}
	bytes_fail(in);
	return 0;
}

/* Signed LEB128, as in DWARF. */
static inline i64 bytes_sleb(struct bytes *in)
{
	size_t before = in->size;
	u64 value = bytes_varint(in);
	size_t bits = 7 * (before - in->size);

	if (bits && bits < 64 && value >> (bits - 1))
		value |= UINT64_MAX << bits;
	return (i64)value;
}

/* From 0, 1, 2, 3 to 0, -1, 1, -2. */
static inline i64 unzigzag(u64 value)
{
	return (i64)((value >> 1) ^ -(value & 1));
}

static inline i64 bytes_zigzag(struct bytes *in)
{
	return unzigzag(bytes_varint(in));
}

/* A varint length, then that many bytes. */
static inline struct bytes bytes_counted(struct bytes *in)
{
	return bytes_take(in, bytes_varint(in));
}

/* A NUL-terminated string; "" if there is no NUL. */
static inline const char *bytes_string(struct bytes *in)
{
	const u8 *end = in->size ? memchr(in->data, 0, in->size) : NULL;

	if (!end) {
		bytes_fail(in);
		return "";
	}
	return (const char *)bytes_take(in, end - in->data + 1).data;
}

/* A table's strings can overlap, so measuring them all would take quadratic time without this. */
#define MAX_TABLE_STRING (16 * KIB)

static inline const char *bytes_string_at(struct bytes in, u64 offset)
{
	in = bytes_from(in, offset);
	in.size = min_u64(in.size, MAX_TABLE_STRING);
	return bytes_string(&in);
}

static inline bool bytes_start_with(struct bytes in, const void *prefix, size_t size)
{
	return size && in.size >= size && !memcmp(in.data, prefix, size);
}
