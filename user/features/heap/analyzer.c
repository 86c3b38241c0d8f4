#include "features/heap/heap.h"

#include "analysis/results.h"

#define HEAP_ENTRY_COST 1024 /* as ENTRY_COST */
#define BYTES_FOR_SIGHTING (64 * KIB)
#define KIND_FLAGS \
	(3U << ALLOC_SPACE_SHIFT | ALLOC_IS_COLLECTED | ALLOC_IS_ARRAY | ALLOC_HAS_POINTERS)

static void deinit(void *state)
{
	struct heap *heap = state;

	keyed_vec_deinit(&heap->entries);
	vec_deinit(&heap->processes);
	map_deinit(&heap->running);
	keyed_vec_deinit(&heap->sites.list);
	histogram_deinit(&heap->gc_cycles.durations);
	histogram_deinit(&heap->gc_pauses.durations);
	for (enum heap_weight weight = 0; weight < HEAP_WEIGHTS; weight++)
		profile_deinit(&heap->profiles[weight]);
}

static u64 time_within(const struct heap *heap, u64 time)
{
	return time - min_u64(time, heap->began_at);
}

struct entry_key {
	u32 process; /* its index + 1 */
	u32 owner, labels, stack, text, flags;
};

static struct entry_key key_of(const struct event *alloc, u32 process)
{
	u32 flags = alloc->flags & (KIND_FLAGS | 7U << ALLOC_METHOD_SHIFT);

	return (struct entry_key){process,	alloc_owner(alloc), alloc->labels,
				  alloc->stack, alloc->text,	    flags};
}

static struct process_sums *process_of(struct heap *heap, const struct event *event)
{
	u64 key = pair_key(event->source, event->pid);

	if (!map_get(&heap->running, key)) {
		vec_push(&heap->processes, {0});
		map_put(&heap->running, key, heap->processes.count);
	}
	return &heap->processes.items[map_get(&heap->running, key) - 1];
}

static struct heap_entry *entry_of(struct heap *heap, const struct catalog *catalog,
				   const struct event *event, u32 thread)
{
	struct process_sums *process = process_of(heap, event);
	struct entry_key key = key_of(event, process - heap->processes.items + 1);
	struct heap_entry *entry = keyed_vec_get(
		&heap->entries, key,
		{thread, event->labels, event->stack, event->text, key.flags,
		 heap_site_of(&heap->sites, catalog, event), process->latest_entry, UINT64_MAX,
		 .sums.lacks_frees = !method_sees_frees(method_of(key.flags))});

	process->latest_entry = max_u64(process->latest_entry, entry - heap->entries.items + 1);
	return entry;
}

/* Call it before and after the heap changes. */
static void extend_curve(struct heap *heap, u64 time, bool is_after)
{
	struct heap_curve *curve = &heap->curve;

	for (; time / curve_step(curve) >= CURVE_POINTS; curve->doublings++) {
		for (size_t i = 0; i < curve->count; i++)
			curve->most[i / 2] =
				max_u64(curve->most[i], i % 2 ? curve->most[i / 2] : 0);
		curve->count = (curve->count + 1) / 2;
	}
	while (curve->count <= time / curve_step(curve))
		curve->most[curve->count++] = heap->held;
	if (is_after)
		curve->most[curve->count - 1] = max_u64(curve->most[curve->count - 1], heap->held);
}

/* An entry notes what it held at the peak when it next changes, so a new peak costs nothing. */
static void set_held(struct heap *heap, struct heap_entry *entry, u64 held, u64 time)
{
	if (space_of(entry->flags) != SPACE_HEAP || entry->sums.lacks_frees)
		return;
	entry->sums.at_peak = heap_entry_sums(heap, entry).at_peak;
	entry->peak_serial = heap->peak_serial;
	extend_curve(heap, time_within(heap, time), false);
	heap->held = add_saturating(heap->held - min_u64(heap->held, entry->held), held);
	entry->held = held;
	extend_curve(heap, time_within(heap, time), true);
	if (heap->held > heap->peak) {
		heap->peak = heap->held;
		heap->peak_time = time;
		heap->peak_serial++;
	}
}

struct heap_sums heap_entry_sums(const struct heap *heap, const struct heap_entry *entry)
{
	struct heap_sums sums = entry->sums;

	if (entry->peak_serial != heap->peak_serial)
		sums.at_peak = entry->held;
	return sums;
}

static void take_allocation(struct heap *heap, struct heap_entry *entry, const struct event *event)
{
	struct weight weight = {sample_count(event), event->value};
	u64 birth = time_within(heap, event->time);

	heap->methods |= 1U << method_of(event->flags);
	if (weight.count > 1 || method_of(event->flags) == METHOD_GROWTH) {
		heap->largest_step.count = max_u64(heap->largest_step.count, weight.count);
		heap->largest_step.amount = max_u64(heap->largest_step.amount, weight.amount);
	}
	heap->stacks++;
	heap->stack_ends[sample_stack_end(event)]++;
	weight_add(&entry->sums.allocated, weight);
	entry->first_birth = min_u64(entry->first_birth, event->time);
	if (space_of(event->flags) == SPACE_HEAP && method_of(event->flags) != METHOD_GROWTH)
		weight_add(&heap->sizes[octave_of(alloc_size(event))], weight);
	if (entry->sums.lacks_frees)
		return;
	weight_add(&entry->sums.live, weight);
	entry->sums.births += (double)birth * (double)weight.count;
	heap_sites_allocate(&heap->sites, entry->site, birth, weight.amount);
	set_held(heap, entry, add_saturating(entry->held, weight.amount), event->time);
}

static void count_lifetime(struct heap *heap, struct heap_sums *sums, const struct event *event,
			   u64 cycles)
{
	struct weight weight = {sample_count(event), event->value};

	if (cycles ? cycles == 1 : event->age < TEMPORARY_LIFETIME)
		add_to(&sums->temporaries, weight.count);
	if (space_of(event->flags) != SPACE_HEAP)
		return;
	weight_add(&heap->lifetimes[octave_of(event->age)], weight);
	if (cycles)
		weight_add(&heap->gc_lifetimes[octave_of(cycles)], weight);
}

static void take_free(struct heap *heap, struct heap_entry *entry, const struct event *event)
{
	struct heap_sums *sums = &entry->sums;
	struct weight weight = {min_u64(alloc_count(event), sums->live.count),
				min_u64(event->value, sums->live.amount)};
	u64 birth = time_within(heap, birth_of(event));
	u64 cycles = alloc_detail(event, DETAIL_GC_CYCLES);
	enum free_cause cause = free_cause_of(event);

	sums->live.count -= weight.count;
	sums->live.amount -= weight.amount;
	sums->births -= (double)birth * (double)weight.count;
	sums->frees += cause == FREED_BY_EXEC ? 0 : weight.count;
	if (cause == FREED)
		count_lifetime(heap, sums, event, cycles);
	/* What its first collection frees was garbage all along, and is no part of a trend. */
	heap_sites_free(&heap->sites, entry->site, birth,
			cycles == 1 ? birth : time_within(heap, event->time), weight.amount);
	set_held(heap, entry, entry->held - min_u64(entry->held, weight.amount), event->time);
}

static void update_entry(struct heap *heap, struct heap_entry *entry, const struct event *event)
{
	if (event->kind == EVENT_FREE && birth_of(event) < entry->first_birth) {
		heap->older_frees++;
		return;
	}
	(event->kind == EVENT_FREE ? take_free : take_allocation)(heap, entry, event);
	heap->latest_entry = entry - heap->entries.items + 1;
}

static void end_process(struct heap *heap, const struct event *event)
{
	for (u32 at = process_of(heap, event)->latest_entry; at;
	     at = heap->entries.items[at - 1].next_of_process)
		set_held(heap, &heap->entries.items[at - 1], 0, event->time);
	map_remove(&heap->running, pair_key(event->source, event->pid));
}

static void take_gc(struct heap *heap, const struct event *event)
{
	struct gc_sums *sums = event->flags & GC_IS_PAUSE ? &heap->gc_pauses : &heap->gc_cycles;

	histogram_add(&sums->durations, 1, event->value);
	add_to(&sums->total_ns, event->value);
	sums->max_ns = max_u64(sums->max_ns, event->value);
	if (sums == &heap->gc_pauses)
		return;

	struct process_sums *process = process_of(heap, event);

	/* A collection's sweep is sure to be over only when the next one begins. */
	process->swept_until = process->gc_began;
	process->gc_began =
		time_within(heap, event->time - min_u64(event->time, event->value)) ?: 1;
}

static void take(void *state, struct results *results, const struct event *event)
{
	struct heap *heap = state;

	if (event->kind == EVENT_GAP) {
		heap->has_gap |= heap->events;
		return;
	}

	u32 thread = tasks_thread_of(&results->tasks, event);

	heap->began_at = heap->events++ ? heap->began_at : event->time;
	heap->latest_entry = 0;
	if (event->kind == EVENT_HEAP_END)
		end_process(heap, event);
	else if (event->kind == EVENT_GC)
		take_gc(heap, event);
	else if (event->kind == EVENT_FREE && free_cause_of(event) == FREED_UNKNOWN)
		heap->older_frees++;
	else
		update_entry(heap, entry_of(heap, &results->catalog, event, thread), event);
}

void heap_sums_add(struct heap_sums *sums, struct heap_sums more)
{
	weight_add(&sums->allocated, more.allocated);
	weight_add(&sums->live, more.live);
	add_to(&sums->frees, more.frees);
	add_to(&sums->temporaries, more.temporaries);
	add_to(&sums->at_peak, more.at_peak);
	sums->births += more.births;
	sums->lacks_frees |= more.lacks_frees;
}

struct heap_sums heap_total(const struct heap *heap, enum memory_space space)
{
	struct heap_sums total = {0};

	vec_for_each(entry, &heap->entries)
		if (space_of(entry->flags) == space)
			heap_sums_add(&total, heap_entry_sums(heap, entry));
	return total;
}

/* UINT64_MAX if it has nothing that waits for a collector. */
static u64 sweep_time_of(const struct heap *heap, const struct heap_entry *entry)
{
	const struct entry_key *key =
		interner_data(&heap->entries.keys, entry - heap->entries.items);

	return awaits_collector(entry->flags) && entry->sums.live.count
		       ? heap->processes.items[key->process - 1].swept_until
		       : UINT64_MAX;
}

u64 *heap_sweep_times(const struct heap *heap)
{
	u64 *times = xcalloc(heap->sites.list.count, sizeof(*times));

	for (size_t site = 0; site < heap->sites.list.count; site++)
		times[site] = UINT64_MAX;
	vec_for_each(entry, &heap->entries)
		times[entry->site] = min_u64(times[entry->site], sweep_time_of(heap, entry));
	return times;
}

u64 heap_unswept_bytes(const struct heap *heap)
{
	auto_free u64 *times = heap_sweep_times(heap);
	u64 bytes = 0;

	for (u32 site = 0; site < heap->sites.list.count; site++)
		if (heap->sites.list.items[site].space == SPACE_HEAP)
			add_to(&bytes, site_unswept_bytes(&heap->sites, site, times[site]));
	return bytes;
}

bool heap_awaits_collection(const struct heap *heap)
{
	return vec_find(entry, &heap->entries, sweep_time_of(heap, entry) < FIRST_SLICE_WIDTH);
}

static bool is_empty(const void *heap)
{
	return !((const struct heap *)heap)->events;
}

static void scale_weight(struct weight *weight, double factor)
{
	scale_up(&weight->count, factor);
	scale_up(&weight->amount, factor);
}

static void scale(void *state, double factor)
{
	struct heap *heap = state;

	vec_for_each(entry, &heap->entries)
		scale_weight(&entry->sums.allocated, factor);
	for (size_t i = 0; i < ARRAY_SIZE(heap->sizes); i++)
		scale_weight(&heap->sizes[i], factor);
	heap->profiles_as_of = 0;
}

/* An entry is in the profile of what was allocated, and in that of what is alive. */
static void footprint(const void *heap, struct footprint *sum)
{
	size_t count = ((const struct heap *)heap)->entries.count;

	sum->bytes += count * HEAP_ENTRY_COST;
	sum->entries += 2 * count;
}

static u64 cost(const void *state, struct results *results, const struct event *alloc)
{
	const struct heap *heap = state;
	struct entry_key key =
		key_of(alloc, map_get(&heap->running, pair_key(alloc->source, alloc->pid)));
	u32 index = interner_find(&heap->entries.keys, &key, sizeof(key));

	/* An allocation that is older than the entry was given a shorter stack. */
	if (index == NOT_INTERNED ||
	    (alloc->kind == EVENT_FREE && birth_of(alloc) < heap->entries.items[index].first_birth))
		return HEAP_ENTRY_COST;
	return 0;
}

static u32 charged_stack(const struct catalog *catalog, const struct event *alloc)
{
	return allocating_caller(catalog, alloc->stack, alloc->flags);
}

static u64 occurrences(const struct event *alloc)
{
	return 1 + alloc->value / BYTES_FOR_SIGHTING;
}

static const char *advise_on_overhead(const struct run *run)
{
	return run_alloc_modes(run) & ALLOC_EXACT ? "--alloc=sampled costs far less" : NULL;
}

const struct analyzer heap_analyzer = {
	sizeof(struct heap),
	KIND_BIT(EVENT_ALLOCATION) | KIND_BIT(EVENT_FREE) | KIND_BIT(EVENT_HEAP_END) |
		KIND_BIT(EVENT_GC) | KIND_BIT(EVENT_GAP),
	take,
	.deinit = deinit,
	.is_empty = is_empty,
	.scale = scale,
	.weights = (const struct weight_type *const[]){&heap_weights[ALLOC_SPACE],
						       &heap_weights[ALLOC_OBJECTS],
						       &heap_weights[INUSE_SPACE],
						       &heap_weights[INUSE_OBJECTS], NULL},
	.create_checker = create_heap_checker,
	.footprint = footprint,
	.cost = cost,
	.charged_stack = charged_stack,
	.occurrences = occurrences,
	.advise_on_overhead = advise_on_overhead,
};
