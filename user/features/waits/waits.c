#include "features/waits/waits.h"

static void prolong_block(struct waits *waits, struct open_block part)
{
	u64 found = map_get(&waits->open_by_thread, part.thread);

	if (found) {
		part.ns = add_saturating(part.ns, waits->open.items[found - 1].ns);
		waits->open.items[found - 1] = part;
	} else {
		vec_push(&waits->open, part);
		map_put(&waits->open_by_thread, part.thread, waits->open.count);
	}
}

/* All of a block goes to its waker, who is known only at its end. */
static void end_block(struct waits *waits, u32 thread, u32 waker)
{
	u64 found = map_get(&waits->open_by_thread, thread);
	struct open_block *block = found ? &waits->open.items[found - 1] : NULL;

	if (block && block->ns) {
		profile_add(&waits->woken,
			    (struct profile_entry){thread, waker, block->stack, {0, block->ns}});
		block->ns = 0;
	}
	if (!map_get(&waits->first_wakers, thread))
		map_put(&waits->first_wakers, thread, (u64)waker + 1);
}

void waits_take(struct waits *waits, const struct event *wait, u32 thread)
{
	struct profile_entry entry = profile_entry_of(wait, thread);

	profile_add(&waits->by_kind[wait_kind_of(wait)], entry);
	if (wait_kind_of(wait) != WAIT_BLOCKED)
		return;
	if (wait->flags & WAIT_GOES_ON) {
		prolong_block(waits, (struct open_block){thread, wait->stack, wait->value});
		return;
	}
	end_block(waits, thread, wait->text);
	entry.labels = wait->text;
	profile_add(&waits->woken, entry);
}

void waits_append(struct waits *waits, const struct waits *later)
{
	for (enum wait_kind kind = 0; kind < WAIT_KIND_LIMIT; kind++)
		profile_add_all(&waits->by_kind[kind], &later->by_kind[kind]);
	profile_add_all(&waits->woken, &later->woken);
	map_for_each(slot, &later->first_wakers)
		end_block(waits, slot->key, slot->value - 1);
	vec_for_each(block, &later->open)
		if (block->ns)
			prolong_block(waits, *block);
}

void waits_deinit(struct waits *waits)
{
	for (enum wait_kind kind = 0; kind < WAIT_KIND_LIMIT; kind++)
		profile_deinit(&waits->by_kind[kind]);
	profile_deinit(&waits->woken);
	vec_deinit(&waits->open);
	map_deinit(&waits->open_by_thread);
	map_deinit(&waits->first_wakers);
}
