#include "base/text.h"
#include "features/heap/hooks.h"
#include "pipeline/live_losses.h"
#include "pipeline/traced_process.h"

#define MAX_ALLOCATOR_DEPTH 8

struct heap_of_process {
	struct heap_process heap;
	struct live_probes *probes;
	u32 pid;
	bool has_events;
	bool is_bypassed;   /* it has our library, and probes for what goes past that */
	const char *missed; /* the latest note */
};

struct window_key {
	struct block_origin origin;
	u32 pid, size_bits;
};

static void deliver_event(void *context, struct event *event, const struct details *details)
{
	struct heap_of_process *process = context;
	struct live_probes *probes = process->probes;

	process->has_events = true;
	event->pid = process->pid;
	event->payload = details->present ? encode_details(details, &probes->payload) : NULL;
	probes->deliver(probes->context, event);
}

static void add_to_window(struct heap_of_process *process, const struct allocation *block)
{
	struct window_sums *window = &process->probes->heap.window;
	struct window_key key = {block->origin, process->pid, __builtin_clzll(block->size | 1)};
	u32 index = interner_add(&window->keys, &key, sizeof(key));

	if (index == window->sums.count)
		vec_push(&window->sums, {process->pid});
	window->sums.items[index].count++;
	window->sums.items[index].bytes =
		add_saturating(window->sums.items[index].bytes, block->size);
}

/* Before the block is stored, as its free must repeat its stack in any window or file. */
static void trim_origin(const struct heap_of_process *process, struct allocation *block)
{
	struct stack_trimmer *trimmer = process->probes->heap.stacks->trimmer;
	struct block_origin *origin = &block->origin;

	if (!stack_trimmer_is_short(trimmer))
		return;

	struct event event = {.kind = EVENT_ALLOCATION,
			      .value = block->size,
			      .flags = origin->flags,
			      .pid = process->pid,
			      .tid = origin->tid,
			      .stack = origin->stack,
			      .labels = origin->labels,
			      .text = origin->text};

	trim_event(trimmer, &event);
	origin->stack = event.stack;
	origin->flags = event.flags;
}

static void store_block(struct heap_of_process *process, struct allocation *block)
{
	struct live_heap *all = &process->probes->heap;
	struct live_blocks *blocks = &process->heap.blocks;
	size_t stored = blocks->stored.count;

	if (blocks->count == stored && all->stored_blocks >= all->max_blocks) {
		process->heap.untracked++;
		return;
	}
	trim_origin(process, block);
	blocks_allocate(blocks, block);
	all->stored_blocks += blocks->stored.count - stored;
}

static void allocate(struct heap_process *heap, struct allocation *block)
{
	struct heap_of_process *process = container_of(heap, struct heap_of_process, heap);
	const struct probe_request *request = process->probes->request;
	bool is_probed = method_of(block->origin.flags) == METHOD_EXACT;
	bool has_frees = request->alloc == ALLOC_EXACT || process->is_bypassed;

	if (is_probed && (request->alloc == ALLOC_SAMPLED || request->max_overhead))
		add_to_window(process, block);
	if (is_probed && (!has_frees || process->probes->heap.has_paused)) {
		block->origin.flags |= seen_by(METHOD_WINDOWS);
		emit_allocation(heap->blocks.output, block);
	} else if (space_of(block->origin.flags) == SPACE_MAPPING) {
		trim_origin(process, block);
		mappings_add(&heap->mappings, block);
	} else {
		store_block(process, block);
	}
}

static void free_unknown(struct heap_process *heap, const struct allocation *block)
{
	struct heap_of_process *process = container_of(heap, struct heap_of_process, heap);

	if (process->probes->request->alloc == ALLOC_EXACT && !process->probes->heap.has_paused)
		emit_free(heap->blocks.output, block,
			  (struct freeing){block->time, block->origin.tid, FREED_UNKNOWN}, 0);
}

static void miss(struct heap_process *heap, const char *note)
{
	struct heap_of_process *process = container_of(heap, struct heap_of_process, heap);

	if (process->missed != note)
		live_losses_add(process->probes->context, LOSS_UNSEEN_ALLOCATIONS, process->pid,
				note);
	process->missed = note;
}

static struct heap_of_process *heap_of(struct live_probes *probes, u32 pid)
{
	struct heap_of_process *process = map_get_pointer(&probes->heap.processes, pid);

	if (!process) {
		process = NEW(struct heap_of_process);

		struct block_output output = {deliver_event, process};

		*process = (struct heap_of_process){
			{probes->names.namer->catalog, probes->request->sample_bytes, allocate,
			 free_unknown, miss, .blocks.output = output, .mappings.output = output},
			probes,
			pid};
		map_put_pointer(&probes->heap.processes, pid, process);
	}
	return process;
}

static bool is_in_library(const struct catalog *catalog, u32 stack)
{
	return is_sampling_library(frame_module_name(catalog, innermost_frame_of(catalog, stack))
					   ?: "");
}

static bool is_of_allocator(const struct catalog *catalog, u32 stack)
{
	static const char *const prefixes[] = {"profbpf_", "runtime.mallocgc",
					       "runtime.profilealloc", "runtime.(*mcache)."};

	for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++)
		if (starts_with(frame_name(catalog, innermost_frame_of(catalog, stack)),
				prefixes[i]))
			return true;
	return is_in_library(catalog, stack);
}

struct named_stack without_allocator(const struct catalog *catalog, struct named_stack named)
{
	u32 stack = named.stack;

	for (int depth = 0; stack && depth < MAX_ALLOCATOR_DEPTH; depth++) {
		named.flags |= is_in_library(catalog, stack) ? STACK_MAY_BE_LIBRARY_S : 0;
		stack = catalog_stack(catalog, stack).caller;
	}
	while (catalog_stack(catalog, named.stack).caller && is_of_allocator(catalog, named.stack))
		named.stack = catalog_stack(catalog, named.stack).caller;
	return named;
}

static struct named_stack stack_of(struct live_probes *probes, struct live_process *process,
				   const struct probe_record *record)
{
	if (record->stack & UNIQUE_STACK) {
		const struct probe_stack *own =
			&live_thread_of(probes->tasks, &record->header)->heap_stack;

		if (own->time == record->stack)
			return own->named;
	}

	struct named_stack named;

	if (!shared_stacks_find(probes->heap.stacks, process, record->stack, 1, &named)) {
		named = name_lost_stack(probes->names.namer,
					record->stack ? probes->heap.stacks->why_missing
						      : STACK_HELD_UP);
		named.flags |= STACK_MAY_BE_LIBRARY_S;
	}
	return named;
}

static void deliver_loss(struct live_probes *probes, u64 time, u64 count)
{
	if (count)
		probes->deliver(probes->context, &(struct event){.time = time,
								 .value = count,
								 .kind = EVENT_LOSS,
								 .flags = LOSS_UNTRACKED_BLOCK});
}

/* As a thread ends, glibc frees once more what it had kept in that thread's cache. */
static bool is_allocator_s_own(const struct heap_process *heap, const struct hook_hit *hit,
			       u64 return_address, u32 caller)
{
	const struct mapping *mapping = mapping_of_hit(heap->space, hit);

	if (mapping && strstr(path_basename(mapping->binary->source->path), ".so"))
		return mapping == address_space_find(heap->space, return_address);
	return is_listed("tcache_thread_shutdown,__malloc_arena_thread_freeres",
			 frame_name(heap->catalog, innermost_frame_of(heap->catalog, caller)));
}

void live_heap_take(struct live_probes *probes, const struct probe_hit *raw)
{
	const struct probe_record *record = raw->record;
	struct heap_of_process *owner = heap_of(probes, record->header.pid);
	struct heap_process *heap = &owner->heap;
	struct live_process *process = live_process_of(probes->tasks, &record->header);
	struct hook_hit hit = hook_hit_of(raw);

	heap->space = &process->space;
	owner->is_bypassed |= hit.site->owner == &bypass_source;
	if (hit.site->probe.flags & SITE_TAKES_STACK) {
		struct named_stack named = stack_of(probes, process, record);

		hit.stack = named.stack;
		hit.stack_flags = named.flags;
		hit.labels = labels_at(probes, raw);
	}
	if (!role_is_of_allocator(hit.site->probe.role)) {
		decode_heap_hook(heap, &hit);
		return;
	}
	if (!decode_allocator(heap, &hit, record))
		return;

	struct allocation unknown = allocation_at(&hit, record->block, 0, 0);

	if (record->return_address)
		unknown.origin.stack = namer_push_user(probes->names.namer, 0, heap->space,
						       record->return_address - 1);
	if (!is_allocator_s_own(heap, &hit, record->return_address, unknown.origin.stack))
		free_unknown(heap, &unknown);
}

static void destroy(struct heap_of_process *process)
{
	heap_process_deinit(&process->heap);
	free(process);
}

void live_heap_follow(struct live_probes *probes, const struct record_header *record)
{
	struct heap_of_process *process = map_get_pointer(&probes->heap.processes, record->pid);
	struct freeing at = {record->time, record->pid, FREED_BY_EXEC};

	if (process && record->kind == RECORD_THREAD_EXIT) {
		free(map_get_pointer(&process->heap.last_frees, record->tid));
		map_remove(&process->heap.last_frees, record->tid);
	}
	if (!process || !ends_program(record))
		return;
	if (record->kind == RECORD_EXEC) {
		blocks_free_all(&process->heap.blocks, at);
		mappings_remove(&process->heap.mappings, (struct range){0, UINT64_MAX}, at,
				UINT64_MAX);
	} else if (process->has_events) {
		deliver_event(
			process,
			&(struct event){.time = at.time, .kind = EVENT_HEAP_END, .tid = at.tid},
			&(struct details){0});
	}
	deliver_loss(probes, at.time, process->heap.untracked);
	map_remove(&probes->heap.processes, record->pid);
	destroy(process);
}

static void window_sums_deinit(struct window_sums *window)
{
	interner_deinit(&window->keys);
	vec_deinit(&window->sums);
}

static void deliver_estimates(struct live_probes *probes, const struct cost_record *cost)
{
	struct window_sums *window = &probes->heap.last_window;

	vec_for_each(sum, &window->sums) {
		const struct window_key *key =
			interner_data(&window->keys, sum - window->sums.items);
		u64 count = scaled_amount(1, sum->owed_count += (double)sum->count * cost->weight);

		sum->owed_count -= (double)count;
		if (count)
			probes->deliver(
				probes->context,
				&(struct event){
					.time = cost->header.time,
					.value = scaled_amount(sum->bytes,
							       (double)count / (double)sum->count),
					.count = count,
					.kind = EVENT_ALLOCATION,
					.flags = key->origin.flags | seen_by(METHOD_WINDOWS),
					.pid = sum->pid,
					.tid = key->origin.tid,
					.stack = key->origin.stack,
					.labels = key->origin.labels,
					.text = key->origin.text});
	}
}

void live_heap_account(struct live_probes *probes, const struct cost_record *cost)
{
	struct live_heap *heap = &probes->heap;
	u64 lost = cost->cut == CUT_FOR_NEW_PLANS && request_probes_heap(probes->request);

	map_for_each(slot, &heap->processes) {
		struct heap_of_process *process = map_slot_pointer(slot);

		lost += process->heap.untracked;
		process->heap.untracked = 0;
		if (process->is_bypassed && cost->cut == CUT_FOR_OVERHEAD)
			miss(&process->heap, UNPROBED_BYPASS);
	}
	deliver_loss(probes, cost->header.time, lost);
	heap->has_paused |= cost->cut == CUT_FOR_OVERHEAD;
	if (cost->was_off) {
		deliver_estimates(probes, cost);
		return;
	}
	window_sums_deinit(&heap->last_window);
	heap->last_window = heap->window;
	heap->window = (struct window_sums){0};
}

bool live_heap_in_use(const struct live_probes *probes, u32 pid, u64 *bytes)
{
	const struct heap_of_process *process = map_get_pointer(&probes->heap.processes, pid);
	const struct probe_request *request = probes->request;

	*bytes = process ? process->heap.blocks.heap_bytes : 0;
	return request->alloc == ALLOC_EXACT ? !probes->heap.has_paused : *bytes != 0;
}

void live_heap_recount(struct live_heap *heap)
{
	heap->stored_blocks = 0;
	map_for_each(slot, &heap->processes) {
		const struct heap_of_process *process = map_slot_pointer(slot);

		heap->stored_blocks += process->heap.blocks.stored.count;
	}
}

u64 live_heap_room_to_grow(const struct live_heap *heap)
{
	u64 room = 0;

	map_for_each(slot, &heap->processes) {
		const struct heap_of_process *process = map_slot_pointer(slot);
		const struct live_blocks *blocks = &process->heap.blocks;
		u64 for_table = blocks->stored.count * (BLOCK_COST - sizeof(struct stored_block));

		room += for_table - min_u64(for_table, blocks->tables[SPACE_HEAP].capacity *
							       sizeof(struct map_slot));
	}
	return room;
}

void live_heap_deinit(struct live_heap *heap)
{
	map_for_each(slot, &heap->processes)
		destroy(map_slot_pointer(slot));
	map_deinit(&heap->processes);
	window_sums_deinit(&heap->window);
	window_sums_deinit(&heap->last_window);
}
