#include "collect/loop_counters.h"

#include <math.h>

#include "base/alloc.h"

#define MAX_POINTS 64
#define WORDS (REGISTER_COUNT + SNAPSHOT_STACK_WORDS)
#define LEAST_SNAPSHOTS 8 /* in each window */
#define LEAST_STEPS 6	  /* in all */
#define MAX_UNEVENNESS 3  /* of its move for each hit, from window to window */
/* A clock moves no faster without probes. */
#define LEAST_SPEEDUP 1.5
/* Samples tell the order of magnitude, and err on the low side. */
#define LEAST_FACTOR 0.5
#define MOST_FACTOR 100

struct word {
	u64 first, last;
	u64 before;		      /* at the end of the last window */
	double in_windows, in_pauses; /* how far it has moved */
	u32 steps;
	int direction;
	bool is_ruled_out;
};

/* The words mean the same only at the same instruction, and the same depth of the same stack. */
struct probe_point {
	u64 pc, sp;
	u64 first_time, last_time;
	u32 snapshots; /* in this window */
	u32 windows;
	double hits, window_ns, pause_ns; /* over those */
	struct unseen_hits sampled;
	struct word words[WORDS];
};

void loop_counters_deinit(struct loop_counters *counters)
{
	vec_for_each(point, &counters->points)
		free(*point);
	vec_deinit(&counters->points);
}

/* NULL if there are too many. */
static struct probe_point *point_of(struct loop_counters *counters,
				    const struct progress_snapshot *snapshot)
{
	vec_for_each(point, &counters->points)
		if ((*point)->pc == snapshot->sample.pc && (*point)->sp == snapshot->sp)
			return *point;
	if (counters->points.count == MAX_POINTS)
		return NULL;

	struct probe_point *point = NEW(struct probe_point);

	point->pc = snapshot->sample.pc;
	point->sp = snapshot->sp;
	for (size_t i = 0; i < WORDS; i++)
		point->words[i].last = snapshot->words[i];
	vec_push(&counters->points, point);
	return point;
}

void loop_counters_add(struct loop_counters *counters, const struct progress_snapshot *snapshot)
{
	struct probe_point *point = point_of(counters, snapshot);

	if (!point)
		return;
	for (size_t i = 0; i < WORDS; i++) {
		struct word *word = &point->words[i];
		u64 value = snapshot->words[i];
		int direction = COMPARE((i64)value, (i64)word->last);

		word->is_ruled_out |= direction * word->direction < 0;
		word->direction = direction ?: word->direction;
		word->steps += direction && point->snapshots;
		word->first = point->snapshots ? word->first : value;
		word->last = value;
	}
	point->first_time = point->snapshots++ ? point->first_time : snapshot->time;
	point->last_time = snapshot->time;
}

static double distance(u64 from, u64 to)
{
	return fabs((double)(i64)(to - from));
}

static void end_window_at(struct probe_point *point, struct counted_window window)
{
	double seen_ns = (double)(point->last_time - point->first_time);
	double hits = (double)window.hits * fmin(seen_ns / (double)window.span_ns, 1);

	for (struct word *word = point->words; word < point->words + WORDS; word++) {
		double moved = distance(word->first, word->last);
		double expected = point->hits ? word->in_windows / point->hits * hits : 0;
		double step = word->in_windows / fmax(word->steps, 1);

		word->is_ruled_out |= word->steps >= LEAST_STEPS && expected &&
				      (moved > MAX_UNEVENNESS * (expected + step) ||
				       expected > MAX_UNEVENNESS * (moved + step));
		word->in_windows += moved;
		word->in_pauses += point->windows ? distance(word->before, word->first) : 0;
		word->before = word->last;
	}
	point->hits += hits;
	point->window_ns += seen_ns;
	point->pause_ns += point->windows ? (double)window.pause_ns : 0;
	point->sampled.count += point->windows ? window.sampled.count : 0;
	point->sampled.least += point->windows ? window.sampled.least : 0;
	point->windows++;
	point->snapshots = 0;
}

/* 0 if it is no counter. */
static double factor_by(const struct probe_point *point, const struct word *word)
{
	if (word->is_ruled_out || word->steps < LEAST_STEPS || !point->sampled.least)
		return 0;

	double pace = word->in_pauses / word->in_windows;
	double factor = pace * point->hits / point->sampled.least;

	return pace * point->window_ns >= LEAST_SPEEDUP * point->pause_ns &&
			       factor >= LEAST_FACTOR && factor <= MOST_FACTOR
		       ? factor
		       : 0;
}

static int compare_factors(const void *left, const void *right)
{
	return COMPARE(((const struct counted_pauses *)left)->factor,
		       ((const struct counted_pauses *)right)->factor);
}

struct counted_pauses loop_counters_end_window(struct loop_counters *counters,
					       struct counted_window window)
{
	VEC(struct counted_pauses) factors = {0};
	size_t kept = 0;

	vec_for_each(point, &counters->points) {
		if ((*point)->snapshots < LEAST_SNAPSHOTS) {
			free(*point);
			continue;
		}
		end_window_at(*point, window);
		for (size_t i = 0; i < WORDS; i++)
			if (factor_by(*point, &(*point)->words[i]))
				vec_push(&factors, {factor_by(*point, &(*point)->words[i]),
						    (*point)->sampled});
		counters->points.items[kept++] = *point;
	}
	counters->points.count = kept;
	vec_sort(&factors, compare_factors);

	struct counted_pauses median =
		factors.count ? factors.items[factors.count / 2] : (struct counted_pauses){0};

	vec_deinit(&factors);
	return median;
}
