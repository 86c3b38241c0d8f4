#include "collect/loop_counters.h"

#include <math.h>

#include "base/alloc.h"

#define MAX_POINTS 64
#define LEAST_SNAPSHOTS 8 /* in a window, to tell how far a word moves for each hit */
#define LEAST_STEPS 6	  /* in all */
#define MAX_UNEVENNESS 3  /* of its move for each hit, from window to window */
/* A clock moves no faster without probes. */
#define LEAST_SPEEDUP 1.5
/* Samples tell the order of magnitude, and err on the low side. */
#define LEAST_FACTOR 0.5
#define MOST_FACTOR 100
#define MOST_HITS_PER_NS 1 /* where they do not even tell that */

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
	u32 tid; /* of the last snapshot */
	u64 first_time, last_time;
	u64 first_busy_ns, last_busy_ns;
	u32 snapshots; /* in this window */
	u32 windows;
	double hits, window_ns; /* over those, from the first snapshot to the last */
	u64 time_before;	/* of the last window's last snapshot */
	double away_ns;		/* from each such one to the next window's first */
	double edge_hits;	/* their other hits, by which the words seem to move in pauses */
	struct pauses between;
	struct word words[SNAPSHOT_WORDS];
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
	for (size_t i = 0; i < SNAPSHOT_WORDS; i++)
		point->words[i].last = snapshot->words[i];
	vec_push(&counters->points, point);
	return point;
}

void loop_counters_add(struct loop_counters *counters, const struct progress_snapshot *snapshot,
		       u64 busy_ns)
{
	struct probe_point *point = point_of(counters, snapshot);

	if (!point)
		return;
	for (size_t i = 0; i < SNAPSHOT_WORDS; i++) {
		struct word *word = &point->words[i];
		u64 value = snapshot->words[i];
		int direction = COMPARE((i64)value, (i64)word->last);

		word->is_ruled_out |= direction * word->direction < 0;
		word->direction = direction ?: word->direction;
		word->steps += direction && point->snapshots;
		word->first = point->snapshots ? word->first : value;
		word->last = value;
	}
	point->first_busy_ns = point->snapshots ? point->first_busy_ns : busy_ns;
	point->last_busy_ns = busy_ns;
	point->first_time = point->snapshots++ ? point->first_time : snapshot->time;
	point->last_time = snapshot->time;
	point->tid = snapshot->sample.tid;
}

void loop_counters_drop_snapshots(struct loop_counters *counters)
{
	vec_for_each(point, &counters->points)
		(*point)->snapshots = 0;
}

static double distance(u64 from, u64 to)
{
	return fabs((double)(i64)(to - from));
}

/* One reading is enough to close a pause. */
static void keep_last_snapshot(struct probe_point *point)
{
	point->first_time = point->last_time;
	point->first_busy_ns = point->last_busy_ns;
	for (struct word *word = point->words; word < point->words + SNAPSHOT_WORDS; word++)
		word->first = word->last;
}

static void end_window_at(struct probe_point *point, struct counted_window window)
{
	if (point->snapshots < LEAST_SNAPSHOTS)
		keep_last_snapshot(point);

	double seen_ns = (double)(point->last_time - point->first_time);
	/* Not by the clock, as a target can spend most of a window waiting for a CPU. */
	double hits = (double)window.sampled_hits *
		      (double)(point->last_busy_ns - point->first_busy_ns) /
		      (double)(window.busy_ns ?: 1);

	for (struct word *word = point->words; word < point->words + SNAPSHOT_WORDS; word++) {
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
	if (point->windows++) {
		point->edge_hits += (double)window.hits - hits;
		point->away_ns += (double)(point->first_time - point->time_before);
		point->between.cpu_ns += window.before.cpu_ns;
		point->between.doubtful_cpu_ns += window.before.doubtful_cpu_ns;
		point->between.sampled_hits += window.before.sampled_hits;
		point->between.assumed_hits += window.before.assumed_hits;
	}
	point->time_before = point->last_time;
}

/* 0 if it is no counter. */
static double hits_by(const struct probe_point *point, const struct word *word)
{
	if (word->is_ruled_out || word->steps < LEAST_STEPS || !point->between.cpu_ns)
		return 0;

	double pace = word->in_pauses / word->in_windows;
	double hits = pace * point->hits - point->edge_hits, sampled = point->between.sampled_hits;
	double most = MOST_FACTOR * sampled + MOST_HITS_PER_NS * point->between.doubtful_cpu_ns;

	return pace * point->window_ns >= LEAST_SPEEDUP * point->away_ns &&
			       hits >= LEAST_FACTOR * sampled && hits <= most
		       ? hits
		       : 0;
}

static double share_of_thread(const struct loop_counters *counters, u32 tid)
{
	double own = 0, all = 0;

	vec_for_each(point, &counters->points) {
		own += (*point)->tid == tid ? (*point)->snapshots : 0;
		all += (*point)->snapshots;
	}
	return own / all;
}

static struct counter_reading reading_of(const struct probe_point *point, const struct word *word)
{
	return (struct counter_reading){
		point->tid,
		word->last,
		word->direction,
		.step = word->in_windows / word->steps,
		/* Its thread may have waited for a CPU, or have been one of many. */
		.pace = word->in_pauses / fmin(point->away_ns, point->between.cpu_ns),
		.hits_per_unit = point->hits / word->in_windows,
	};
}

static int compare_rates(const void *left, const void *right)
{
	const struct counted_pauses *one = left, *other = right;

	return COMPARE(one->hits / one->pauses.cpu_ns, other->hits / other->pauses.cpu_ns);
}

/* A point that is younger has seen only a part of the pauses that are corrected. */
static void note_correction(struct loop_counters *counters, struct counted_pauses counted)
{
	vec_for_each(point, &counters->points)
		(*point)->between.assumed_hits +=
			(counted.hits - counted.pauses.assumed_hits) *
			fmin((*point)->between.cpu_ns / counted.pauses.cpu_ns, 1);
}

struct counted_pauses loop_counters_end_window(struct loop_counters *counters,
					       struct counted_window window)
{
	VEC(struct counted_pauses) counts = {0};
	struct counted_pauses median = {0};
	size_t kept = 0;

	vec_for_each(point, &counters->points) {
		if ((*point)->snapshots < ((*point)->windows ? 1 : LEAST_SNAPSHOTS)) {
			free(*point);
			continue;
		}
		end_window_at(*point, window);
		for (struct word *word = (*point)->words; word < (*point)->words + SNAPSHOT_WORDS;
		     word++)
			if (hits_by(*point, word))
				vec_push(&counts, {hits_by(*point, word), (*point)->between,
						   reading_of(*point, word)});
		counters->points.items[kept++] = *point;
	}
	counters->points.count = kept;
	if (counts.count) {
		vec_sort(&counts, compare_rates);
		median = counts.items[counts.count / 2];
		median.counter.thread_share = share_of_thread(counters, median.counter.tid);
		note_correction(counters, median);
	}
	loop_counters_drop_snapshots(counters);
	vec_deinit(&counts);
	return median;
}
