#include "features/heap/events.h"

static bool will_be_freed(const struct event *allocation)
{
	return method_sees_frees(method_of(allocation->flags));
}

static bool was_allocated(const struct event *free)
{
	return free_cause_of(free) != FREED_UNKNOWN;
}

static const struct event_type types[] = {
	{EVENT_ALLOCATION, "allocation", HAS_THREAD | HAS_CALL_STACK | STARTS_OBJECT,
	 .is_paired = will_be_freed, .owner = alloc_owner},
	{EVENT_FREE, "free", HAS_THREAD | HAS_CALL_STACK | ENDS_OBJECT, .is_paired = was_allocated,
	 .owner = alloc_owner},
	{EVENT_HEAP_END, "heap_end", HAS_THREAD | IS_OF_PROCESS},
	{EVENT_GC, "gc", HAS_THREAD},
	{0},
};

static const struct loss_type losses[] = {
	{LOSS_UNTRACKED_ALLOCATION,
	 {"untracked_block",
	  "blocks beyond those that can be followed, or moments without the allocator's probes"}},
	{LOSS_UNSEEN_ALLOCATIONS,
	 {"unseen_allocations", "processes with allocations that profbpf cannot see"},
	 COUNTS_PROCESSES | IS_LASTING},
	{0},
};

const struct event_schema heap_events = {types, losses, .modes_field = 13,
					 .known_modes = ALL_ALLOC_MODES,
					 .probed_modes = ALLOC_EXACT | ALLOC_SAMPLED};

/* These keys are public, and the reader library has no runtimes to ask. */
const char *const memory_space_keys[] = {"heap", "pool", "mmap", "goroutine_stack"};
const char *const free_cause_keys[] = {"freed", "unknown_block", "unseen", "exec", "part"};

const struct code_name heap_method_names[] = {
	[METHOD_EXACT] = {"exact", "every allocation and free"},
	[METHOD_LIBRARY] = {"library", "samples by the preloaded library"},
	[METHOD_OWN_PROFILE] = {"go_profile", "the samples of Go's own heap profile"},
	[METHOD_SPANS] = {"go_spans", "samples of the spans that Go's allocator fills"},
	[METHOD_WINDOWS] = {"windows", "probes in short windows, which cannot tell what is alive"},
	[METHOD_GROWTH] = {"growth", "the growth of resident memory, which has no blocks or frees"},
};
