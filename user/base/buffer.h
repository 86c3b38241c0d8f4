/* A growable run of bytes: the writing counterpart of bytes.h. A zeroed one is empty. */
#pragma once

#include "base/bytes.h"
#include "base/vec.h"

struct buffer {
	u8 *data;
	size_t size;
	size_t capacity;
};

/* Makes room for `size` more bytes and returns where they would go, without counting them. */
static inline u8 *buffer_reserve(struct buffer *buffer, size_t size)
{
	if (!buffer->data || size > buffer->capacity - buffer->size)
		buffer->data = vec_grow(buffer->data, &buffer->capacity, buffer->size + size, 1);
	return buffer->data + buffer->size;
}

static inline void buffer_append(struct buffer *buffer, const void *data, size_t size)
{
	if (!size)
		return;
	memcpy(buffer_reserve(buffer, size), data, size);
	buffer->size += size;
}

static inline void buffer_uint(struct buffer *buffer, u64 value, size_t size)
{
	buffer_append(buffer, &value, size);
}

static inline void buffer_varint(struct buffer *buffer, u64 value)
{
	u8 *out = buffer_reserve(buffer, 10);

	for (; value >= 0x80; value >>= 7)
		*out++ = value | 0x80;
	*out++ = value;
	buffer->size = out - buffer->data;
}

static inline void buffer_zigzag(struct buffer *buffer, i64 value)
{
	buffer_varint(buffer, (u64)value << 1 ^ (u64)(value >> 63));
}

static inline void buffer_counted(struct buffer *buffer, const void *data, size_t size)
{
	buffer_varint(buffer, size);
	buffer_append(buffer, data, size);
}

static inline void buffer_text(struct buffer *buffer, const char *text)
{
	buffer_append(buffer, text, strlen(text));
}

void buffer_format(struct buffer *buffer, const char *format, ...) PRINTF_LIKE(2, 3);

/* The contents as a C string, valid until the buffer changes. */
static inline char *buffer_string(struct buffer *buffer)
{
	*buffer_reserve(buffer, 1) = '\0';
	return (char *)buffer->data;
}

static inline struct bytes buffer_bytes(const struct buffer *buffer)
{
	return bytes_of(buffer->data, buffer->size);
}

static inline void buffer_deinit(struct buffer *buffer)
{
	free(buffer->data);
	*buffer = (struct buffer){0};
}

#define auto_buffer __attribute__((cleanup(buffer_deinit)))
