#include "collect/overhead/followed_counter.h"

#include <math.h>

#define MOST_SPEEDUP 4
/* The range of likely values grows while none is found, and would come to hold some other word. */
#define PATIENCE (20 * NS_PER_MS)
#define PATIENCE_IN_STEPS 4
#define LOOKAHEAD (200 * NS_PER_MS)
#define MAX_CONSTANTS 4096

static double move_to(const struct counter_position *from, u64 value)
{
	return from->direction * (double)(i64)(value - from->value);
}

/* NULL if it has not moved, or cannot be seen. */
static const __u64 *find_counter(const struct followed_counter *counter, const __u64 *words,
				 struct map *constants)
{
	const struct counter_position *last = &counter->last;
	double expected = last->pace * counter->unmoved_ns;
	double farthest = MOST_SPEEDUP * (expected + last->step);
	const __u64 *best = NULL;

	if (constants->count > MAX_CONSTANTS)
		map_deinit(constants);
	for (const __u64 *word = words; word < words + SNAPSHOT_WORDS; word++) {
		double move = move_to(last, *word);

		if (move <= 0 || move > farthest + last->pace * LOOKAHEAD)
			continue;
		if (move > farthest)
			map_put(constants, *word, true);
		else if (!map_get(constants, *word) &&
			 (!best || fabs(move - expected) < fabs(move_to(last, *best) - expected)))
			best = word;
	}
	return best;
}

void followed_counter_add(struct followed_counter *counter, const __u64 *words, u64 period_ns,
			  struct map *constants)
{
	struct counter_position *last = &counter->last;

	counter->samples++;
	counter->unmoved_ns += (double)period_ns;
	if (!words || !last->direction)
		return;

	const __u64 *word = find_counter(counter, words, constants);

	if (word) {
		counter->moved += move_to(last, *word);
		counter->unmoved_ns = 0;
		counter->samples_at_move = counter->samples;
		last->value = *word;
	} else if (counter->unmoved_ns > PATIENCE + PATIENCE_IN_STEPS * last->step / last->pace) {
		last->direction = 0;
	}
}

double followed_counter_end_span(struct followed_counter *counter, double guess)
{
	double hits = guess;

	if (counter->moved) {
		double after = guess * (1 - (double)counter->samples_at_move / counter->samples);

		hits = counter->moved * counter->last.hits_per_unit - counter->guessed_hits + after;
		counter->guessed_hits = after;
	} else {
		counter->guessed_hits += guess;
	}
	counter->moved = 0;
	counter->samples = 0;
	return hits;
}
