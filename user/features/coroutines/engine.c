#include "features/coroutines/engine.h"

#include "features/awaits/awaits.h"

#include "features/coroutines/coroutines.h"

#define EPOCH_SHIFT 30 /* about a second */
#define LONG_WAIT NS_PER_SECOND
#define MAX_NESTING 1024
#define MAX_ANCESTOR_LOCATIONS 256
#define MAX_LINEAGES 100000

struct open_run {
	struct coroutine *coroutine;
	u64 began, nested_ns, wake_delay_ns;
	u32 drops;
	bool is_first;
	hot_stack_list hot;
	u64 queued_ns;
};

struct running_thread {
	VEC(struct open_run) runs;
	u32 kept_location; /* see KEEPS_THREAD */
};

static u32 make_lineage(struct catalog *catalog, u32 parent, u32 location, size_t limit)
{
	u64 ancestors[MAX_ANCESTOR_LOCATIONS];
	size_t count = 0;
	u32 lineage = 0;

	for (u32 at = parent; at && count < limit; at = catalog_stack(catalog, at).caller)
		if (catalog_stack(catalog, at).frame != location)
			ancestors[count++] = catalog_stack(catalog, at).frame;
	sort_items(ancestors, count, sizeof(*ancestors), compare_leading_u64);
	for (size_t i = 0; i < count; i++)
		lineage = catalog_add_stack(catalog, lineage, ancestors[i]);
	return catalog_add_stack(catalog, lineage, location);
}

/* `parent` is a lineage, or 0. */
static u32 lineage_of(struct lineages *lineages, u32 parent, u32 location)
{
	u32 lineage = map_get(&lineages->known, pair_key(parent, location));

	if (lineage)
		return lineage;

	bool is_full = lineages->known.count == MAX_LINEAGES;
	u32 depth = catalog_stack(lineages->catalog, parent).depth;
	size_t limit = is_full || depth > MAX_ANCESTOR_LOCATIONS ? 1 : MAX_ANCESTOR_LOCATIONS;

	lineages->is_cut_short |= depth > limit;
	lineage = make_lineage(lineages->catalog, parent, location, limit);
	if (!is_full)
		map_put(&lineages->known, pair_key(parent, location), lineage);
	return lineage;
}

static u64 key_of(u32 runtime, u64 id)
{
	return id + runtime * 0x9e3779b97f4a7c15;
}

static u32 location_of(const struct coroutine_engine *engine, const struct coroutine *coroutine)
{
	return catalog_stack(engine->lineages->catalog, coroutine->lineage).frame;
}

static struct location *location_state(struct coroutine_engine *engine,
				       const struct coroutine *coroutine)
{
	struct location *location =
		map_get_or_new(&engine->locations, location_of(engine, coroutine), struct location);

	location->runtime = location->runtime ?: coroutine->runtime;
	return location;
}

static void count_live(struct coroutine_engine *engine, const struct coroutine *coroutine,
		       int change)
{
	struct location *location = location_state(engine, coroutine);

	location->live += change;
	location->has_changed = true;
}

static struct event event_about(const struct coroutine *coroutine, enum event_kind kind, u64 time,
				u32 tid)
{
	return (struct event){.time = time,
			      .kind = kind,
			      .tid = tid,
			      .stack = coroutine->lineage,
			      .labels = coroutine->labels,
			      .text = coroutine->runtime};
}

static void emit_plain(struct coroutine_engine *engine, struct event event)
{
	struct details none;

	none.present = 0;
	engine->emit(engine->context, &event, &none);
}

static bool is_stall(struct coroutine_engine *engine, const struct coroutine *coroutine, u64 own_ns,
		     u64 time)
{
	if (engine->slower_than_ns)
		return own_ns >= engine->slower_than_ns;

	struct location *location = location_state(engine, coroutine);
	size_t at = 0;

	if (location->epoch != time >> EPOCH_SHIFT)
		memset(location->longest, 0, sizeof(location->longest));
	location->epoch = time >> EPOCH_SHIFT;
	if (own_ns <= location->longest[0])
		return own_ns >= USUAL_STALL_NS;
	for (; at + 1 < STALLS_KEPT && own_ns > location->longest[at + 1]; at++)
		location->longest[at] = location->longest[at + 1];
	location->longest[at] = own_ns;
	return true;
}

static void emit_run(struct coroutine_engine *engine, const struct open_run *run, u32 tid, u64 time)
{
	struct catalog *catalog = engine->lineages->catalog;
	struct coroutine *coroutine = run->coroutine;
	struct event event = event_about(coroutine, EVENT_RUN, time, tid);
	u64 nested_ns = min_u64(run->nested_ns, time - run->began),
	    own_ns = time - run->began - nested_ns;
	bool stalls = is_stall(engine, coroutine, own_ns, time);
	struct hot_stack hottest =
		stalls || !event.labels ? hottest_stack(&run->hot, catalog) : (struct hot_stack){0};
	struct details details;

	coroutine->exec_ns += own_ns;
	event.value = time - run->began;
	event.labels = event.labels ?: hottest.labels;
	details.present = 0;
	set_amount(&details, DETAIL_CHILDREN_NS, nested_ns);
	set_amount(&details, DETAIL_EARLIER_EXEC_NS, coroutine->exec_ns - own_ns);
	set_amount(&details, DETAIL_WAKE_DELAY_NS, run->wake_delay_ns);
	set_amount(&details, DETAIL_BIRTH, run->is_first ? coroutine->serial : 0);

	struct event stall = event;

	engine->emit(engine->context, &event, &details);
	if (!stalls)
		return;
	/* If waiting for a CPU made it a stall, where it was preempted or sampled is chance. */
	if (own_ns >= USUAL_STALL_NS && own_ns < run->queued_ns + USUAL_STALL_NS)
		hottest = (struct hot_stack){catalog_add_mark(catalog, 0, STALL_FOR_CPU),
					     .flags = STACK_COMPLETE};
	stall.kind = EVENT_STALL;
	stall.stack = catalog_add_stack(catalog, hottest.stack, location_of(engine, coroutine));
	stall.flags = hottest.flags & SAMPLE_END_MASK;
	details.present = 0;
	set_amount(&details, DETAIL_CHILDREN_NS, nested_ns);
	engine->emit(engine->context, &stall, &details);
}

/* Returns when it ended. */
static u64 end_innermost(struct coroutine_engine *engine, struct running_thread *thread, u64 time,
			 bool counts, u32 drops)
{
	struct open_run *run = &thread->runs.items[--thread->runs.count];
	struct coroutine *coroutine = run->coroutine;

	time = max_u64(time, run->began);
	if (counts && run->drops == drops)
		emit_run(engine, run, coroutine->runner, time);
	if (thread->runs.count)
		vec_last(&thread->runs)->nested_ns += time - run->began;
	vec_deinit(&run->hot);
	coroutine->runner = 0;
	coroutine->since = time;
	coroutine->drops = drops;
	return time;
}

/* Those within it continue, as new runs. */
static void end_run(struct coroutine_engine *engine, struct coroutine *coroutine, u64 time,
		    bool counts, u32 drops)
{
	u32 tid = coroutine->runner;
	struct running_thread *thread = tid ? map_get_pointer(&engine->threads, tid) : NULL;

	if (!thread || !thread->runs.items)
		return;

	size_t count = thread->runs.count;

	while (coroutine->runner)
		time = end_innermost(engine, thread, time,
				     counts || vec_last(&thread->runs)->coroutine != coroutine,
				     drops);
	while (thread->runs.count + 1 < count) {
		struct open_run *run = &thread->runs.items[thread->runs.count++];

		*run = (struct open_run){run[1].coroutine, time, .drops = drops};
		run->coroutine->runner = tid;
	}
}

static u32 wait_site_of(struct lineages *lineages, const struct coroutine *coroutine)
{
	u64 known = map_get(&lineages->sites, coroutine->chain);

	if (!known) {
		known = (u64)wait_site_in(lineages->catalog, coroutine->chain) + 1;
		map_put(&lineages->sites, coroutine->chain, known);
	}
	return coroutine->wait_site ?: known - 1;
}

/* The event has its time, thread and flags. */
static void emit_wait(struct coroutine_engine *engine, const struct coroutine *coroutine,
		      struct event event)
{
	const u32 frames[] = {wait_site_of(engine->lineages, coroutine),
			      location_of(engine, coroutine)};

	event.value = event.time - min_u64(event.time, coroutine->since);
	event.text = coroutine->reason;
	event.stack = catalog_add_frames(engine->lineages->catalog, coroutine->chain, frames,
					 ARRAY_SIZE(frames));
	emit_plain(engine, event);
}

static void end_wait(struct coroutine_engine *engine, struct coroutine *coroutine, u64 time,
		     u32 tid, u32 drops)
{
	if (coroutine->is_waiting && coroutine->drops == drops)
		emit_wait(engine, coroutine, event_about(coroutine, EVENT_AWAIT, time, tid));
	coroutine->is_waiting = false;
}

/* Or a task that hangs would be missing from every window but the last. */
static void report_long_waits(struct coroutine_engine *engine, u64 time)
{
	map_for_each_pointer(struct coroutine, coroutine, &engine->coroutines) {
		if (!coroutine->is_waiting || coroutine->drops != engine->drops ||
		    coroutine->since + LONG_WAIT > time)
			continue;

		struct event event = event_about(coroutine, EVENT_AWAIT, time, 0);

		event.flags = AWAIT_GOES_ON;
		emit_wait(engine, coroutine, event);
		coroutine->since = time;
	}
}

static void forget(struct coroutine_engine *engine, struct coroutine *coroutine)
{
	count_live(engine, coroutine, -1);
	map_remove(&engine->coroutines, key_of(coroutine->runtime, coroutine->id));
	free(coroutine);
}

static void emit_life(struct coroutine_engine *engine, const struct coroutine *coroutine,
		      enum life_event what, const struct transition *at)
{
	struct event event = event_about(coroutine, EVENT_COROUTINE, at->time, at->tid);
	struct details details;

	event.flags = what << LIFE_EVENT_SHIFT;
	details.present = 0;
	if (what == LIFE_CREATED && coroutine->awaits_first_run)
		set_amount(&details, DETAIL_BIRTH, coroutine->serial);
	else if (what >= LIFE_COMPLETED && coroutine->created_at)
		event.value =
			max_u64(coroutine->since, coroutine->created_at) - coroutine->created_at;
	engine->emit(engine->context, &event, &details);
}

static void finish(struct coroutine_engine *engine, struct coroutine *coroutine,
		   enum life_event what, const struct transition *at)
{
	end_run(engine, coroutine, at->time, true, at->drops);
	end_wait(engine, coroutine, at->time, at->tid, at->drops);
	coroutine->since = at->time;
	emit_life(engine, coroutine, what, at);
	forget(engine, coroutine);
}

static struct open_run *innermost_run(const struct coroutine_engine *engine, u32 tid)
{
	const struct running_thread *thread = map_get_pointer(&engine->threads, tid);

	return thread && thread->runs.count ? vec_last(&thread->runs) : NULL;
}

static u32 unknown_location(struct catalog *catalog, bool is_new)
{
	u32 name = catalog_add_string(catalog, is_new ? "[unknown]" : "[older than the attach]");

	return catalog_add_frame(catalog, (struct frame){.name = name});
}

/* NULL if there are too many. */
static struct coroutine *add(struct coroutine_engine *engine, const struct transition *at)
{
	bool is_new = at->kind == TRANSITION_CREATED;
	const struct open_run *parent = is_new ? innermost_run(engine, at->tid) : NULL;

	if (engine->coroutines.count == MAX_LIVE_COROUTINES) {
		engine->refused++;
		return NULL;
	}

	u32 ancestors = parent ? parent->coroutine->lineage : 0;
	u32 location = at->location ?: unknown_location(engine->lineages->catalog, is_new);
	struct coroutine *coroutine = xmalloc(sizeof(*coroutine));

	*coroutine = (struct coroutine){
		at->id,
		++engine->serial,
		is_new ? at->time : 0,
		.since = at->time,
		.woken_at = is_new && at->flags & IS_READY ? at->time : 0,
		.runtime = at->runtime,
		.lineage = lineage_of(engine->lineages, ancestors, location),
		.labels = at->labels,
		.spawner = at->spawner
				   ?: parent ? location_of(engine, parent->coroutine)
					     : 0,
		.drops = at->drops,
		.awaits_first_run = parent};
	map_put_pointer(&engine->coroutines, key_of(at->runtime, at->id), coroutine);
	count_live(engine, coroutine, 1);
	emit_life(engine, coroutine, is_new ? LIFE_CREATED : LIFE_ADOPTED, at);
	return coroutine;
}

static struct coroutine *innermost_of(const struct running_thread *thread, u32 runtime)
{
	for (size_t i = thread ? thread->runs.count : 0; i--;)
		if (thread->runs.items[i].coroutine->runtime == runtime)
			return thread->runs.items[i].coroutine;
	return NULL;
}

static void make_room(struct coroutine_engine *engine, struct running_thread *thread,
		      const struct transition *at)
{
	bool displaces = at->flags & (TAKES_THREAD | DISOWNS_OUTER);
	struct coroutine *other = displaces ? innermost_of(thread, at->runtime) : NULL;
	bool is_scheduler =
		other && at->flags & DISOWNS_OUTER && vec_last(&thread->runs)->drops == at->drops;

	if (other)
		end_run(engine, other, at->time, !is_scheduler, at->drops);
	if (is_scheduler)
		forget(engine, other);
	/* So deep, the program has been leaving out its pauses. */
	if (thread->runs.count == MAX_NESTING)
		while (thread->runs.count)
			end_innermost(engine, thread, at->time, false, at->drops);
}

static void start_run(struct coroutine_engine *engine, struct coroutine *coroutine,
		      const struct transition *at)
{
	struct running_thread *thread =
		map_get_or_new(&engine->threads, at->tid, struct running_thread);
	bool is_first = coroutine->awaits_first_run && !(at->flags & STARTS_CREATION);
	bool knows_delay =
		coroutine->woken_at && coroutine->drops == at->drops && !coroutine->runner;
	u64 delay_ns = knows_delay ? at->time - min_u64(at->time, coroutine->woken_at) : 0;

	if (coroutine->runner == at->tid && vec_last(&thread->runs)->drops == at->drops)
		return;
	end_run(engine, coroutine, at->time, true, at->drops);
	end_wait(engine, coroutine, at->time, at->tid, at->drops);
	make_room(engine, thread, at);
	vec_push(&thread->runs, {coroutine, at->time, 0, delay_ns, at->drops, is_first});
	thread->kept_location = 0;
	coroutine->runner = at->tid;
	coroutine->woken_at = 0;
	coroutine->awaits_first_run &= !is_first;
}

static void begin_wait(struct coroutine *coroutine, const struct transition *at)
{
	coroutine->since = at->flags & RESTATES ? coroutine->since : at->time;
	coroutine->woken_at = coroutine->woken_at || at->flags & IS_READY ? at->time : 0;
	coroutine->reason = at->reason;
	coroutine->chain = at->chain;
	coroutine->wait_site = at->wait_site;
	coroutine->is_waiting = at->reason || at->chain;
	coroutine->awaits_others = at->flags & AWAITS_OTHERS;
}

static void pause_run(struct coroutine_engine *engine, struct coroutine *coroutine,
		      const struct transition *at)
{
	/* Another thread can resume it before the first has reported the pause. */
	if (coroutine->runner && coroutine->runner != at->tid)
		return;
	if (coroutine->runner)
		coroutine->labels = at->labels;
	else if (!(at->flags & RESTATES))
		end_wait(engine, coroutine, at->time, at->tid, at->drops);
	end_run(engine, coroutine, at->time, true, at->drops);
	map_get_or_new(&engine->threads, at->tid, struct running_thread)->kept_location =
		at->flags & KEEPS_THREAD ? location_of(engine, coroutine) : 0;
	begin_wait(coroutine, at);
}

static void wake(struct coroutine_engine *engine, struct coroutine *coroutine,
		 const struct transition *at)
{
	end_wait(engine, coroutine, at->time, at->tid, at->drops);
	if (!coroutine->woken_at || coroutine->drops != at->drops)
		coroutine->woken_at = at->time;
	coroutine->drops = at->drops;
}

static void relocate(struct coroutine_engine *engine, struct coroutine *coroutine, u32 location)
{
	u32 ancestors = catalog_stack(engine->lineages->catalog, coroutine->lineage).caller;

	count_live(engine, coroutine, -1);
	coroutine->lineage = lineage_of(engine->lineages, ancestors, location);
	count_live(engine, coroutine, 1);
}

static struct coroutine *find_or_add(struct coroutine_engine *engine, const struct transition *at)
{
	struct coroutine *known = map_get_pointer(&engine->coroutines, key_of(at->runtime, at->id));

	if (known && at->flags & RELOCATES)
		relocate(engine, known, at->location);

	bool is_other = known && at->location && at->location != location_of(engine, known) &&
			at->drops != known->drops;

	if (known && at->kind != TRANSITION_CREATED && !is_other)
		return known;
	/* Its ID is in use again, so it has finished: at its last transition, for all we know. */
	if (known) {
		end_run(engine, known, at->time, true, at->drops);
		emit_life(engine, known, LIFE_COMPLETED, at);
		forget(engine, known);
	}
	if (at->kind == TRANSITION_CREATED || at->kind == TRANSITION_RUNNING ||
	    at->flags & PROVES_ALIVE)
		return add(engine, at);
	return NULL;
}

void coroutines_expect(struct coroutine_engine *engine, const struct transition *pause)
{
	*map_get_or_new(&engine->older, key_of(pause->runtime, pause->id), struct transition) =
		*pause;
}

static void adopt_older(struct coroutine_engine *engine)
{
	map_for_each_pointer(const struct transition, pause, &engine->older) {
		struct coroutine *coroutine = coroutines_find(engine, pause->runtime, pause->id)
						      ? NULL
						      : add(engine, pause);

		if (coroutine)
			begin_wait(coroutine, pause);
	}
	map_destroy(&engine->older, free);
}

static void follow_older(struct coroutine_engine *engine, const struct transition *at)
{
	u64 key = key_of(at->runtime, at->id);

	if (at->time >= engine->listed_at) {
		adopt_older(engine);
		return;
	}
	free(map_get_pointer(&engine->older, key));
	map_remove(&engine->older, key);
}

void coroutines_take(struct coroutine_engine *engine, const struct transition *at)
{
	engine->drops = at->drops;
	if (engine->older.count)
		follow_older(engine, at);
	if (at->kind == TRANSITION_STILLBORN) {
		struct coroutine born = {.runtime = at->runtime,
					 .lineage = lineage_of(engine->lineages, 0, at->location),
					 .labels = at->labels};

		count_live(engine, &born, 0);
		emit_life(engine, &born, LIFE_STILLBORN, at);
		return;
	}

	struct coroutine *coroutine = find_or_add(engine, at);

	if (!coroutine || at->kind == TRANSITION_CREATED)
		return;
	if (at->kind == TRANSITION_WOKEN) {
		wake(engine, coroutine, at);
	} else if (at->kind == TRANSITION_RUNNING) {
		start_run(engine, coroutine, at);
	} else if (at->kind == TRANSITION_PAUSED) {
		pause_run(engine, coroutine, at);
	} else {
		coroutine->labels = coroutine->runner == at->tid ? at->labels : coroutine->labels;
		finish(engine, coroutine, LIFE_COMPLETED + at->kind - TRANSITION_COMPLETED, at);
	}
}

bool coroutines_running(const struct coroutine_engine *engine, u32 tid, u32 runtime, u64 *id)
{
	const struct coroutine *coroutine =
		innermost_of(map_get_pointer(&engine->threads, tid), runtime);

	if (coroutine)
		*id = coroutine->id;
	return coroutine;
}

const struct coroutine *coroutines_find(const struct coroutine_engine *engine, u32 runtime, u64 id)
{
	return map_get_pointer(&engine->coroutines, key_of(runtime, id));
}

const struct coroutine *coroutines_on(const struct coroutine_engine *engine, u32 tid)
{
	const struct open_run *run = innermost_run(engine, tid);

	return run ? run->coroutine : NULL;
}

u32 coroutines_location_of(const struct coroutine_engine *engine, u32 runtime, u64 id)
{
	const struct coroutine *known = coroutines_find(engine, runtime, id);

	return known ? location_of(engine, known) : 0;
}

u32 coroutines_location_on(const struct coroutine_engine *engine, u32 tid)
{
	const struct running_thread *thread = map_get_pointer(&engine->threads, tid);

	if (!thread)
		return 0;
	return thread->runs.count ? location_of(engine, vec_last(&thread->runs)->coroutine)
				  : thread->kept_location;
}

void coroutines_observe(struct coroutine_engine *engine, const struct event *event, bool is_queued)
{
	struct open_run *run = innermost_run(engine, event->tid);

	if (run && is_queued)
		run->queued_ns += event->value;
	else if (run)
		hot_stacks_add(&run->hot, (struct hot_stack){event->stack, event->labels,
							     event->flags, event->value});
}

static void end_thread(struct coroutine_engine *engine, struct running_thread *thread, u64 time,
		       u32 drops)
{
	while (thread->runs.count)
		end_innermost(engine, thread, time, true, drops);
	vec_deinit(&thread->runs);
	free(thread);
}

void coroutines_end_thread(struct coroutine_engine *engine, u32 tid, u64 time, u32 drops)
{
	struct running_thread *thread = map_get_pointer(&engine->threads, tid);

	if (thread)
		end_thread(engine, thread, time, drops);
	map_remove(&engine->threads, tid);
}

void coroutines_count(struct coroutine_engine *engine, u64 time)
{
	if (time >= engine->listed_at)
		adopt_older(engine);
	report_long_waits(engine, time);
	map_for_each(slot, &engine->locations) {
		struct location *location = map_slot_pointer(slot);

		if (location->live || location->has_changed)
			emit_plain(
				engine,
				(struct event){.time = time,
					       .value = location->live,
					       .kind = EVENT_CENSUS,
					       .flags = engine->listed_at ? CENSUS_HAS_OLDER : 0,
					       .stack = lineage_of(engine->lineages, 0, slot->key),
					       .text = location->runtime});
		location->has_changed = false;
	}
}

void coroutines_end_all(struct coroutine_engine *engine, u64 time, u32 drops)
{
	adopt_older(engine);
	map_for_each(slot, &engine->threads)
		end_thread(engine, map_slot_pointer(slot), time, drops);
	map_for_each_pointer(struct coroutine, coroutine, &engine->coroutines)
		end_wait(engine, coroutine, time, 0, drops);
	coroutines_count(engine, time);
	map_deinit(&engine->threads);
	map_destroy(&engine->coroutines, free);
	map_destroy(&engine->locations, free);
}
