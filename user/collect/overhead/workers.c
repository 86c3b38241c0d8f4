#include "collect/overhead/workers.h"

#include <math.h>

#include "collect/overhead/progress.h"

#define BRIEFEST_HIT_NS 50
#define WINDOW_MEMORY 0.75
#define LEAST_PACED_WORK (16 * NS_PER_MS) /* less is too few samples to measure a pace */
#define NOTABLE_SHARE 0.05		  /* of a pause's CPU time */

void workers_deinit(struct workers *workers)
{
	vec_deinit(&workers->all);
	map_deinit(&workers->index_of);
	map_deinit(&workers->constants);
	map_deinit(&workers->whole_processes);
	vec_deinit(&workers->span_regions);
	map_deinit(&workers->pause_regions);
}

static u32 index_for(struct workers *workers, const struct progress_sample *sample)
{
	u64 key = pair_key(sample->pid,
			   map_get(&workers->whole_processes, sample->pid) ? 0 : sample->tid);

	if (!map_get(&workers->index_of, key)) {
		vec_push(&workers->all, {0});
		map_put(&workers->index_of, key, workers->all.count);
	}
	return map_get(&workers->index_of, key) - 1;
}

u32 workers_add(struct workers *workers, const struct progress_sample *sample, bool is_user_task,
		u64 period_ns)
{
	if (is_user_task)
		map_put(&workers->whole_processes, sample->pid, true);

	u32 index = index_for(workers, sample);
	struct worker *worker = &workers->all.items[index];
	bool is_own = sample->kind != IN_PROBE;
	/* A first sample has all the hits from before the timer ran. */
	u64 hits = min_u64(sample->hits, period_ns / BRIEFEST_HIT_NS);

	worker->hits += hits;
	worker->span.hits += (double)hits;
	worker->span.count++;
	worker->span.ns += (double)period_ns;
	worker->span.own_count += is_own;
	worker->span.own_ns += is_own ? (double)period_ns : 0;
	if (is_own)
		vec_push(&workers->span_regions, pair_key(index, sample->pc >> REGION_BITS));
	return index;
}

/* What turns the time that samples stand for into CPU time. */
static double scale_to(const struct workers *workers, u64 cpu_ns)
{
	double sampled_ns = 0;

	vec_for_each(worker, &workers->all)
		sampled_ns += worker->span.ns;
	return sampled_ns ? (double)cpu_ns / sampled_ns : 0;
}

void workers_end_traced_span(struct workers *workers, u64 cpu_ns)
{
	double scale = scale_to(workers, cpu_ns);

	vec_for_each(worker, &workers->all) {
		struct worker_samples *old = &worker->windows, span = worker->span;
		double memory = span.count ? WINDOW_MEMORY : 1;

		*old = (struct worker_samples){
			old->count * memory + span.count, old->own_count * memory + span.own_count,
			old->ns * memory + span.ns * scale,
			old->own_ns * memory + span.own_ns * scale, old->hits * memory + span.hits};
		worker->span = (struct worker_samples){0};
	}
	workers->span_regions.count = 0;
}

void workers_end_paused_span(struct workers *workers, u64 cpu_ns)
{
	double scale = scale_to(workers, cpu_ns);

	vec_for_each(worker, &workers->all) {
		worker->pause_ns += worker->span.own_ns * scale;
		worker->hits -= (u64)worker->span.hits;
		worker->span = (struct worker_samples){0};
		worker->snapshots = 0;
	}
	vec_for_each(region, &workers->span_regions)
		map_put(&workers->pause_regions, *region,
			map_get(&workers->pause_regions, *region) + 1);
	workers->span_regions.count = 0;
}

void workers_end_window(struct workers *workers)
{
	vec_for_each(worker, &workers->all) {
		worker->counted_rate =
			worker->counted_hits ? worker->counted_hits / worker->pause_ns : 0;
		worker->pause_ns = worker->counted_hits = 0;
	}
	map_deinit(&workers->pause_regions);
}

static bool is_slowed(const struct worker *worker)
{
	return worker->windows.hits &&
	       worker->windows.hits * BYSTANDER_DIVISOR >= worker->windows.count;
}

static bool is_mostly_in_probes(const struct worker *worker)
{
	return worker->windows.count >= LEAST_SURE_SAMPLES &&
	       is_too_little_work(worker->windows.own_ns / worker->windows.ns,
				  worker->windows.own_count);
}

static bool has_rate(const struct worker *worker)
{
	return worker->windows.own_count >= LEAST_SURE_SAMPLES;
}

/* Hits for each ns of its own work. To divide by the very count of samples would give too much. */
static double rate_of(const struct worker *worker, double recovery_ns)
{
	const struct worker_samples *seen = &worker->windows;
	double work_ns = fmax(seen->own_ns - recovery_ns * seen->hits,
			      LEAST_UNDISTURBED_PART * seen->own_ns);

	return seen->hits / work_ns / (1 + 1 / seen->own_count);
}

struct worker_mix workers_mix(const struct workers *workers, double recovery_ns)
{
	double slowed_ns = 0, uncertain_ns = 0, rated_ns = 0, each_alone = 0;
	struct worker together = {0};

	vec_for_each(worker, &workers->all) {
		if (!is_slowed(worker))
			continue;
		slowed_ns += worker->span.ns;
		uncertain_ns += is_mostly_in_probes(worker) ? worker->span.ns : 0;
		if (!has_rate(worker))
			continue;
		rated_ns += worker->span.ns;
		each_alone += rate_of(worker, recovery_ns) * worker->span.ns;
		together.windows.hits += worker->windows.hits;
		together.windows.own_ns += worker->windows.own_ns;
		together.windows.own_count += worker->windows.own_count;
	}
	return (struct worker_mix){
		rated_ns ? 1 + (each_alone / rate_of(&together, recovery_ns) - rated_ns) / slowed_ns
			 : 1,
		uncertain_ns > NOTABLE_SHARE * slowed_ns};
}

/* Those without a counter keep pace with those that have one. */
double workers_follow(struct workers *workers, u64 cpu_ns, double guess, double familiar_share)
{
	double scale = scale_to(workers, cpu_ns), followed = 0, followed_ns = 0, at_same_pace = 0;

	vec_for_each(worker, &workers->all) {
		if (!worker->counted_rate)
			continue;

		double own_guess = worker->counted_rate * worker->span.own_ns * scale;

		followed += followed_counter_end_span(&worker->counter, own_guess * familiar_share);
		followed_ns += worker->span.own_ns;
		at_same_pace += own_guess;
	}
	return followed +
	       fmax(guess - at_same_pace, 0) *
		       (followed_ns >= LEAST_PACED_WORK ? followed / at_same_pace : familiar_share);
}

/* For each worker, the share of its pause that it spent in code which counted ones ran too. */
static double *find_likeness(const struct workers *workers)
{
	double *likeness = xcalloc(workers->all.count, sizeof(*likeness));
	auto_free double *samples = xcalloc(workers->all.count, sizeof(*samples));
	auto_map struct map counted_regions = {0};

	map_for_each(slot, &workers->pause_regions)
		if (workers->all.items[slot->key >> 32].counted_hits)
			map_put(&counted_regions, (u32)slot->key, true);
	map_for_each(slot, &workers->pause_regions) {
		samples[slot->key >> 32] += (double)slot->value;
		likeness[slot->key >> 32] +=
			(double)(slot->value * map_get(&counted_regions, (u32)slot->key));
	}
	for (size_t i = 0; i < workers->all.count; i++)
		likeness[i] /= samples[i] ?: 1;
	return likeness;
}

/* One without a counter goes by its own samples, or else by those that run the same code. */
struct counted_hits workers_counted_hits(const struct workers *workers)
{
	auto_free double *likeness = find_likeness(workers);
	double counted = 0, sampled = 0, counted_ns = 0, alike_ns = 0, unknown_ns = 0, all_ns = 0;

	vec_for_each(worker, &workers->all) {
		double alike = likeness[worker - workers->all.items];

		all_ns += worker->pause_ns;
		if (worker->counted_hits) {
			counted += worker->counted_hits;
			counted_ns += worker->pause_ns;
		} else if (has_rate(worker) && !is_mostly_in_probes(worker)) {
			sampled += rate_of(worker, 0) * worker->pause_ns;
		} else {
			alike_ns += alike * worker->pause_ns;
			unknown_ns += is_slowed(worker) ? (1 - alike) * worker->pause_ns : 0;
		}
	}
	if (!counted_ns || unknown_ns > NOTABLE_SHARE * all_ns)
		return (struct counted_hits){0};

	double by_likeness = counted * alike_ns / counted_ns;

	return (struct counted_hits){counted + by_likeness + sampled, by_likeness};
}
