#include "features/heap/allocation_events.h"

#include <math.h>
#include <xxhash.h>

double sampling_chance(u64 size, u64 mean_bytes)
{
	return mean_bytes > 1 ? -expm1(-(double)(size ?: 1) / (double)mean_bytes) : 1;
}

double chance_at(u64 time)
{
	return (double)(XXH3_64bits(&time, sizeof(time)) >> 11) * 0x1p-53;
}

/* A count is rounded up or down by chance, so that sums stay unbiased. */
static struct event event_of(const struct allocation *alloc, struct details *details)
{
	struct event event = event_of_origin(&alloc->origin, alloc->size);

	event.time = alloc->time;
	event.address = alloc->address;
	details->present = 0;
	if (alloc->scale > 1) {
		event.count = scaled_amount(1, alloc->scale + chance_at(alloc->time + 1) - 0.5);
		event.value = scaled_amount(alloc->size, alloc->scale);
		set_amount(details, DETAIL_SIZE, alloc->size);
	}
	return event;
}

void emit_allocation(struct allocation_output output, const struct allocation *alloc)
{
	struct details details;
	struct event event = event_of(alloc, &details);

	output.emit(output.context, &event, &details);
}

void emit_free(struct allocation_output output, const struct allocation *alloc, struct freeing at,
	       u64 gc_cycles)
{
	struct details details;
	struct event event = event_of(alloc, &details);

	event.kind = EVENT_FREE;
	event.time = max_u64(at.time, alloc->time);
	event.age = event.time - alloc->time;
	event.flags |= at.cause << FREE_CAUSE_SHIFT;
	event.tid = at.tid;
	set_amount(&details, DETAIL_OWNER, at.tid != alloc->origin.tid ? alloc->origin.tid : 0);
	set_amount(&details, DETAIL_GC_CYCLES, gc_cycles);
	output.emit(output.context, &event, &details);
}
