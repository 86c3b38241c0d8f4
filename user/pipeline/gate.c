#include "pipeline/gate.h"

struct held_event {
	struct event event;
	size_t size; /* with its payload and padding */
};

static bool is_measurement(const struct event *event)
{
	return event_is(event, HAS_THREAD | COVERS_COUNT);
}

static void skip_until(struct gate *gate, u64 time)
{
	while (gate->accounted_until < time) {
		u64 span = min_u64(time - gate->accounted_until, MAX_EVENT_SPAN);

		gate->accounted_until += span;
		gate->pass(gate->context, &(struct event){gate->accounted_until, .kind = EVENT_GAP,
							  .count = span});
	}
}

static void hold(struct gate *gate, const struct event *event)
{
	size_t payload_size = event_payload_size(event);
	struct held_event held = {*event, align_up(sizeof(held) + payload_size, sizeof(u64))};
	u8 *room = buffer_reserve(&gate->held, held.size);

	memcpy(room, &held, sizeof(held));
	if (payload_size)
		memcpy(room + sizeof(held), event->payload, payload_size);
	gate->held.size += held.size;
}

/* NULL if it holds none. */
static struct held_event *oldest(const struct gate *gate)
{
	return gate->first_held < gate->held.size ? (void *)(gate->held.data + gate->first_held)
						  : NULL;
}

static struct event *take_oldest(struct gate *gate)
{
	struct held_event *held = oldest(gate);

	gate->first_held += held->size;
	if (held->event.payload)
		held->event.payload = (u8 *)(held + 1);
	return &held->event;
}

static void forget_until(struct gate *gate, u64 time)
{
	while (oldest(gate) && oldest(gate)->event.time < time) {
		const struct event *event = take_oldest(gate);

		if (!is_measurement(event))
			gate->pass(gate->context, event);
	}
	skip_until(gate, time);
	if (gate->first_held > gate->held.size / 4) {
		gate->held.size -= gate->first_held;
		memmove(gate->held.data, gate->held.data + gate->first_held, gate->held.size);
		gate->first_held = 0;
	}
}

void gate_take(struct gate *gate, const struct event *event)
{
	struct event kept = *event;

	if (!is_measurement(event))
		kept.time = min_u64(kept.time, gate->closes_at);
	else if (kept.time < gate->opens_at ||
		 !event_clip(&kept, gate->opens_at, add_saturating(gate->closes_at, 1)))
		return;
	if (!gate->keep_ns) {
		gate->pass(gate->context, &kept);
		return;
	}
	hold(gate, &kept);
	if (gate->held.size - gate->first_held > gate->max_held_size) {
		u64 first = min_u64(oldest(gate)->event.time, kept.time);

		gate->has_overflowed |= first + gate->keep_ns > kept.time;
		forget_until(gate, first + (kept.time - first) / 8 + 1);
	}
}

u64 gate_advance(struct gate *gate, u64 now)
{
	now = min_u64(now, gate->closes_at);
	forget_until(gate, gate->keep_ns ? max_u64(now - min_u64(now, gate->keep_ns),
						   min_u64(now, gate->opens_at))
					 : min_u64(now, gate->opens_at));
	return gate->keep_ns ? gate->accounted_until : now;
}

u64 gate_release(struct gate *gate, u64 now)
{
	gate_advance(gate, now);
	while (oldest(gate)) {
		struct event *event = take_oldest(gate);

		if (!is_measurement(event) || event_clip(event, gate->accounted_until, UINT64_MAX))
			gate->pass(gate->context, event);
	}
	gate->accounted_until = max_u64(gate->accounted_until, min_u64(now, gate->closes_at));
	return gate->accounted_until;
}
