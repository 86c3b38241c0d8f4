#include "features/cpu/sampler.h"

#include <bpf/bpf.h>
#include <math.h>
#include <sys/ioctl.h>

#include "os/clock.h"
#include "programs.skel.h"

#define CALIBRATION_NS (2 * NS_PER_MS)
#define RATE_CHECK_INTERVAL (100 * NS_PER_MS)
#define SAMPLES_FOR_RATE 32
#define RATE_TOLERANCE 0.05
#define MAX_SPEED_CHANGE 8.0 /* samples that go missing must not shorten the period without end */

/* A first guess, or 0. Some hypervisors accept the event and then count nothing. */
static u64 measure_cycles_per_second(void)
{
	struct perf_event_attr attr = {
		.type = PERF_TYPE_HARDWARE,
		.config = PERF_COUNT_HW_CPU_CYCLES,
		.read_format = PERF_FORMAT_TOTAL_TIME_RUNNING,
	};
	struct {
		u64 cycles, running_ns;
	} count;

	/* On a CPU with two kinds of core, the plain event would cover only one kind. */
	if (!access("/sys/bus/event_source/devices/cpu_atom", F_OK))
		return 0;

	auto_close int event = perf_event_open(&attr, 0, ANY_CPU);

	for (u64 end = monotonic_now() + CALIBRATION_NS; event >= 0 && monotonic_now() < end;)
		;
	if (event < 0 || read(event, &count, sizeof(count)) != sizeof(count) || !count.running_ns)
		return 0;
	return (u64)((double)count.cycles / (double)count.running_ns * 1e9);
}

/* `kept` is the timer of each CPU that is left alone, if there is such a one. */
static void set_periods(const struct sampler *sampler, size_t kept)
{
	for (size_t i = 0; i < sampler->events.descriptors.count; i++)
		if (i % TIMERS_PER_CPU != kept)
			ioctl(sampler->events.descriptors.items[i], PERF_EVENT_IOC_PERIOD,
			      &sampler->dither.periods.items[i]);
}

static bool open_on_each_cpu(struct sampler *sampler, struct perf_event_attr attr,
			     struct error *error)
{
	bool ok = cpu_events_open(&sampler->events, attr, sampler->is_dithered ? TIMERS_PER_CPU : 1,
				  error);

	sampler->attr = attr;
	vec_for_each(cpu, &sampler->events.cpus)
		vec_push(&sampler->rates, {*cpu, attr.sample_period});
	if (sampler->is_dithered) {
		dither_init(&sampler->dither, sampler->period_ns, sampler_cpus(sampler),
			    monotonic_now());
		set_periods(sampler, TIMERS_PER_CPU);
		/* Until it is attached. Were they to start at once, the first samples would be
		 * late. */
		cpu_events_enable(&sampler->events, true);
	}
	return ok;
}

static void close_events(struct sampler *sampler)
{
	cpu_events_close(&sampler->events);
	vec_deinit(&sampler->rates);
	dither_deinit(&sampler->dither);
}

/* A pinned event that finds no free counter reads as empty, and would never fire. */
static bool all_have_counters(struct sampler *sampler)
{
	bool ok = true;
	u64 count;

	sampler_start(sampler);
	vec_for_each(event, &sampler->events.descriptors)
		ok &= read(*event, &count, sizeof(count)) == sizeof(count);
	sampler_stop(sampler);
	return ok;
}

static bool open_cycles(struct sampler *sampler, u32 frequency_hz, struct error *error)
{
	struct perf_event_attr attr = {
		.type = PERF_TYPE_HARDWARE,
		.config = PERF_COUNT_HW_CPU_CYCLES,
		.sample_period = measure_cycles_per_second() / frequency_hz,
		.pinned = true,
	};

	/* Even the trial below can lower it. */
	if (attr.sample_period && !(sampler->limit_keeper = limit_keeper_create(error)))
		return error_prefix(error, "sampling on cycles lowers a limit of the host's that "
					   "could not be put back, so use --event cpu-clock");
	return (attr.sample_period && open_on_each_cpu(sampler, attr, NULL) &&
		all_have_counters(sampler)) ||
	       error_set(error, "this machine cannot sample on cycles; use --event cpu-clock");
}

bool sampler_init(struct sampler *sampler, struct sampler_options options, struct error *error)
{
	u32 frequency_hz = options.frequency_hz;
	struct perf_event_attr cpu_clock = {
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_CPU_CLOCK,
		.sample_period = NS_PER_SECOND / frequency_hz,
		/* Only the samples that find a CPU idle tell when a thread's interval began. */
		.exclude_idle = !options.includes_idle && !options.is_dithered,
	};
	i64 max_rate = sample_rate_limit();

	*sampler = (struct sampler){.counts_cycles = options.choice == SAMPLER_CYCLES,
				    .is_dithered = options.is_dithered,
				    .period_ns = cpu_clock.sample_period};
	/* The kernel would throttle the event, and time would go missing unseen. */
	if (frequency_hz > max_rate)
		return error_set(error,
				 "%u Hz is above this kernel's limit of %" PRId64
				 "; lower -F, or raise "
				 "kernel.perf_event_max_sample_rate",
				 frequency_hz, max_rate);
	return sampler->counts_cycles ? open_cycles(sampler, frequency_hz, error)
				      : open_on_each_cpu(sampler, cpu_clock, error);
}

void sampler_deinit(struct sampler *sampler)
{
	close_events(sampler);
	limit_keeper_destroy(sampler->limit_keeper);
	sampler->limit_keeper = NULL;
}

/* By CPU. The caller frees it. */
static struct busy_clock *read_busy_clocks(const struct sampler *sampler)
{
	struct busy_clock *each = xcalloc(libbpf_num_possible_cpus(), sizeof(*each));

	bpf_map_lookup_elem(bpf_map__fd(sampler->bpf->maps.busy_clocks), &(u32){0}, each);
	return each;
}

bool sampler_attach(struct sampler *sampler, struct programs_bpf *bpf, struct error *error)
{
	sampler->bpf = bpf;

	auto_free struct busy_clock *clocks = read_busy_clocks(sampler);
	int program =
		bpf_program__fd(bpf->rodata->settings.unwinds_in_bpf ? bpf->progs.sample_unwinding
								     : bpf->progs.sample_copying);

	vec_for_each(rate, &sampler->rates)
		rate->total = clocks[rate->cpu].total;
	return cpu_events_attach(&sampler->events, program, error);
}

static void publish_spare_time(struct sampler *sampler)
{
	__atomic_store_n(&sampler->bpf->bss->samples_spare_from, sampler->dither.spare_from,
			 __ATOMIC_RELAXED);
}

void sampler_start(struct sampler *sampler)
{
	if (sampler->bpf)
		__atomic_store_n(&sampler->bpf->bss->sampling_since, monotonic_now(),
				 __ATOMIC_SEQ_CST);
	if (sampler->is_dithered) {
		dither_resume(&sampler->dither, monotonic_now());
		publish_spare_time(sampler);
	}
	cpu_events_enable(&sampler->events, true);
}

void sampler_stop(struct sampler *sampler)
{
	cpu_events_enable(&sampler->events, false);
	dither_pause(&sampler->dither, monotonic_now());
}

u64 sampler_dither(struct sampler *sampler)
{
	struct dither *dither = &sampler->dither;
	u64 now = monotonic_now();

	if (!dither->periods.count || dither->paused_at)
		return UINT64_MAX;
	if (now >= dither->due) {
		u64 began = thread_cpu_time();

		dither_draw(dither, now);
		publish_spare_time(sampler);
		set_periods(sampler, dither->kept);
		dither_schedule(dither, now, thread_cpu_time() - began);
	}
	return dither->due;
}

void sampler_follow_cpus(struct sampler *sampler)
{
	close_events(sampler);
	open_on_each_cpu(sampler, sampler->attr, NULL);
	sampler_attach(sampler, sampler->bpf, NULL);
}

u64 correct_period(u64 period, u64 first, struct busy_total seen, u64 wanted_ns)
{
	double factor = (double)wanted_ns * (double)seen.samples / (double)seen.ns;

	if (fabs(factor - 1) < RATE_TOLERANCE)
		return period;
	return (u64)fmin(fmax((double)period * factor, (double)first / MAX_SPEED_CHANGE),
			 (double)first * MAX_SPEED_CHANGE);
}

/*
 * The kernel's own way aims at the rate in all of a CPU's time, so it would shorten the period of
 * one that is mostly idle, and then sample its work in bursts.
 */
void sampler_keep_rate(struct sampler *sampler, u64 now)
{
	if (sampler->is_dithered || now < sampler->rate_checked_at + RATE_CHECK_INTERVAL)
		return;
	sampler->rate_checked_at = now;

	auto_free struct busy_clock *clocks = read_busy_clocks(sampler);

	vec_for_each(rate, &sampler->rates) {
		struct busy_total total = clocks[rate->cpu].total;
		struct busy_total seen = {total.samples - rate->total.samples,
					  total.ns - rate->total.ns};

		if (seen.samples < SAMPLES_FOR_RATE)
			continue;

		u64 period = correct_period(rate->period, sampler->attr.sample_period, seen,
					    sampler->period_ns);

		rate->total = total;
		if (period != rate->period &&
		    !ioctl(sampler->events.descriptors.items[rate - sampler->rates.items],
			   PERF_EVENT_IOC_PERIOD, &period))
			rate->period = period;
	}
}
