#include "features/heap/block_events.h"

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
static struct event event_of(const struct allocation *block, struct details *details)
{
	struct event event = {.time = block->time,
			      .value = block->size,
			      .kind = EVENT_ALLOCATION,
			      .flags = block->origin.flags,
			      .tid = block->origin.tid,
			      .stack = block->origin.stack,
			      .labels = block->origin.labels,
			      .text = block->origin.text,
			      .address = block->address};

	details->present = 0;
	if (block->scale > 1) {
		event.count = scaled_amount(1, block->scale + chance_at(block->time + 1) - 0.5);
		event.value = scaled_amount(block->size, block->scale);
		set_amount(details, DETAIL_SIZE, block->size);
	}
	return event;
}

void emit_allocation(struct block_output output, const struct allocation *block)
{
	struct details details;
	struct event event = event_of(block, &details);

	output.emit(output.context, &event, &details);
}

void emit_free(struct block_output output, const struct allocation *block, struct freeing at,
	       u64 gc_cycles)
{
	struct details details;
	struct event event = event_of(block, &details);

	event.kind = EVENT_FREE;
	event.time = max_u64(at.time, block->time);
	event.age = event.time - block->time;
	event.flags |= at.cause << FREE_CAUSE_SHIFT;
	event.tid = at.tid;
	set_amount(&details, DETAIL_OWNER, at.tid != block->origin.tid ? block->origin.tid : 0);
	set_amount(&details, DETAIL_GC_CYCLES, gc_cycles);
	output.emit(output.context, &event, &details);
}
