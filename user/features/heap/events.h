/* The events of memory. Recordings store these numbers. */
#pragma once

#include "model/details.h"
#include "model/run.h"

/* `count` allocations of `value` bytes in all, the first at `address`, of type or pool `text`. */
#define EVENT_ALLOCATION 21
#define EVENT_FREE 22	  /* it repeats all that of the allocation, which was `age` ns old */
#define EVENT_HEAP_END 23 /* the process has exited, with the allocations that it had */
#define EVENT_GC 24	  /* a collection, or a pause for one, took the `value` ns up to now */

#define LOSS_UNTRACKED_ALLOCATION 7
#define LOSS_UNSEEN_ALLOCATIONS 13

#define DETAIL_SIZE 32	    /* of the allocation that was seen, if it stands for more */
#define DETAIL_OWNER 33	    /* the thread that allocated it, if another frees it */
#define DETAIL_GC_CYCLES 34 /* that it took for it to be collected */

/* As a bit each, since merged runs can have several. */
enum alloc_mode { ALLOC_EXACT = 1, ALLOC_SAMPLED = 2, ALLOC_GROWTH = 4, ALL_ALLOC_MODES = 7 };

/* Each has addresses of its own. The others lie within the heap, or beside it. */
enum memory_space { SPACE_HEAP, SPACE_POOL, SPACE_MAPPING, SPACE_TASK_STACK, SPACE_LIMIT };

/* How an allocation was seen. */
enum heap_method {
	METHOD_EXACT = 0,
	METHOD_LIBRARY = 1,
	METHOD_OWN_PROFILE = 2, /* by a runtime's own sampler */
	METHOD_SPANS = 3,	/* as its allocator begins to fill a run of pages */
	METHOD_WINDOWS = 4,
	METHOD_GROWTH = 5,
	METHOD_LIMIT,
};

enum free_cause {
	FREED = 0,
	FREED_UNKNOWN = 1, /* no allocation of it was seen; its stack is the caller alone */
	FREED_UNSEEN = 2,  /* its address has been given out again */
	FREED_BY_EXEC = 3,
	FREED_IN_PART = 4, /* some of a mapping, and the rest is still there */
	FREE_CAUSE_LIMIT,
};

/* The low bits are as for a sample. */
enum allocation_flag {
	ALLOC_SPACE_SHIFT = 10,	 /* two bits */
	ALLOC_METHOD_SHIFT = 12, /* three bits */
	ALLOC_IS_COLLECTED = 1 << 15,
	ALLOC_IS_ARRAY = 1 << 16, /* these two are known only of an exact one that is collected */
	ALLOC_HAS_POINTERS = 1 << 17,
	FREE_CAUSE_SHIFT = 18, /* three bits */
	GC_IS_PAUSE = 1 << 0,
};

extern const struct event_schema heap_events;
extern const struct feature heap_feature;

extern const char *const memory_space_keys[SPACE_LIMIT];
extern const char *const free_cause_keys[FREE_CAUSE_LIMIT];
extern const struct code_name heap_method_names[METHOD_LIMIT];

/* Bits of enum alloc_mode; 0 if memory was not recorded. */
static inline u32 run_alloc_modes(const struct run *run)
{
	return run->feature_fields[heap_events.modes_field];
}

static inline bool is_alloc_or_free(const struct event *event)
{
	return event->kind == EVENT_ALLOCATION || event->kind == EVENT_FREE;
}

static inline enum memory_space space_of(u32 flags)
{
	return flags >> ALLOC_SPACE_SHIFT & 3;
}

static inline enum heap_method method_of(u32 flags)
{
	return min_u64(flags >> ALLOC_METHOD_SHIFT & 7, METHOD_LIMIT - 1);
}

static inline enum free_cause free_cause_of(const struct event *free)
{
	return (free->flags >> FREE_CAUSE_SHIFT & 7) % FREE_CAUSE_LIMIT;
}

static inline bool method_sees_frees(enum heap_method method)
{
	return method < METHOD_WINDOWS;
}

static inline bool knows_type_traits(u32 flags)
{
	return flags & ALLOC_IS_COLLECTED && method_of(flags) == METHOD_EXACT;
}

/* What an allocation adds to the number of live allocations, or a free takes from it. */
static inline u64 alloc_count(const struct event *event)
{
	return free_cause_of(event) == FREED_IN_PART ? 0 : sample_count(event);
}

static inline u64 alloc_detail(const struct event *event, enum detail detail)
{
	struct details details;

	if (!event->payload)
		return 0;
	decode_details(event, &details);
	return detail_amount(&details, detail);
}

/* Of one of the allocations that it stands for. */
static inline u64 alloc_size(const struct event *event)
{
	return alloc_detail(event, DETAIL_SIZE) ?: event->value / sample_count(event);
}

/* The thread that allocated it. */
static inline u32 alloc_owner(const struct event *event)
{
	return alloc_detail(event, DETAIL_OWNER) ?: event->tid;
}
