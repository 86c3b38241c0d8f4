/* Hands the hits of runtimes' hooks to their decoders, and the engine's events on. */
#include "model/own_labels.h"
#include "pipeline/live_losses.h"
#include "pipeline/traced_process.h"

#define CENSUS_INTERVAL NS_PER_SECOND

static void deliver_event(void *context, struct event *event, struct details *details)
{
	struct traced_process *process = context;
	struct live_probes *probes = process->probes;
	bool is_brief =
		event->kind != EVENT_STALL && event->kind != EVENT_CENSUS &&
		probes->request->slower_than_ns &&
		(event->kind != EVENT_RUN || event->value < probes->request->slower_than_ns);

	event->pid = process->pid;
	event->tid = event->tid ?: process->pid;
	if (event->kind == EVENT_AWAIT || is_brief) {
		call_sums_add(&probes->sums, event, details);
	} else if (event->kind == EVENT_RUN) {
		deliver_traced(probes, event, details);
	} else {
		event->payload = encode_details(details, &probes->payload);
		probes->deliver(probes->context, event);
	}
}

void take_hook(struct traced_process *process, const struct probe_hit *hit)
{
	struct live_probes *probes = process->probes;
	struct hooked_process *hooked = &process->coroutines;
	struct hook_hit hook = hook_hit_of(hit);

	if (!hooked->namer) {
		probes->lineages.catalog = probes->names.namer->catalog;
		*hooked =
			(struct hooked_process){{&probes->lineages, probes->request->slower_than_ns,
						 deliver_event, process},
						probes->names.namer,
						&probes->marked,
						.pid = process->pid};
	}
	hooked->space = &live_process_of(probes->tasks, &hit->record->header)->space;
	hook.labels = own_labels_at(probes, hit);

	bool had_unseen = hooked->unseen;

	decode_hook(hooked, &hook);
	if (hooked->unseen && !had_unseen)
		live_losses_add(probes->context, LOSS_UNSEEN_COROUTINES, process->pid,
				hooked->unseen);
}

static u32 with_coroutine(struct live_probes *probes, u32 labels, u32 location)
{
	struct catalog *catalog = probes->names.namer->catalog;
	u32 joined = map_get(&probes->coroutine_labels, pair_key(labels, location));
	struct label_pair pairs[MAX_LABELS];
	size_t count;

	if (joined)
		return joined;

	const struct label_pair *own = catalog_labels(catalog, labels, &count);

	count = min_u64(count, MAX_LABELS - 1);
	memcpy(pairs, own, count * sizeof(*own));
	pairs[count] = (struct label_pair){catalog_add_string(catalog, COROUTINE_KEY),
					   catalog_frame(catalog, location)->name};
	joined = catalog_add_labels(catalog, pairs, count + 1);
	map_put(&probes->coroutine_labels, pair_key(labels, location), joined);
	return joined;
}

u32 attributed_labels(struct live_probes *probes, u32 pid, u32 tid, u32 labels)
{
	const struct traced_process *process = map_get_pointer(&probes->processes, pid);
	u32 location = process ? coroutines_location_on(&process->coroutines.engine, tid) : 0;

	return location ? with_coroutine(probes, labels, location) : labels;
}

void live_probes_attribute(struct live_probes *probes, struct event *event)
{
	struct traced_process *process = map_get_pointer(&probes->processes, event->pid);

	if (!process)
		return;
	/* To wait for a CPU is no doing of the code that was interrupted. */
	if (event->kind == EVENT_CPU_SAMPLE ||
	    (event->kind == EVENT_WAIT && wait_kind_of(event) == WAIT_BLOCKED))
		coroutines_observe(&process->coroutines.engine, event->tid,
				   (struct hot_stack){event->stack, event->labels, event->flags,
						      event->value});
	else if (event->kind == EVENT_WAIT)
		coroutines_observe_queue(&process->coroutines.engine, event->tid, event->value);
	event->labels = attributed_labels(probes, event->pid, event->tid, event->labels);
}

void account_for_coroutines(struct live_probes *probes, struct traced_process *process, u64 time)
{
	struct coroutine_engine *engine = &process->coroutines.engine;

	if (engine->refused)
		probes->deliver(probes->context, &(struct event){.time = time,
								 .value = engine->refused,
								 .kind = EVENT_LOSS,
								 .flags = LOSS_UNTRACKED_COROUTINE,
								 .pid = process->pid,
								 .tid = process->pid});
	engine->refused = 0;
	if (probes->lineages.is_cut_short)
		namer_note(probes->names.namer,
			   xstrdup("coroutines descend from each other in too many ways, so the "
				   "time of some "
				   "counts only for their parents, and not for earlier ancestors"));
}

void count_coroutines(struct live_probes *probes, u64 time)
{
	if (time < probes->counted_at + CENSUS_INTERVAL)
		return;
	probes->counted_at = time;
	map_for_each(slot, &probes->processes) {
		struct traced_process *process = map_slot_pointer(slot);

		coroutines_count(&process->coroutines.engine, time);
		account_for_coroutines(probes, process, time);
	}
}
