#include "collect/overhead/loop_counters.h"

#include <math.h>

#define MAX_POINTS 64
#define LEAST_SNAPSHOTS 8 /* in a window, to find how far a word moves for each hit */
#define LEAST_STEPS 6	  /* in all */
#define MAX_UNEVENNESS 3  /* of its move for each hit, from window to window */
/* A clock moves no faster without probes. */
#define LEAST_SPEEDUP 1.5
#define MAX_DISAGREEMENT 3 /* of the counters of one worker */
/* A stack takes turns with others if it is unseen for so much of a window, and not by chance. */
#define LEAST_ABSENCE 0.125
#define CHANCE_GAPS 5 /* by which the longest of n exceeds log n, once in 150 times */
/* Samples give the order of magnitude, and err on the low side. */
#define LEAST_FACTOR 0.5
#define MOST_FACTOR 100
#define MOST_HITS_PER_NS 1 /* where they do not even give that */

struct word {
	u64 first, last;
	u64 before;		     /* at the end of the last window */
	double in_windows, in_pause; /* how far it has moved; the second is of the last pause */
	u32 steps;
	int direction;
	bool is_ruled_out;
};

/* When a snapshot was taken, by the clock and by its worker's counts. */
struct moment {
	u64 time, hits, snapshots;
};

/* The words mean the same only at the same instruction, and the same depth of the same stack. */
struct probe_point {
	u64 pc, sp;
	u32 worker;
	struct moment first, last; /* in this window */
	struct moment before;	   /* the last in the one before */
	u32 snapshots;		   /* in this window */
	u64 longest_gap;	   /* there, in the worker's snapshots */
	u32 windows;
	double hits, window_ns; /* over those, from the first snapshot to the last */
	struct word words[SNAPSHOT_WORDS];
};

struct count {
	u32 worker;
	double hits;
	const struct probe_point *point;
	const struct word *word;
};

typedef VEC(struct count) count_list;

void loop_counters_deinit(struct loop_counters *counters)
{
	vec_free_all(&counters->points);
}

/* NULL if there are too many. */
static struct probe_point *point_of(struct loop_counters *counters,
				    const struct progress_snapshot *snapshot, u32 worker)
{
	vec_for_each(point, &counters->points)
		if ((*point)->pc == snapshot->sample.pc && (*point)->sp == snapshot->sp &&
		    (*point)->worker == worker)
			return *point;
	if (counters->points.count == MAX_POINTS)
		return NULL;

	struct probe_point *point = NEW(struct probe_point);

	*point = (struct probe_point){snapshot->sample.pc, snapshot->sp, worker};
	for (size_t i = 0; i < SNAPSHOT_WORDS; i++)
		point->words[i].last = snapshot->words[i];
	vec_push(&counters->points, point);
	return point;
}

void loop_counters_add(struct loop_counters *counters, const struct progress_snapshot *snapshot,
		       struct workers *workers, u32 worker)
{
	struct probe_point *point = point_of(counters, snapshot, worker);
	struct moment now = {snapshot->time, workers->all.items[worker].hits,
			     ++workers->all.items[worker].snapshots};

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
	point->longest_gap = point->snapshots ? max_u64(point->longest_gap,
							now.snapshots - point->last.snapshots)
					      : now.snapshots;
	point->first = point->snapshots++ ? point->first : now;
	point->last = now;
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

/* Such a stack's share of a brief window says nothing of its share of a pause. */
static bool takes_turns(const struct probe_point *point, const struct worker *worker)
{
	u64 gap = max_u64(point->longest_gap, worker->snapshots - point->last.snapshots);
	double absence = (double)gap / (double)(worker->snapshots ?: 1);

	return absence > LEAST_ABSENCE &&
	       absence * point->snapshots > log(point->snapshots + 1) + CHANCE_GAPS;
}

/* For each worker, by how many snapshots those of such stacks outnumber the rest. */
static i64 *weigh_turns(const struct loop_counters *counters, const struct workers *workers)
{
	i64 *balance = xcalloc(workers->all.count, sizeof(*balance));

	vec_for_each(point, &counters->points)
		balance[(*point)->worker] +=
			(takes_turns(*point, &workers->all.items[(*point)->worker]) ? 1 : -1) *
			(i64)(*point)->snapshots;
	return balance;
}

static void end_window_at(struct probe_point *point)
{
	/* One reading is enough to close a pause. */
	if (point->snapshots < LEAST_SNAPSHOTS) {
		point->first = point->last;
		for (size_t i = 0; i < SNAPSHOT_WORDS; i++)
			point->words[i].first = point->words[i].last;
	}

	double hits = (double)(point->last.hits - point->first.hits);

	for (struct word *word = point->words; word < point->words + SNAPSHOT_WORDS; word++) {
		double moved = distance(word->first, word->last);
		double expected = point->hits ? word->in_windows / point->hits * hits : 0;
		double step = word->in_windows / fmax(word->steps, 1);

		word->is_ruled_out |= word->steps >= LEAST_STEPS && expected &&
				      (moved > MAX_UNEVENNESS * (expected + step) ||
				       expected > MAX_UNEVENNESS * (moved + step));
		word->in_windows += moved;
		word->in_pause = point->windows ? distance(word->before, word->first) : 0;
		word->before = word->last;
	}
	point->hits += hits;
	point->window_ns += (double)(point->last.time - point->first.time);
	point->windows++;
}

/* Its worker's in the pause, or 0 if it is no counter. */
static double hits_by(const struct probe_point *point, const struct word *word,
		      const struct worker *worker, const struct pause *pause)
{
	if (word->is_ruled_out || word->steps < LEAST_STEPS || !worker->pause_ns)
		return 0;

	double pace = word->in_pause / word->in_windows;
	/* It has also moved by the hits at the edges of the two windows. */
	double hits = pace * point->hits - (double)(point->first.hits - point->before.hits);
	double away_ns = (double)(point->first.time - point->before.time);
	/* By the samples of all, or by its own if it is slower than the others. */
	double least = LEAST_FACTOR * worker->pause_ns *
		       fmin(pause->sampled_hits / pause->work_ns,
			    worker->windows.hits / worker->windows.own_ns);
	double most =
		MOST_FACTOR * pause->sampled_hits + MOST_HITS_PER_NS * pause->uncertain_work_ns;

	return pace * point->window_ns >= LEAST_SPEEDUP * away_ns && hits >= least && hits <= most
		       ? hits
		       : 0;
}

static int compare_counts(const void *left, const void *right)
{
	const struct count *one = left, *other = right;

	return COMPARE(one->worker, other->worker) ?: COMPARE(one->hits, other->hits);
}

/* They are sorted. User tasks that run side by side each have a part of the truth. */
static double consensus_of(const struct count *counts, size_t size)
{
	double median = counts[size / 2].hits, sum = 0, agreeing = 0;

	for (const struct count *count = counts; count < counts + size; count++) {
		if (fmax(count->hits / median, median / count->hits) <= MAX_DISAGREEMENT) {
			sum += count->hits;
			agreeing++;
		}
	}
	return sum / agreeing;
}

static struct counter_position position_of(const struct count *count, const struct worker *worker)
{
	const struct word *word = count->word;

	return (struct counter_position){
		word->last,
		word->direction,
		.step = word->in_windows / word->steps,
		.pace = word->in_pause / worker->pause_ns,
		.hits_per_unit = count->point->hits / word->in_windows,
	};
}

static void update_workers(count_list *counts, struct workers *workers)
{
	vec_sort(counts, compare_counts);
	for (size_t first = 0, end = 0; first < counts->count; first = end) {
		u32 index = counts->items[first].worker;
		struct worker *worker = &workers->all.items[index];

		while (end < counts->count && counts->items[end].worker == index)
			end++;
		worker->counted_hits = consensus_of(&counts->items[first], end - first);
		worker->counter = (struct followed_counter){
			position_of(&counts->items[(first + end) / 2], worker)};
	}
}

void loop_counters_end_window(struct loop_counters *counters, struct workers *workers,
			      const struct pause *pause)
{
	auto_vec count_list counts = {0};
	auto_free i64 *turns = weigh_turns(counters, workers);
	size_t kept = 0;

	vec_for_each(each, &counters->points) {
		struct probe_point *point = *each;
		const struct worker *worker = &workers->all.items[point->worker];

		if (point->snapshots < (point->windows ? 1 : LEAST_SNAPSHOTS) ||
		    takes_turns(point, worker) || turns[point->worker] > 0) {
			free(point);
			continue;
		}
		end_window_at(point);
		for (size_t i = 0; i < SNAPSHOT_WORDS; i++) {
			double hits = hits_by(point, &point->words[i], worker, pause);

			if (hits)
				vec_push(&counts, {point->worker, hits, point, &point->words[i]});
		}
		point->before = point->last;
		point->snapshots = 0;
		counters->points.items[kept++] = point;
	}
	counters->points.count = kept;
	update_workers(&counts, workers);
}
