/* Keeps each process's live allocations, hands hits to the runtimes' hooks, and their events on. */
#include <xxhash.h>

#include "base/text.h"
#include "features/heap/heap.h"
#include "features/heap/hooks.h"

#define MAX_ALLOCATOR_DEPTH 8
#define MAX_BEGUN_CALLS 1000000 /* there can be so many only if their ends were missed */
#define MAX_STORED 40000000
/* Of a live allocation, in bytes, while the table that it is in doubles. */
#define STORED_COST 104

/* What was allocated while the probes were attached, at one origin and in similar sizes. */
struct window_sum {
	u64 count, bytes;
	double owed_count; /* what rounding has left over */
};

typedef KEYED_VEC(struct window_sum) window_sums;

/* Its state for a thread is a struct own_stack. */
struct heap_decoder {
	struct decoder_state base;
	enum alloc_mode mode;
	u64 stored;	/* allocations that the processes have room for */
	u64 max_stored; /* later ones are counted as lost */
	window_sums window, last_window;
	bool has_paused; /* for --max-overhead, so frees have been missed */
};

struct window_key {
	struct allocation_origin origin;
	u32 pid, size_bits;
};

static const struct stack_use allocating = {EVENT_ALLOCATION};

static bool init(void *state)
{
	struct heap_decoder *decoder = state;

	decoder->mode = run_alloc_modes(decoder->base.pipeline->run);
	decoder->max_stored = MAX_STORED;
	return decoder->mode;
}

static void emit(void *context, struct event *event, const struct details *details)
{
	struct heap_process *process = context;

	process->has_events = true;
	event->pid = process->base.pid;
	pipeline_emit(process->base.pipeline, event, details);
}

/* Before the allocation is stored, as its free must repeat its stack in any window or file. */
static void trim_origin(const struct heap_process *process, struct allocation *alloc)
{
	struct stack_trimmer *trimmer = process->base.pipeline->trimmer;
	struct allocation_origin *origin = &alloc->origin;

	if (!stack_trimmer_is_short(trimmer))
		return;

	struct event event = event_of_origin(origin, alloc->size);

	event.pid = process->base.pid;
	trim_event(trimmer, &event);
	origin->stack = event.stack;
	origin->flags = event.flags;
}

static void store_allocation(struct heap_process *process, struct allocation *alloc)
{
	struct heap_decoder *decoder = process->base.state;
	struct live_allocations *live = &process->live;
	size_t stored = live->stored.count;

	if (live->count == stored && decoder->stored >= decoder->max_stored) {
		process->untracked++;
		return;
	}
	trim_origin(process, alloc);
	allocations_add(live, alloc);
	decoder->stored += live->stored.count - stored;
}

void heap_allocate(struct heap_process *process, struct allocation *alloc)
{
	struct heap_decoder *decoder = process->base.state;
	bool is_probed = method_of(alloc->origin.flags) == METHOD_EXACT;
	bool has_frees = decoder->mode == ALLOC_EXACT || process->is_bypassed;

	if (is_probed && (decoder->mode == ALLOC_SAMPLED ||
			  decoder->base.pipeline->options->probes.max_overhead)) {
		struct window_key key = {alloc->origin, process->base.pid,
					 __builtin_clzll(alloc->size | 1)};
		struct window_sum *sum = keyed_vec_get(&decoder->window, key, {0});

		sum->count++;
		add_to(&sum->bytes, alloc->size);
	}
	if (is_probed && (!has_frees || decoder->has_paused)) {
		alloc->origin.flags |= seen_by(METHOD_WINDOWS);
		emit_allocation(process->live.output, alloc);
	} else if (space_of(alloc->origin.flags) == SPACE_MAPPING) {
		trim_origin(process, alloc);
		mappings_add(&process->live, alloc);
	} else {
		store_allocation(process, alloc);
	}
}

void heap_free_unknown(struct heap_process *process, const struct allocation *alloc)
{
	const struct heap_decoder *decoder = process->base.state;

	if (decoder->mode == ALLOC_EXACT && !decoder->has_paused)
		emit_free(process->live.output, alloc,
			  (struct freeing){alloc->time, alloc->origin.tid, FREED_UNKNOWN}, 0);
}

void heap_report_unseen(struct heap_process *process, const char *note)
{
	if (process->unseen != note)
		pipeline_report_unseen(process->base.pipeline, LOSS_UNSEEN_ALLOCATIONS,
				       process->base.pid, note);
	process->unseen = note;
}

struct allocation allocation_at(const struct probe_hit *hit, u64 address, u64 size, u32 flags)
{
	return (struct allocation){
		hit->at.time, address, size,
		.origin = {hit->stack.stack, hit->labels, hit->at.tid,
			   .flags = flags | (hit->stack.flags & SAMPLE_END_MASK)}};
}

static u64 key_of(const struct probe_hit *hit)
{
	const u64 place[] = {hit->at.user_task ?: hit->at.tid, hit->at.cfa};

	return XXH3_64bits(place, sizeof(place));
}

void begin_call(struct heap_process *process, const struct probe_hit *hit)
{
	struct begun_call *call = NEW(struct begun_call);

	call->time = hit->at.time;
	for (size_t i = 0; i < min_u64(hit->site->probe.arg_count, ARRAY_SIZE(call->values)); i++)
		call->values[i] = hit->values[i].value;
	if (process->begun_calls.count == MAX_BEGUN_CALLS)
		map_destroy(&process->begun_calls, free);
	free(map_get_pointer(&process->begun_calls, key_of(hit)));
	map_put_pointer(&process->begun_calls, key_of(hit), call);
}

bool end_call(struct heap_process *process, const struct probe_hit *hit, struct begun_call *call)
{
	auto_free struct begun_call *begun = map_get_pointer(&process->begun_calls, key_of(hit));

	if (!begun)
		return false;
	*call = *begun;
	map_remove(&process->begun_calls, key_of(hit));
	return true;
}

static void init_process(void *state)
{
	struct heap_process *process = state;
	struct pipeline *pipeline = process->base.pipeline;
	const struct heap_options *own = options_of(pipeline->options->features, &heap_feature);

	process->namer = &pipeline->namer;
	process->sample_bytes = own->sample_bytes;
	process->live.output = (struct allocation_output){emit, process};
}

static bool is_in_library(const struct catalog *catalog, u32 stack)
{
	return is_sampling_library(frame_module_name(catalog, innermost_frame_of(catalog, stack))
					   ?: "");
}

static bool is_of_allocator(const struct catalog *catalog, u32 stack)
{
	const char *name = frame_name(catalog, innermost_frame_of(catalog, stack));

	for_each_heap_hooks(hooks)
		if (starts_with_any(name, hooks->own_frames))
			return true;
	return is_in_library(catalog, stack);
}

/* Removes the frames of our probes, and of an allocator that calls them. */
static struct named_stack without_allocator(const struct catalog *catalog, struct named_stack named)
{
	u32 stack = named.stack;

	for (int depth = 0; stack && depth < MAX_ALLOCATOR_DEPTH; depth++) {
		named.flags |= is_in_library(catalog, stack) ? STACK_MAY_PASS_LIBRARY : 0;
		stack = catalog_stack(catalog, stack).caller;
	}
	while (catalog_stack(catalog, named.stack).caller && is_of_allocator(catalog, named.stack))
		named.stack = catalog_stack(catalog, named.stack).caller;
	return named;
}

static void take_stack(void *state, const void *record)
{
	struct pipeline *pipeline = pipeline_of(state);
	const struct sample_record *sample = record;
	struct named_stack named = pipeline_stack_of(pipeline, sample, kernel_stack_of(sample));

	shared_stacks_add(&pipeline->stacks, live_process_of(&pipeline->tasks, record),
			  thread_state_of(state, record), sample->id, allocating,
			  without_allocator(pipeline->catalog, named));
}

static void take_growth(void *state, const void *record)
{
	const struct sample_record *sample = record;

	pipeline_emit_sample(pipeline_of(state), sample,
			     &(struct event){.kind = EVENT_ALLOCATION,
					     .value = sample->weight_bytes,
					     .flags = seen_by(METHOD_GROWTH)});
}

static struct named_stack stack_of(const struct decoder_state *state, const struct probe_hit *hit)
{
	struct pipeline *pipeline = state->pipeline;
	u64 id = hit->record->stack;
	struct named_stack named;

	if (!id || !shared_stacks_find(&pipeline->stacks, hit->process,
				       thread_state_of(state, &hit->record->header), id, allocating,
				       1, &named)) {
		named = name_lost_stack(&pipeline->namer,
					id ? pipeline->stacks.why_missing : STACK_HELD_UP);
		named.flags |= STACK_MAY_PASS_LIBRARY;
	}
	return named;
}

static void take_hit(void *state, struct probe_hit *hit)
{
	struct heap_process *process = state;

	process->space = &hit->process->space;
	process->is_bypassed |= is_bypass_hit(hit);
	if (hit->site->probe.flags & SITE_TAKES_STACK) {
		hit->stack = stack_of(process->base.state, hit);
		hit->labels = pipeline_labels_of_hit(process->base.pipeline, hit);
	}
	((const struct heap_hooks *)hit->site->owner)->decode(process, hit);
}

static void end_thread(void *state, u32 tid, u64 time)
{
	struct heap_process *process = state;

	free(map_get_pointer(&process->last_frees, tid));
	map_remove(&process->last_frees, tid);
}

static void end_process(void *state, enum end_cause cause, u64 time)
{
	struct heap_process *process = state;
	struct pipeline *pipeline = process->base.pipeline;
	u32 pid = process->base.pid;
	struct event end = {.time = time, .kind = EVENT_HEAP_END, .pid = pid, .tid = pid};

	if (cause == END_EXEC)
		allocations_free_all(&process->live, (struct freeing){time, pid, FREED_BY_EXEC});
	else if (process->has_events)
		pipeline_emit_status(pipeline, &end, NULL);
	pipeline_emit_loss(pipeline, LOSS_UNTRACKED_ALLOCATION, process->untracked, time);
	allocations_deinit(&process->live);
	map_destroy(&process->begun_calls, free);
	map_destroy(&process->last_frees, free);
	states_deinit(&process->states);
}

static void emit_estimates(struct heap_decoder *decoder, const struct cost_record *cost)
{
	window_sums *window = &decoder->last_window;

	vec_for_each(sum, window) {
		const struct window_key *key = interner_data(&window->keys, sum - window->items);
		u64 count = scaled_amount(1, sum->owed_count += (double)sum->count * cost->weight);
		u64 bytes = scaled_amount(sum->bytes, (double)count / (double)sum->count);
		struct event event = event_of_origin(&key->origin, bytes);

		sum->owed_count -= (double)count;
		event.time = cost->header.time;
		event.count = count;
		event.flags |= seen_by(METHOD_WINDOWS);
		event.pid = key->pid;
		if (count)
			pipeline_emit(decoder->base.pipeline, &event, NULL);
	}
}

/* Ends a window or, for a time without probes, reports what was likely allocated. */
static void end_period(void *state, const struct cost_record *cost)
{
	struct heap_decoder *decoder = state;
	u64 lost = cost->cut == CUT_FOR_NEW_PLANS && decoder->mode != ALLOC_GROWTH;

	map_for_each_pointer(struct heap_process, process, &decoder->base.probed) {
		lost += process->untracked;
		process->untracked = 0;
		if (process->is_bypassed && cost->cut == CUT_FOR_OVERHEAD)
			heap_report_unseen(process, UNPROBED_BYPASS);
	}
	pipeline_emit_loss(decoder->base.pipeline, LOSS_UNTRACKED_ALLOCATION, lost,
			   cost->header.time);
	decoder->has_paused |= cost->cut == CUT_FOR_OVERHEAD;
	if (cost->was_off) {
		emit_estimates(decoder, cost);
		return;
	}
	keyed_vec_deinit(&decoder->last_window);
	decoder->last_window = decoder->window;
	decoder->window = (window_sums){0};
}

bool heap_in_use(const struct heap_decoder *decoder, u32 pid, u64 *bytes)
{
	const struct heap_process *process = map_get_pointer(&decoder->base.probed, pid);

	*bytes = process ? process->live.heap_bytes : 0;
	return decoder->mode == ALLOC_EXACT ? !decoder->has_paused : *bytes != 0;
}

/* Takes the room of processes that are gone off the count. */
static void recount(void *state, enum flush_cause cause, u64 time)
{
	struct heap_decoder *decoder = state;

	if (cause != FLUSH_BATCH)
		return;
	decoder->stored = 0;
	map_for_each_pointer(struct heap_process, process, &decoder->base.probed)
		decoder->stored += process->live.stored.count;
}

static struct memory_use memory_use(void *state)
{
	const struct heap_decoder *decoder = state;
	struct memory_use use = {decoder->stored * STORED_COST,
				 .needs_room = decoder->mode != ALLOC_GROWTH};

	map_for_each_pointer(const struct heap_process, process, &decoder->base.probed) {
		const struct live_allocations *live = &process->live;
		u64 needed = live->stored.count * (STORED_COST - sizeof(struct stored_allocation));
		u64 taken = live->tables[SPACE_HEAP].capacity * sizeof(struct map_slot);

		use.unallocated += needed - min_u64(needed, taken);
	}
	return use;
}

static void limit_memory(void *state, u64 size)
{
	((struct heap_decoder *)state)->max_stored = min_u64(size / STORED_COST, MAX_STORED);
}

static void deinit(void *state)
{
	struct heap_decoder *decoder = state;

	keyed_vec_deinit(&decoder->window);
	keyed_vec_deinit(&decoder->last_window);
}

const struct decoder heap_decoder = {
	.size = sizeof(struct heap_decoder),
	.thread_size = sizeof(struct own_stack),
	.init = init,
	.deinit = deinit,
	.records = (const struct record_route[]){{RECORD_SHARED_PROBE_STACK, take_stack},
						 {RECORD_GROWTH, take_growth},
						 {0}},
	.probes = &(const struct probe_decoder){sizeof(struct heap_process), init_process, take_hit,
						end_thread, end_process, .outlasts_probes = true,
						.end_period = end_period},
	.flush = recount,
	.memory_use = memory_use,
	.limit_memory = limit_memory,
};
