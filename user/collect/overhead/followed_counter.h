/*
 * Follows a loop's counter through a pause. No window closes a run's last pause, and a target's
 * pace can change by a third within a second, so the pace of earlier pauses is a poor guide.
 *
 * Away from a probe the counter may be in any register or word, so it is known by its value: the
 * one that is nearest to where it should be by now. Constants lie on its way too, such as the
 * loop's bound. They give themselves away by being seen before it can have got there.
 */
#pragma once

#include "abi/probe_costs.h"
#include "base/map.h"

/* As a window left it. */
struct counter_position {
	u64 value;
	int direction; /* 0 once it is lost */
	double step;   /* how far it moves at once */
	double pace;   /* how far for each ns, without probes */
	double hits_per_unit;
};

/* A zeroed one follows nothing. */
struct followed_counter {
	struct counter_position last;
	double unmoved_ns; /* for which its worker has run since then */
	double moved;	   /* in this span */
	u64 samples, samples_at_move;
	double guessed_hits; /* that earlier spans have reported for the time since `last` */
};

/* Takes each sample of its worker in a pause. `words` is NULL but for a snapshot. `constants` is a
 * set that it fills, and that counters can share. */
void followed_counter_add(struct followed_counter *counter, const __u64 *words, u64 period_ns,
			  struct map *constants);
/* Returns its worker's hits in the span. `guess` is how many there are at an unchanged pace. */
double followed_counter_end_span(struct followed_counter *counter, double guess);
