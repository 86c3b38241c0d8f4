#include "runtime/heap_source.h"

#include <xxhash.h>

#include "abi/sampler.h"
#include "base/text.h"

#define MAX_BEGUN_CALLS 1000000 /* there can be so many only if their ends were missed */

static void plan_sources(struct heap_planning *planning, const struct heap_source *const *sources,
			 u32 flags)
{
	for (; *sources; sources++) {
		planning->hooks.owner = *sources;
		(*sources)->plan(planning);
	}
	vec_for_each(site, &planning->hooks.plan->sites)
		site->probe.flags |= SITE_IS_OF_HEAP | flags;
}

void plan_heap(struct heap_planning *planning)
{
	static const struct heap_source *const sources[] = {&mapping_source, &pool_source,
							    &go_heap_source, NULL};

	const struct binary *binary = planning->hooks.binary;

	if (!binary->elf->is_native || ends_with(binary->source->path, "/" SAMPLER_LIBRARY))
		return;
	plan_allocators(planning);
	plan_sources(planning, sources, 0);
}

void plan_heap_samplers(struct heap_planning *planning)
{
	static const struct heap_source *const sources[] = {&library_source, &go_sample_source,
							    NULL};

	if (!planning->is_exact && planning->hooks.binary->elf->is_native)
		plan_sources(planning, sources, SITE_IGNORES_WINDOWS);
}

void decode_heap_hook(struct heap_process *process, const struct hook_hit *hit)
{
	((const struct heap_source *)hit->site->owner)->decode(process, hit);
}

static void free_values(struct map *map)
{
	map_for_each(slot, map)
		free(map_slot_pointer(slot));
	map_deinit(map);
}

void heap_process_deinit(struct heap_process *process)
{
	live_blocks_deinit(&process->blocks);
	live_mappings_deinit(&process->mappings);
	free_values(&process->begun_calls);
	free_values(&process->last_frees);
	map_deinit(&process->type_names);
}

struct allocation allocation_at(const struct hook_hit *hit, u64 address, u64 size, u32 flags)
{
	return (struct allocation){
		hit->time, address, size,
		.origin = {hit->stack, hit->labels, hit->tid,
			   .flags = flags | (hit->stack_flags & SAMPLE_END_MASK)}};
}

static u64 key_of(const struct hook_hit *hit)
{
	const u64 place[] = {hit->goroutine ?: hit->tid, hit->level};

	return XXH3_64bits(place, sizeof(place));
}

void begin_call(struct heap_process *process, const struct hook_hit *hit)
{
	struct begun_call *call = NEW(struct begun_call);

	call->time = hit->time;
	for (size_t i = 0; i < min_u64(hit->site->probe.reading_count, ARRAY_SIZE(call->values));
	     i++)
		call->values[i] = hit->values[i].value;
	if (process->begun_calls.count == MAX_BEGUN_CALLS)
		free_values(&process->begun_calls);
	free(map_get_pointer(&process->begun_calls, key_of(hit)));
	map_put_pointer(&process->begun_calls, key_of(hit), call);
}

bool end_call(struct heap_process *process, const struct hook_hit *hit, struct begun_call *call)
{
	auto_free struct begun_call *begun = map_get_pointer(&process->begun_calls, key_of(hit));

	if (!begun)
		return false;
	*call = *begun;
	map_remove(&process->begun_calls, key_of(hit));
	return true;
}
