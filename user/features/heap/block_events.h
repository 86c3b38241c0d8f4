/* A block of memory, and the events that tell of it. Each event stands alone. */
#pragma once

#include "features/heap/events.h"

struct block_origin {
	u32 stack, labels, tid;
	u32 text;  /* its type or its pool */
	u32 flags; /* enum block_flag */
};

struct allocation {
	u64 time, address, size;
	double scale; /* how many it stands for; 0 if only itself */
	struct block_origin origin;
};

struct freeing {
	u64 time;
	u32 tid;
	enum free_cause cause;
};

struct block_output {
	/* The event lacks its PID and its payload. */
	void (*emit)(void *context, struct event *event, const struct details *details);
	void *context;
};

void emit_allocation(struct block_output output, const struct allocation *block);
void emit_free(struct block_output output, const struct allocation *block, struct freeing at,
	       u64 gc_cycles);

/* The chance that sampling by bytes takes a block of that size. */
double sampling_chance(u64 size, u64 mean_bytes);
/* From 0 to below 1, and the same for the same moment. */
double chance_at(u64 time);
