/* Packs the messages of push.proto. Packed one after another, two of a kind merge into one. */
#pragma once

#include "base/buffer.h"
#include "push.pb-c.h"

#define MESSAGE(Type, name, ...) \
	(&((Push__##Type){PROTOBUF_C_MESSAGE_INIT(&push__##name##__descriptor), __VA_ARGS__}).base)
/* For a repeated field, with one item. */
#define ONE(field, buffer)                               \
	.n_##field = 1, .field = (ProtobufCBinaryData[]) \
	{                                                \
		as_field(buffer)                         \
	}

static inline void pack(struct buffer *out, const ProtobufCMessage *message)
{
	u8 *room = buffer_reserve(out, protobuf_c_message_get_packed_size(message));

	out->size += protobuf_c_message_pack(message, room);
}

/* In place of what the buffer held. */
static inline struct buffer *repack(struct buffer *out, const ProtobufCMessage *message)
{
	out->size = 0;
	pack(out, message);
	return out;
}

static inline ProtobufCBinaryData as_field(const struct buffer *buffer)
{
	return (ProtobufCBinaryData){buffer->size, buffer->data};
}
