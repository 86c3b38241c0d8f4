/* One event as bytes, coded against the event before it. IDs are the segment's own. */
#pragma once

#include "base/buffer.h"
#include "model/event.h"
#include "recording/layout.h"

static inline void encode_event(struct buffer *out, const struct event *event,
				const struct event *previous)
{
	u32 fields = (event->stack != previous->stack ? HAS_STACK : 0) |
		     (event->cpu != previous->cpu ? HAS_CPU : 0) |
		     (event->pid != previous->pid ? HAS_PID : 0) |
		     (event->tid != previous->tid ? HAS_TID : 0) |
		     (event->value != previous->value ? HAS_VALUE : 0) |
		     (event->flags != previous->flags ? HAS_FLAGS : 0) |
		     (event->kind != previous->kind ? HAS_KIND : 0) |
		     (event->labels != previous->labels ? HAS_LABELS : 0) |
		     (event->text != previous->text ? HAS_TEXT : 0) |
		     (event->count != previous->count ? HAS_COUNT : 0) |
		     (event->payload ? HAS_PAYLOAD : 0) |
		     (event->address != previous->address ? HAS_ADDRESS : 0) |
		     (event->age ? HAS_AGE : 0);

	buffer_varint(out, fields);
	buffer_zigzag(out, (i64)(event->time - previous->time));
	if (fields & HAS_STACK)
		buffer_varint(out, event->stack);
	if (fields & HAS_CPU)
		buffer_varint(out, event->cpu);
	if (fields & HAS_PID)
		buffer_zigzag(out, (i32)(event->pid - previous->pid));
	if (fields & HAS_TID)
		buffer_zigzag(out, (i32)(event->tid - previous->tid));
	if (fields & HAS_VALUE)
		buffer_zigzag(out, (i64)(event->value - previous->value));
	if (fields & HAS_FLAGS)
		buffer_varint(out, event->flags);
	if (fields & HAS_KIND)
		buffer_varint(out, event->kind);
	if (fields & HAS_LABELS)
		buffer_varint(out, event->labels);
	if (fields & HAS_TEXT)
		buffer_varint(out, event->text);
	if (fields & HAS_COUNT)
		buffer_varint(out, event->count);
	if (fields & HAS_PAYLOAD)
		buffer_counted(out, event_payload(event).data, event_payload(event).size);
	if (fields & HAS_ADDRESS)
		buffer_zigzag(out, (i64)(event->address - previous->address));
	if (fields & HAS_AGE)
		buffer_varint(out, event->age);
}

/* A varint whose length differs from event to event, so that a branch on it would be mispredicted.
 */
static inline u64 erratic_varint(struct bytes *in)
{
	u32 word = bytes_uint_at(*in, 0, 4), last_bytes = ~word & 0x80808080;

	if (in->size < 4 || !last_bytes)
		return bytes_varint(in);
	bytes_take(in, __builtin_ctz(last_bytes) / 8 + 1);
	word &= last_bytes ^ (last_bytes - 1);
	return (word & 0x7f) | (word >> 1 & 0x3f80) | (word >> 2 & 0x1fc000) |
	       (word >> 3 & 0xfe00000);
}

/*
 * `event` may be `previous`, and `in` fails if the bytes are malformed. Members are copied one by
 * one, as a copy of the whole struct would stall on the narrow stores that have just filled it.
 */
static inline void decode_event(struct bytes *in, struct event *event, const struct event *previous)
{
	u64 fields = bytes_varint(in);

	event->time = previous->time + unzigzag(erratic_varint(in));
	event->stack = fields & HAS_STACK ? erratic_varint(in) : previous->stack;
	event->cpu = fields & HAS_CPU ? bytes_varint(in) : previous->cpu;
	event->pid = previous->pid + (fields & HAS_PID ? (u32)bytes_zigzag(in) : 0);
	event->tid = previous->tid + (fields & HAS_TID ? (u32)bytes_zigzag(in) : 0);
	event->value = previous->value + (fields & HAS_VALUE ? bytes_zigzag(in) : 0);
	event->flags = fields & HAS_FLAGS ? bytes_varint(in) : previous->flags;
	event->kind = fields & HAS_KIND ? min_u64(bytes_varint(in), UINT16_MAX) : previous->kind;
	event->labels = fields & HAS_LABELS ? bytes_varint(in) : previous->labels;
	event->text = fields & HAS_TEXT ? bytes_varint(in) : previous->text;
	event->count = fields & HAS_COUNT ? bytes_varint(in) : previous->count;
	event->payload = fields & HAS_PAYLOAD ? in->data : NULL;
	if (fields & HAS_PAYLOAD)
		bytes_counted(in);
	event->address = previous->address + (fields & HAS_ADDRESS ? bytes_zigzag(in) : 0);
	event->age = fields & HAS_AGE ? bytes_varint(in) : 0;
	event->peer_tid = event->peer_stack = 0;
	if (fields > KNOWN_EVENT_FIELDS)
		bytes_fail(in);
}
