#include "pipeline/live_state.h"

static void deliver(struct live *live, struct event loss, const char *note)
{
	loss.kind = EVENT_LOSS;
	live_deliver(live, &loss);
	if (*note)
		live_deliver(live, &(struct event){.time = loss.time,
						   .kind = EVENT_NOTE,
						   .text = catalog_add_string(
							   &live->stream->results.catalog, note)});
}

void pipeline_emit_loss(struct pipeline *pipeline, enum loss_cause cause, u64 count, u64 time)
{
	if (count)
		pipeline_emit(pipeline,
			      &(struct event){time, count, .kind = EVENT_LOSS, .flags = cause},
			      NULL);
}

void pipeline_report_unseen(struct pipeline *pipeline, enum loss_cause cause, u32 pid,
			    const char *note)
{
	struct live *live = live_of(pipeline);
	struct event loss = {unix_time(live, live->reached), 1, .flags = cause};

	if (map_get(&live->losses.notes, pair_key(pid, cause))) {
		if (*note)
			live_deliver_own_note(live, note);
		return;
	}
	if (loss_lasts(cause))
		map_put_pointer(&live->losses.notes, pair_key(pid, cause), xstrdup(note));
	deliver(live, loss, note);
}

void live_losses_repeat(struct live *live, u64 time)
{
	map_for_each(slot, &live->losses.notes)
		deliver(live, (struct event){unix_time(live, time), 1, .flags = (u32)slot->key},
			map_slot_pointer(slot));
}

void live_losses_forget(struct live_losses *losses, u32 pid)
{
	for (enum loss_cause cause = 0; losses->notes.count && cause < LOSS_CAUSE_LIMIT; cause++) {
		free(map_get_pointer(&losses->notes, pair_key(pid, cause)));
		map_remove(&losses->notes, pair_key(pid, cause));
	}
}

void live_losses_deinit(struct live_losses *losses)
{
	map_destroy(&losses->notes, free);
}
