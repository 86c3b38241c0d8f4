/*
 * Keeps a live run's memory in bounds. It frees the binaries that no process maps any more, and
 * near the cap unloads those that were used longest ago. They are read again when next needed.
 * It shares out the rest among what cannot be read again: results, decoders' state and waiting
 * records.
 */
#pragma once

#include "pipeline/decoder.h"

typedef VEC(struct decoder_state *) decoder_list;

/* Set the members up to `decoders`, and zero the rest. */
struct live_memory {
	u64 cap; /* 0 for none */
	struct pipeline *pipeline;
	struct collector *collector;
	const decoder_list *decoders;

	bool makes_outputs; /* at any time, and not only after the last batch */
	u64 at_start;
	u64 shared; /* what results and decoders may take together */
	u64 excess; /* by which the last check found too much in use, after unloading */
	u64 checked_at, collected_at;
	u64 checked_size;	  /* of results and decoders */
	u64 loads, trimmed_loads; /* the binary set's, at those two times */
	u64 passed_at;		  /* since when each check has found the cap passed, or 0 */
};

/* Once all is set up. */
void live_memory_start(struct live_memory *memory);
/* Fails if the cap leaves no room for any results. */
bool live_memory_check_start(const struct live_memory *memory, struct error *error);
/* Call it after each batch. `reached` is the time up to which all records have been taken. */
void live_memory_collect(struct live_memory *memory, u64 reached);
/* After the last batch: makes room for the outputs. */
void live_memory_finish(struct live_memory *memory);
/* Call it between stacks. False if the cap cannot be held, although all detail has been given up.
 */
bool live_memory_enforce(struct live_memory *memory, u64 reached);
