#include "pipeline/stack_copies.h"

/* A sample that has not come after this long was lost. */
#define MAX_WAIT (2 * NS_PER_SECOND)

static u64 key_of(const struct record_header *record)
{
	return record->time << 16 | record->cpu;
}

static void destroy(struct stack_copy *copy)
{
	if (copy)
		vec_deinit(&copy->pages);
	free(copy);
}

void stack_copies_deinit(struct stack_copies *copies)
{
	map_destroy(&copies->open, destroy);
	destroy(copies->spare);
}

static void sweep(struct stack_copies *copies, u64 now)
{
	struct map kept = {0};

	map_for_each(slot, &copies->open) {
		struct stack_copy *copy = map_slot_pointer(slot);

		if (copy->handover.header.time + MAX_WAIT < now)
			destroy(copy);
		else
			map_put_pointer(&kept, slot->key, copy);
	}
	map_deinit(&copies->open);
	copies->open = kept;
	copies->swept_at = now;
}

void stack_copies_add(struct stack_copies *copies, const struct record_header *record)
{
	if (record->time > copies->swept_at + MAX_WAIT)
		sweep(copies, record->time);

	struct stack_copy *copy = map_get_pointer(&copies->open, key_of(record));

	if (record->kind == RECORD_STACK_PAGE) {
		if (copy)
			vec_push(&copy->pages, *(const struct stack_page_record *)record);
		return;
	}
	if (!copy) {
		copy = copies->spare ?: NEW(struct stack_copy);
		copies->spare = NULL;
		map_put_pointer(&copies->open, key_of(record), copy);
	}
	copy->handover = *(const struct handover_record *)record;
	copy->pages.count = 0;
}

const struct stack_copy *stack_copies_take(struct stack_copies *copies,
					   const struct record_header *sample)
{
	struct stack_copy *copy = map_get_pointer(&copies->open, key_of(sample));

	if (!copy)
		return NULL;
	map_remove(&copies->open, key_of(sample));
	destroy(copies->spare);
	return copies->spare = copy;
}
