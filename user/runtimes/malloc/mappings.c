/* Anonymous memory that a program maps for itself, through its C library. */
#include <sys/mman.h>

#include "base/text.h"
#include "features/heap/hooks.h"
#include "model/language.h"
#include "planner/function_names.h"

#define MAX_ALLOCATOR_DEPTH 24

enum { HOOK_MAPS, HOOK_MAPPED, HOOK_REMAPS, HOOK_REMAPPED, HOOK_UNMAPS };
enum { ADDRESS, SIZE, FLAGS, NEW_SIZE };

static void plan_call(struct hook_planning *planning, const char *name, int number)
{
	const struct span_hooks hooks = {
		{number,
		 SITE_NOT_IN_ALLOCATOR,
		 {{VALUE_OF(ARGUMENT_1)},
		  {VALUE_OF(ARGUMENT_2)},
		  {VALUE_OF(ARGUMENT_4)},
		  {VALUE_OF(ARGUMENT_3)}}},
		{number + 1, SITE_NOT_IN_ALLOCATOR | TAKES_ORIGIN, {{VALUE_OF(RESULT_REGISTER)}}},
		.follows_tail_calls = true};

	plan_call_span(planning, function_with_alias(planning->binary, name), &hooks);
}

static void plan_mappings(struct heap_planning *planning)
{
	struct hook_planning *hooks = &planning->hooks;
	struct hook unmaps = {HOOK_UNMAPS, 0, {{VALUE_OF(ARGUMENT_1)}, {VALUE_OF(ARGUMENT_2)}}};

	/* The loader has a copy of its own, for libraries. */
	if (planning->kind != PROBE_ALLOCATORS || !planning->has_allocator)
		return;
	plan_call(hooks, "mmap", HOOK_MAPS);
	if (!planning->is_exact)
		return;
	plan_call(hooks, "mremap", HOOK_REMAPS);
	plan_entry_hook(hooks, function_with_alias(hooks->binary, "munmap"), &unmaps);
}

/* Empty if the kernel would refuse it. */
static struct range pages_of(u64 address, u64 size)
{
	u64 end = address + align_up(size, getpagesize());

	return (struct range){address, address % getpagesize() || end < address ? address : end};
}

/* BPF does not see where a free ends, and a thread's first one may map its arena. */
static bool is_within_free(const struct catalog *catalog, u32 stack)
{
	for (int depth = 0; stack && depth < MAX_ALLOCATOR_DEPTH; depth++) {
		if (is_listed("free,cfree,__libc_free,tc_free,mi_free,operator delete",
			      frame_name(catalog, innermost_frame_of(catalog, stack))))
			return true;
		stack = catalog_stack(catalog, stack).caller;
	}
	return false;
}

/* NULL unless a runtime has mapped it for its own heap. */
static const char *arena_name(const struct catalog *catalog, u32 stack)
{
	for (int depth = 0; stack && depth < MAX_ALLOCATOR_DEPTH; depth++) {
		const struct frame *frame = innermost_frame_of(catalog, stack);

		stack = catalog_stack(catalog, stack).caller;
		if (strstr(frame_name(catalog, frame), "mmap") && is_in_c_library(catalog, frame))
			continue;
		for_each_heap_hooks(hooks)
			if (hooks->arena_name && hooks->arena_name(catalog, frame))
				return hooks->arena_name(catalog, frame);
		break;
	}
	return NULL;
}

/* An arena serves many callers, so the one that happened to trigger it is not blamed. */
static void disown_arena(struct heap_process *process, struct allocation *arena)
{
	const char *name = arena_name(process->namer->catalog, arena->origin.stack);

	if (!name)
		return;
	arena->origin.stack = catalog_add_mark(process->namer->catalog, 0, name);
	arena->origin.labels = 0;
	arena->origin.flags = (arena->origin.flags & ~SAMPLE_END_MASK) | STACK_COMPLETE;
}

static void take_result(struct heap_process *process, const struct probe_hit *hit,
			const struct begun_call *call)
{
	bool is_remap = hit->site->hook == HOOK_REMAPPED;
	struct range made = pages_of(hit->values->value, call->values[is_remap ? NEW_SIZE : SIZE]);
	struct range old = pages_of(call->values[ADDRESS], call->values[SIZE]);
	bool is_anonymous = is_remap ? !!ranges_find(&process->live.mappings, old.start, old.end)
				     : call->values[FLAGS] & MAP_ANONYMOUS;
	struct allocation mapping =
		allocation_at(hit, made.start, made.end - made.start, in_space(SPACE_MAPPING));

	if (!mapping.size)
		return;
	if (is_remap && !(call->values[FLAGS] & MREMAP_DONTUNMAP))
		mappings_remove(&process->live, old, freeing_at(hit), call->time);
	mappings_remove(&process->live, made, freeing_at(hit), UINT64_MAX);
	/* No arena is shared, whereas a script's own mappings are by default. */
	if (!is_remap && !(call->values[FLAGS] & MAP_SHARED))
		disown_arena(process, &mapping);
	if (is_anonymous && !is_within_free(process->namer->catalog, hit->stack.stack))
		heap_allocate(process, &mapping);
}

static void decode_mappings(struct heap_process *process, const struct probe_hit *hit)
{
	struct begun_call call;

	if (hit->site->hook == HOOK_UNMAPS)
		mappings_remove(&process->live,
				pages_of(hit->values[ADDRESS].value, hit->values[SIZE].value),
				freeing_at(hit), UINT64_MAX);
	else if (hit->site->probe.role == PROBE_SPAN_BEGIN)
		begin_call(process, hit);
	else if (end_call(process, hit, &call))
		take_result(process, hit, &call);
}

const struct heap_hooks mapping_hooks = {plan_mappings, decode_mappings};
