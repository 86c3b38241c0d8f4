/* The flags of EVENT_ALLOCATION, EVENT_FREE and EVENT_GC. Recordings store these numbers. */
#pragma once

#include "model/details.h"

/* Each has addresses of its own. The others lie within the heap, or beside it. */
enum memory_space { SPACE_HEAP, SPACE_POOL, SPACE_MAPPING, SPACE_GOROUTINE_STACK, SPACE_LIMIT };

/* How an allocation was seen. */
enum heap_method {
	METHOD_EXACT = 0,
	METHOD_LIBRARY = 1,
	METHOD_GO_PROFILE = 2,
	METHOD_GO_SPANS = 3,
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
enum block_flag {
	BLOCK_SPACE_SHIFT = 10,	 /* two bits */
	BLOCK_METHOD_SHIFT = 12, /* three bits */
	BLOCK_IS_COLLECTED = 1 << 15,
	BLOCK_IS_ARRAY = 1 << 16, /* these two are known only of an exact one that is collected */
	BLOCK_HAS_POINTERS = 1 << 17,
	FREE_CAUSE_SHIFT = 18, /* three bits */
	GC_IS_PAUSE = 1 << 0,
};

const char *memory_space_key(enum memory_space space);
const struct code_name *heap_method_name(enum heap_method method);
const char *free_cause_key(enum free_cause cause);

static inline enum memory_space space_of(u32 flags)
{
	return flags >> BLOCK_SPACE_SHIFT & 3;
}

static inline enum heap_method method_of(u32 flags)
{
	return min_u64(flags >> BLOCK_METHOD_SHIFT & 7, METHOD_LIMIT - 1);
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
	return flags & BLOCK_IS_COLLECTED && method_of(flags) == METHOD_EXACT;
}

/* Of a free. */
static inline u64 birth_of(const struct event *free)
{
	return free->time - min_u64(free->age, free->time);
}

/* What an allocation adds to the number of live blocks, or a free takes from it. */
static inline u64 block_count(const struct event *event)
{
	return free_cause_of(event) == FREED_IN_PART ? 0 : sample_count(event);
}

static inline u64 block_detail(const struct event *event, enum detail detail)
{
	struct details details;

	if (!event->payload)
		return 0;
	decode_details(event, &details);
	return detail_amount(&details, detail);
}

/* Of one of the blocks that it stands for. */
static inline u64 block_size(const struct event *event)
{
	return block_detail(event, DETAIL_SIZE) ?: event->value / sample_count(event);
}

/* The thread that allocated it. */
static inline u32 block_owner(const struct event *event)
{
	return block_detail(event, DETAIL_OWNER) ?: event->tid;
}
