#include "features/heap/hooks.h"

#include <xxhash.h>

#include "abi/sampler.h"
#include "base/text.h"
#include "planner/function_names.h"
#include "runtimes/go/collector.h"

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

bool is_sampling_library(const char *path)
{
	return starts_with(path_basename(path), SAMPLER_LIBRARY);
}

static void find_traits(struct heap_planning *planning)
{
	static const struct hidden_heap refused = {""}; /* a note of the plan's says why */
	const struct binary *binary = planning->hooks.binary;
	struct heap_traits *traits = &planning->traits;
	bool is_go = is_built_by_go(binary);

	traits->is_static = is_static_program(binary->elf);
	traits->calls_c = go_calls_c(binary);
	traits->hidden = find_hidden_heap(binary, planning->has_allocator || is_go);
	/* Such as Python's mimalloc, which only its own heap uses. */
	if (traits->hidden && traits->bypass == BYPASSES)
		traits->bypass = NO_BYPASS;
	if (!traits->hidden && is_go && !known_go_release(planning->hooks.binary))
		traits->hidden = &refused;
	vec_for_each(subject, &planning->hooks.plan->subjects)
		if (!traits->hidden && (*subject)->refusal)
			traits->hidden = &refused;
}

void plan_heap(struct heap_planning *planning)
{
	static const struct heap_source *const sources[] = {&mapping_source, &pool_source,
							    &go_heap_source, NULL};

	const struct binary *binary = planning->hooks.binary;

	if (is_sampling_library(binary->source->path))
		return;
	if (binary->elf->is_native) {
		plan_allocators(planning);
		plan_sources(planning, sources, 0);
	}
	find_traits(planning);
}

void plan_heap_bypass(struct heap_planning *planning)
{
	static const struct heap_source *const sources[] = {&bypass_source, NULL};

	if (!planning->hooks.binary->elf->is_native)
		return;
	if (!is_sampling_library(planning->hooks.binary->source->path))
		plan_allocators(planning);
	plan_sources(planning, sources, 0);
	vec_for_each(site, &planning->hooks.plan->sites)
		site->owner = &bypass_source;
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
	const u64 place[] = {hit->user_task ?: hit->tid, hit->level};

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
