#include "collect/overhead/probe_meter.h"

#include <bpf/libbpf.h>
#include <math.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <xxhash.h>

#include "collect/overhead/calibration.h"

#define THREADS_SIZE (THREAD_COST_SLOTS * sizeof(struct thread_cost))
#define FAST_PERIOD (197 * NS_PER_US)
#define HITS_IN_FAST_PERIOD 200 /* where traps are slow, so are interrupts */
/* A single step exits a virtual machine as a timer does, so more means a disturbed calibration. */
#define MAX_STEPS_IN_INTERRUPT 2
#define MAX_SAMPLING_SHARE 0.25 /* of the time; the same */
#define SLOW_PERIODS 5
#define ESTIMATING_SPEEDUP 2 /* as a short window stands for a long pause */
#define JITTER_DIVISOR 8
#define SAMPLES_OF_PERIOD 20 /* a change of period loses half a sample */
#define UNRELIABLE_PERIODS 2 /* as the first alone may be in step with a loop */
/* Under one period, neighbours find a short loop in much the same place, and so show less. */
#define FEW_PERIODS 8
#define SAMPLES_IN_STEP 3
#define MAX_RATE_PATH "/proc/sys/kernel/perf_event_max_sample_rate"
#define LEAST_SAMPLES 20
#define MIN_SAMPLED_SHARE 0.1 /* a lighter cost is known better from several spans */
#define MAX_CORRECTION 8.0
#define LEAST_OWN_SHARE 0.002
/* A hit leaves caches cold, and what that costs passes for the target's own work. */
#define MAX_CLEAR_SLOWDOWN 5

static int take_sample(void *context, void *data, size_t size)
{
	struct probe_meter *meter = context;
	const struct progress_sample *sample = data;

	/* A process's last samples are read after it has gone. */
	if (probed_processes_has(meter->processes, sample->pid))
		map_put(&meter->sampled_pids, sample->pid, true);
	else if (!map_get(&meter->sampled_pids, sample->pid))
		return 0;
	span_samples_add(&meter->samples, sample, meter->period_ns);
	window_scaling_add(&meter->scaling, sample, size == sizeof(struct progress_snapshot),
			   meter->period_ns);
	return 0;
}

static void update_totals(struct probe_meter *meter, bool needs_clocks)
{
	ring_buffer__consume(meter->ring);
	meter->now.time = monotonic_now();
	meter->now.tally = programs_probe_tally(meter->programs);
	meter->now.cpu_ns =
		needs_clocks ? probed_processes_cpu_time(meter->processes)
			     : probed_processes_follow_clocks(meter->processes, meter->now.time);
}

/* In a virtual machine the timer takes a seventh of a window, which would pass for work. */
static void calibrate_timer(struct probe_meter *meter, u64 step_ns)
{
	probe_meter_sample(meter, SAMPLE_FOR_ESTIMATES);
	meter->interrupt_ns =
		min_u64(measure_interrupt_cost(meter->period_ns), MAX_STEPS_IN_INTERRUPT * step_ns);
	probe_meter_sample(meter, SAMPLE_NOT);
	meter->periods = 0;
}

bool probe_meter_init(struct probe_meter *meter, struct programs *programs,
		      struct probed_processes *processes, const u64 hit_costs[COST_KINDS],
		      struct error *error)
{
	const struct perf_event_attr timer = {.type = PERF_TYPE_SOFTWARE,
					      .config = PERF_COUNT_SW_CPU_CLOCK,
					      .sample_period = NS_PER_SECOND,
					      .exclude_idle = true};
	void *threads = mmap(NULL, THREADS_SIZE, PROT_READ, MAP_SHARED,
			     programs_fd(programs, "thread_costs"), 0);
	u64 max_rate = max_u64(read_number(MAX_RATE_PATH, INT32_MAX), 1);

	meter->programs = programs;
	meter->processes = processes;
	meter->delays.threads = threads == MAP_FAILED ? NULL : threads;
	meter->fast_period_ns =
		max_u64(max_u64(FAST_PERIOD, 2 * ESTIMATING_SPEEDUP * NS_PER_SECOND / max_rate),
			HITS_IN_FAST_PERIOD * hit_costs[COST_EMULATED]);
	meter->ring =
		ring_buffer__new(programs_fd(programs, "progress_ring"), take_sample, meter, NULL);
	if (!meter->ring || !meter->delays.threads)
		return error_errno(error, "cannot map the accounts of probes");
	if (!cpu_events_open(&meter->timers, timer, 1, error) ||
	    !cpu_events_attach(&meter->timers, programs_fd(programs, "sample_progress"), error))
		return false;
	for (enum probe_cost kind = 0; kind < COST_KINDS; kind++)
		programs_shared(programs)->probe_control.hit_costs[kind] = hit_costs[kind];
	calibrate_timer(meter, hit_costs[COST_STEPPED]);
	update_totals(meter, true);
	meter->at_period = meter->at_span = meter->now;
	return true;
}

void probe_meter_deinit(struct probe_meter *meter)
{
	cpu_events_close(&meter->timers);
	ring_buffer__free(meter->ring);
	if (meter->delays.threads)
		munmap((void *)meter->delays.threads, THREADS_SIZE);
	window_scaling_deinit(&meter->scaling);
	map_deinit(&meter->sampled_pids);
}

static double expected_since(const struct probe_meter *meter, const struct meter_totals *then)
{
	return (double)(meter->now.tally.cost_ns - then->tally.cost_ns + meter->now.tally.extra_ns -
			then->tally.extra_ns);
}

/* Contention for a probe, or a cold cache, can make a hit cost far more than calibrated. */
static double cost_since(const struct probe_meter *meter, const struct meter_totals *then)
{
	double sampled = meter->sampled_ns + meter->samples.probe_ns;
	double expected =
		meter->expected_ns + (meter->sampling ? expected_since(meter, &meter->at_span) : 0);
	bool is_known = expected && meter->periods > UNRELIABLE_PERIODS &&
			fmax(sampled, expected) >= LEAST_SAMPLES * (double)meter->period_ns;

	return expected_since(meter, then) *
	       (is_known ? fmin(fmax(sampled / expected, 1 / MAX_CORRECTION), MAX_CORRECTION) : 1);
}

static u64 usual_period(const struct probe_meter *meter)
{
	if (meter->sampling == SAMPLE_FOR_ESTIMATES)
		return meter->fast_period_ns / ESTIMATING_SPEEDUP;
	return meter->fast_period_ns * (meter->sampling == SAMPLE_SLOWLY ? SLOW_PERIODS : 1);
}

/*
 * A fixed period can fall in step with a loop, and then finds it in its probes far too often or too
 * seldom. So each one is a little different. The ring must be empty, as a sample stands for it.
 */
static void choose_period(struct probe_meter *meter)
{
	u64 usual = usual_period(meter), now = monotonic_now();

	meter->period_ns = usual + XXH3_64bits(&now, sizeof(now)) % (usual / JITTER_DIVISOR);
	vec_for_each(event, &meter->timers.descriptors)
		ioctl(*event, PERF_EVENT_IOC_PERIOD, &meter->period_ns);
	meter->period_chosen_at = now;
	meter->periods++;
}

u64 probe_meter_read(struct probe_meter *meter)
{
	const struct meter_totals *before = &meter->at_period, *now = &meter->now;

	update_totals(meter, false);
	if (meter->sampling &&
	    now->time > meter->period_chosen_at + SAMPLES_OF_PERIOD * meter->period_ns)
		choose_period(meter);

	double cost = cost_since(meter, before);
	double calibrated_ns = (double)(now->tally.cost_ns - before->tally.cost_ns);
	double cores = (double)(now->cpu_ns - before->cpu_ns) / (now->time - before->time + 1);

	meter->lost_ns = 0;
	/* Work can also pass from thread to thread, so that none loses much by itself. */
	if (calibrated_ns)
		meter->lost_ns =
			(u64)fmax(thread_delays_worst(&meter->delays) * cost / calibrated_ns,
				  cost / fmax(cores, 1));
	return meter->lost_ns;
}

u64 probe_meter_cost(const struct probe_meter *meter)
{
	return (u64)cost_since(meter, &meter->at_period);
}

void probe_meter_begin_period(struct probe_meter *meter)
{
	update_totals(meter, false);
	meter->at_period = meter->now;
	thread_delays_begin_period(&meter->delays);
}

void probe_meter_sample(struct probe_meter *meter, enum sampling sampling)
{
	if (sampling == meter->sampling)
		return;
	programs_shared(meter->programs)->probe_control.snapshots =
		sampling == SAMPLE_FOR_ESTIMATES ? SNAPSHOTS_IN_PROBES
		: meter->scaling.is_following	 ? SNAPSHOTS_OF_WORK
						 : NO_SNAPSHOTS;
	ring_buffer__consume(meter->ring);

	bool was_sampling = meter->sampling;

	meter->sampling = sampling;
	if (sampling)
		choose_period(meter);
	if (!sampling || !was_sampling)
		cpu_events_enable(&meter->timers, sampling);
}

static u64 tick_length(void)
{
	struct timespec tick = {0};

	clock_getres(CLOCK_MONOTONIC_COARSE, &tick);
	return (u64)tick.tv_nsec;
}

/* `unsampled_ns` is the span's CPU time without the timer's, which calibrated costs omit too. */
static double share_in_probes(const struct probe_meter *meter, const struct probe_tally *span,
			      double unsampled_ns)
{
	struct span_samples samples = meter->samples;
	struct likely_cost calibrated = gaps_cost_of_hits(span);

	if (meter->periods <= FEW_PERIODS)
		samples.count /= SAMPLES_IN_STEP;
	return span_samples_share_in_probes(&samples, calibrated.ns / unsampled_ns,
					    calibrated.error);
}

/* Sets the cost, and the CPU time that it is a part of. */
static void measure_cost(const struct probe_meter *meter, struct cost_record *record)
{
	const struct span_samples *samples = &meter->samples;
	struct probe_tally span = meter->now.tally;

	add_tally(&span, &meter->at_span.tally, -1);

	double cpu = span_samples_cpu_time(samples, meter->now.cpu_ns - meter->at_span.cpu_ns,
					   record->span_ns, tick_length());
	double cost = cost_since(meter, &meter->at_span);
	double sampling = (double)samples->count * gaps_interrupt_cost(&span)
				  ?: fmin((double)(samples->count * meter->interrupt_ns),
					  MAX_SAMPLING_SHARE * cpu);

	/* Samples miss the time before the timer starts, and the clock is too coarse to show it. */
	cpu = fmax(cpu, gaps_time(&span) + sampling);
	if (samples->count >= LEAST_SAMPLES && samples->probe_ns > MIN_SAMPLED_SHARE * samples->ns)
		cost = cpu * share_in_probes(meter, &span, cpu - sampling);
	if (samples->probe_ns >= LEAST_SAMPLES * (double)meter->period_ns &&
	    samples->probe_ns > samples->ns / 2) {
		double own = samples->ns - samples->probe_ns;

		/* A thread that is held up also makes others sleep, spin and wake more often. */
		record->cost_may_be_low =
			own * MAX_CLEAR_SLOWDOWN < samples->ns || samples->kernel_ns > own / 3;
	}
	record->cost_ns = (u64)(cpu > cost / 2 ? fmin(cost, cpu * (1 - LEAST_OWN_SHARE)) : cost);
	record->target_ns = max_u64((u64)cpu, record->cost_ns);
	record->sampling_ns = (u64)sampling;
}

struct cost_record probe_meter_end_span(struct probe_meter *meter, enum span_kind kind)
{
	update_totals(meter, true);

	struct cost_record record = {{meter->now.time},
				     meter->now.time - meter->at_span.time,
				     .hits = meter->now.tally.hits - meter->at_span.tally.hits,
				     .was_off = kind == SPAN_PAUSED};
	double elapsed = (double)(meter->now.time - meter->at_period.time + 1);

	if (kind != SPAN_IDLE)
		measure_cost(meter, &record);
	if (kind == SPAN_IDLE)
		window_scaling_skip(&meter->scaling);
	else if (kind == SPAN_PAUSED)
		window_scaling_weigh_pause(&meter->scaling, &record);
	else
		window_scaling_take_traced(&meter->scaling, &record,
					   (double)meter->lost_ns / elapsed);
	if (kind == SPAN_ENDS_WINDOW)
		window_scaling_end_window(&meter->scaling);
	if (meter->sampling && kind < SPAN_PAUSED) {
		meter->sampled_ns = meter->sampled_ns / 2 + meter->samples.probe_ns;
		meter->expected_ns =
			meter->expected_ns / 2 + expected_since(meter, &meter->at_span);
	}
	meter->samples = (struct span_samples){0};
	map_deinit(&meter->sampled_pids);
	meter->at_span = meter->now;
	return record;
}
