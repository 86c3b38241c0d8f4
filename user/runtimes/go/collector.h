/* What Go's exact and sampled hooks share: a span's layout, the sweep, and the GC's phases. */
#pragma once

#include "features/heap/hooks.h"
#include "runtimes/go/pclntab.h"

/* A source numbers its own hooks from GC_HOOKS on. */
enum { HOOK_SWEPT, HOOK_STOPS_WORLD, HOOK_STARTS_WORLD, HOOK_STARTS_GC, HOOK_ENDS_GC, GC_HOOKS };

/* The fetch args of a span's hook. */
enum { SPAN_START, SPAN_OBJECT_SIZE, SPAN_OBJECTS, SPAN_BITS, SPAN_ALLOCATED, SPAN_FREE_INDEX };

/* For a file of Go's: its minor version, or 0 if its heap cannot be followed. */
u32 known_go_release(struct binary *binary);
/* Its minor version. 0 if it is not of Go, or with a note if its release is not known. */
u32 recognize_go_heap(struct heap_planning *planning);
/* At the start of a function, if the file has it. */
void plan_go_entry(struct hook_planning *planning, const char *function, const struct hook *hook);
/* At the call of `callee` that has the span as its first argument, or after one that returns it. */
void plan_span_hook(struct hook_planning *planning, const char *caller, const char *callee,
		    bool is_after, int number);
void plan_sweep(struct hook_planning *planning);
void plan_gc_phases(struct hook_planning *planning);
void decode_go_collector(struct heap_process *process, const struct probe_hit *hit);

static inline bool span_bit(const struct probe_hit *hit, size_t index)
{
	return bytes_uint_at(hit->values[SPAN_BITS].text, index / 8, 1) >> index % 8 & 1;
}
