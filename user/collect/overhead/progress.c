#include "collect/overhead/progress.h"

#include <math.h>
#include <string.h>

/* Older samples count ever less, so that the estimates follow a target that changes. */
#define MAX_REMEMBERED_SAMPLES 3000
#define LEAST_REMEMBERED_COUNT 0.1
#define MAX_THREADS 65536
#define SAMPLES_TO_JUDGE_THREAD 8
/* A place is disturbed if it has so much more than its share, and so many deviations on top. */
#define TOLERATED_EXCESS 0.15
#define TOLERATED_DEVIATIONS 2.0
/* Beyond this, what is left of the work runs on caches so cold that its time says little. */
#define MAX_SURE_SLOWDOWN 5
#define MAX_DISTURBANCE 0.04 /* as a share of the time in probes */

enum { WITH_PROBES, WITHOUT_PROBES };

void progress_deinit(struct progress *progress)
{
	vec_deinit(&progress->samples);
	map_deinit(&progress->threads);
	interner_deinit(&progress->keys);
	vec_deinit(&progress->places);
	map_deinit(&progress->familiar_regions);
}

void progress_drop_span(struct progress *progress)
{
	progress->samples.count = 0;
}

static void judge_threads(struct progress *progress)
{
	if (progress->threads.count > MAX_THREADS)
		map_deinit(&progress->threads);
	vec_for_each(sample, &progress->samples) {
		u64 seen = map_get(&progress->threads, sample->tid);

		if (seen >> 32 == MAX_REMEMBERED_SAMPLES)
			seen = pair_key(seen >> 33, (u32)seen / 2);
		map_put(&progress->threads, sample->tid, seen + pair_key(1, sample->hits > 0));
	}
}

/* A thread that seldom meets a probe is as fast with them, and shows nothing about the others. */
static bool shows_progress(const struct progress *progress, const struct progress_sample *sample)
{
	u64 seen = map_get(&progress->threads, sample->tid);
	u64 samples = seen >> 32, after_hits = (u32)seen;

	return sample->kind != IN_PROBE &&
	       (samples < SAMPLES_TO_JUDGE_THREAD || after_hits * BYSTANDER_DIVISOR >= samples);
}

static struct place_samples *place_for(struct progress *progress, u64 key)
{
	u32 index = interner_add(&progress->keys, &key, sizeof(key));

	if (index == progress->places.count)
		vec_push(&progress->places, {0});
	return &progress->places.items[index];
}

static u64 key_of_sample(const struct progress_sample *sample)
{
	return sample->pc | (u64)sample->kind << 63;
}

static u64 key_of_place(const struct progress *progress, const struct place_samples *place)
{
	return *(const u64 *)interner_data(&progress->keys, place - progress->places.items);
}

static void forget_half(struct progress *progress, int side)
{
	struct progress old = *progress;

	progress->keys = (struct interner){0};
	memset(&progress->places, 0, sizeof(progress->places));
	progress->counts[side] /= 2;
	progress->hits /= side == WITH_PROBES ? 2 : 1;
	progress->window_ns /= side == WITH_PROBES ? 2 : 1;
	vec_for_each(place, &old.places) {
		place->count[side] /= 2;
		place->time_ns[side] /= 2;
		if (place->count[WITH_PROBES] + place->count[WITHOUT_PROBES] >
		    LEAST_REMEMBERED_COUNT)
			*place_for(progress, key_of_place(&old, place)) = *place;
	}
	interner_deinit(&old.keys);
	vec_deinit(&old.places);
}

static void remember_span(struct progress *progress, int side, u64 work_ns)
{
	size_t of_work = 0;

	vec_for_each(sample, &progress->samples)
		of_work += sample->kind != IN_PROBE;
	if (progress->counts[side] > MAX_REMEMBERED_SAMPLES)
		forget_half(progress, side);
	vec_for_each(sample, &progress->samples) {
		if (!shows_progress(progress, sample))
			continue;

		struct place_samples *place = place_for(progress, key_of_sample(sample));

		place->count[side]++;
		place->time_ns[side] += (double)work_ns / (double)of_work;
		progress->counts[side]++;
	}
}

void progress_end_window(struct progress *progress, u64 cpu_ns, u64 work_ns, u64 hits)
{
	judge_threads(progress);
	remember_span(progress, WITH_PROBES, work_ns);
	progress->hits += progress->samples.count ? (double)hits : 0;
	vec_for_each(sample, &progress->samples)
		progress->window_ns += sample->hits ? (double)cpu_ns / progress->samples.count : 0;
	map_deinit(&progress->familiar_regions);
	vec_for_each(place, &progress->places)
		map_put(&progress->familiar_regions, key_of_place(progress, place) >> REGION_BITS,
			1);
	progress_drop_span(progress);
}

static double find_familiar_share(const struct progress *progress)
{
	double familiar = 0, all = 0;

	vec_for_each(sample, &progress->samples) {
		if (!shows_progress(progress, sample))
			continue;
		all++;
		familiar += (double)map_get(&progress->familiar_regions,
					    key_of_sample(sample) >> REGION_BITS);
	}
	return all ? familiar / all : !progress->samples.count;
}

/* Returns whether it has found more. Were all alike, each would have the same share with probes. */
static bool find_disturbed_places(struct progress *progress)
{
	double with = 0, all = 0;
	bool has_found = false;

	vec_for_each(place, &progress->places) {
		with += place->is_disturbed ? 0 : place->count[WITH_PROBES];
		all += place->is_disturbed
			       ? 0
			       : place->count[WITH_PROBES] + place->count[WITHOUT_PROBES];
	}
	vec_for_each(place, &progress->places) {
		if (place->is_disturbed || !with)
			continue;

		double share = with / all;
		double expected =
			share * (place->count[WITH_PROBES] + place->count[WITHOUT_PROBES]);

		place->is_disturbed = place->count[WITH_PROBES] - 0.5 >
				      expected * (1 + TOLERATED_EXCESS * (1 - share)) +
					      TOLERATED_DEVIATIONS * sqrt(expected * (1 - share));
		has_found |= place->is_disturbed;
	}
	return has_found;
}

/* The regions of code that have run undisturbed in windows: to 1 if once, and else to 2. */
static struct map find_regions(const struct progress *progress)
{
	struct map regions = {0};

	vec_for_each(place, &progress->places) {
		u64 region = key_of_place(progress, place) >> REGION_BITS;

		if (place->count[WITH_PROBES] && !place->is_disturbed)
			map_put(&regions, region,
				map_get(&regions, region) || place->count[WITH_PROBES] > 1 ? 2 : 1);
	}
	return regions;
}

/*
 * Only code that has run in windows counts, as other work may reach no probe at all. To match that,
 * a sample from a window counts only if another one has been in its region.
 */
static double estimate_hits(struct progress *progress, u64 cpu_ns)
{
	auto_map struct map regions = find_regions(progress);
	double window_ns = 0, window_samples = 0;
	size_t alike = 0;

	vec_for_each(place, &progress->places) {
		if (!place->is_disturbed &&
		    map_get(&regions, key_of_place(progress, place) >> REGION_BITS) > 1) {
			window_ns += place->time_ns[WITH_PROBES];
			window_samples += place->count[WITH_PROBES];
		}
	}
	vec_for_each(sample, &progress->samples)
		alike += shows_progress(progress, sample) &&
			 !place_for(progress, key_of_sample(sample))->is_disturbed &&
			 map_get(&regions, key_of_sample(sample) >> REGION_BITS);
	if (!window_ns || !alike)
		return 0;
	/* To divide by a count that is as often too low as too high would give too much. */
	window_ns += window_ns / window_samples;
	return progress->hits * cpu_ns * alike / progress->samples.count / window_ns;
}

bool is_too_little_work(double share, double samples)
{
	return share * (1 + TOLERATED_DEVIATIONS / sqrt(fmax(samples, 1))) * MAX_SURE_SLOWDOWN < 1;
}

struct unseen_hits progress_end_pause(struct progress *progress, u64 cpu_ns)
{
	double outside_ns = 0; /* the windows' time outside probes */

	remember_span(progress, WITHOUT_PROBES, cpu_ns);
	vec_for_each(place, &progress->places) {
		place->is_disturbed = false;
		outside_ns += place->time_ns[WITH_PROBES];
	}

	/* Disturbed places make it too low, but they may be all that there is. */
	double least = estimate_hits(progress, cpu_ns);

	while (find_disturbed_places(progress))
		;

	/* Samples also shift among a loop's instructions by themselves, and then look disturbed. */
	double least_work_ns =
		fmax(outside_ns - MAX_DISTURBANCE * fmax(progress->window_ns - outside_ns, 0),
		     outside_ns * LEAST_UNDISTURBED_PART);
	double gain = least ? fmin(fmax(estimate_hits(progress, cpu_ns) / least, 1),
				   outside_ns / least_work_ns)
			    : 1;

	/* Probes also slow much of the code a little, which no few samples can show. */
	struct unseen_hits unseen = {least * gain, find_familiar_share(progress),
				     is_too_little_work(outside_ns / gain / progress->window_ns,
							progress->counts[WITH_PROBES]) ||
					     progress->counts[WITH_PROBES] < LEAST_SURE_SAMPLES,
				     (outside_ns - outside_ns / gain) / fmax(progress->hits, 1)};

	progress_drop_span(progress);
	return unseen;
}
