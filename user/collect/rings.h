/* Reads the BPF rings: the one that all programs share, and any that CPUs have for samples. */
#pragma once

#include "collect/programs.h"

typedef void ring_visitor(void *context, const struct record_header *record);

/* A ring's first two pages each begin with a position. */
enum ring_position { RING_CONSUMER, RING_PRODUCER, RING_POSITIONS };

struct rings {
	struct ring_buffer *reader;
	ring_visitor *visit;
	void *context;
	u64 *positions[RING_POSITIONS]; /* of the shared ring */
	u64 enough, latest;
	/*
	 * A thread that was preempted while writing a record holds up all behind it. If the last
	 * drain met one, this is the time of the latest record before it, and else UINT64_MAX.
	 */
	u64 held_up_since;
};

bool rings_init(struct rings *rings, const struct programs *programs, ring_visitor *visit,
		void *context, struct error *error);
/* Even if that has failed, or for a zeroed one. */
void rings_deinit(struct rings *rings);

/* It is readable when BPF asks for a reader. */
int rings_descriptor(const struct rings *rings);

/* Visits the records, and may leave those that are later than `enough`. */
void rings_drain(struct rings *rings, u64 enough);
