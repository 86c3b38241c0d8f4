/*
 * Perf events on each CPU run the sampling program. They count for the CPU, not for the target's
 * threads: a thread's own event starts a fresh period, so brief threads would never be seen. On the
 * whole host, the kernel's own count of idle time is read too.
 */
#include "collect/source.h"

#include <bpf/bpf.h>
#include <sys/ioctl.h>

#include "features/cpu/cpu.h"
#include "features/cpu/dither.h"
#include "os/clock.h"
#include "os/perf_event.h"
#include "os/sample_rate_limit.h"
#include "programs.skel.h"

#define CALIBRATION_NS (2 * NS_PER_MS)
#define RATE_CHECK_INTERVAL (100 * NS_PER_MS)
#define SAMPLES_FOR_RATE 32
#define IDLE_READ_INTERVAL NS_PER_SECOND
#define TRIAL_FREQUENCY_HZ 499
#define ROUNDING (20 * NS_PER_MS) /* two counts, each in hundredths of a second */

struct event_rate {
	u32 cpu;
	u64 period;
	struct busy_total total; /* when the period was last checked */
};

struct sampler {
	bool is_dithered; /* else each CPU has one event, and BPF measures its samples' weights */
	bool is_whole_host, is_started;
	u64 period_ns;
	struct perf_event_attr attr;
	struct programs *programs;
	struct buffer *records;
	struct dither dither;
	struct limit_restorer limit_restorer;
	struct cpu_events events;
	VEC(struct event_rate) rates; /* of each CPU */
	u64 rate_checked_at;
	struct map idle_times; /* by CPU */
	u64 idle_read_at;
};

static void choose_programs(struct programs_bpf *bpf)
{
	const struct settings *settings = &bpf->rodata->settings;

	bpf_program__set_autoload(bpf->progs.sample_unwinding, settings->unwinds_in_bpf);
	bpf_program__set_autoload(bpf->progs.sample_copying, !settings->unwinds_in_bpf);
	bpf_program__set_autoload(bpf->progs.follow_idle, settings->measure_weights);
}

static const struct bpf_part bpf_part = {.reads_in_interrupts = true, .prepare = choose_programs};

static bool measures_weights(const struct cpu_options *own)
{
	return own->measures_weights || own->sampler == SAMPLER_CYCLES;
}

static bool configure(const struct collector_options *options, struct source_needs *needs)
{
	const struct cpu_options *own = options_of(options->features, &cpu_feature);

	run_set_modes(&needs->run, &cpu_feature, own->frequency_hz);
	explain_if_empty(needs, 0,
			 "The target used too little CPU to be sampled; give it work, run longer, "
			 "raise -F, or see where it waits with --off-cpu");
	if (!own->frequency_hz)
		return false;
	needs->run.frequency_hz = own->frequency_hz;
	needs->sampler = own->sampler == SAMPLER_CYCLES ? "cycles" : "cpu-clock";
	use_bpf(&needs->bpf, &bpf_part);
	needs->bpf.period_ns = NS_PER_SECOND / own->frequency_hz;
	needs->bpf.measure_weights = measures_weights(own);
	needs->drain_interval =
		min_u64(needs->drain_interval, 2 * NS_PER_SECOND / own->frequency_hz);
	return true;
}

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
		dither_init(&sampler->dither, sampler->period_ns, sampler->rates.count,
			    monotonic_now());
		set_periods(sampler, TIMERS_PER_CPU);
		/* Until it is attached. Started all at once, they would sample late at first. */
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

	cpu_events_enable(&sampler->events, true);
	vec_for_each(event, &sampler->events.descriptors)
		ok &= read(*event, &count, sizeof(count)) == sizeof(count);
	cpu_events_enable(&sampler->events, false);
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
	if (attr.sample_period && !limit_restorer_init(&sampler->limit_restorer, error))
		return error_prefix(error, "sampling on cycles lowers a limit of the host's that "
					   "could not be put back, so use --event cpu-clock");
	return (attr.sample_period && open_on_each_cpu(sampler, attr, NULL) &&
		all_have_counters(sampler)) ||
	       error_set(error, "this machine cannot sample on cycles; use --event cpu-clock");
}

/* They are stopped. Call deinit() even if this fails. */
static bool open_events(struct sampler *sampler, const struct cpu_options *own, struct error *error)
{
	u32 frequency_hz = own->frequency_hz;
	struct perf_event_attr cpu_clock = {
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_CPU_CLOCK,
		.sample_period = NS_PER_SECOND / frequency_hz,
		/* Only the samples that find a CPU idle show when a thread's interval began. */
		.exclude_idle = !sampler->is_whole_host && measures_weights(own),
	};
	i64 max_rate = sample_rate_limit();

	sampler->is_dithered = !measures_weights(own);
	sampler->period_ns = cpu_clock.sample_period;
	/* The kernel would throttle the event, and time would go missing unseen. */
	if (frequency_hz > max_rate)
		return error_set(error,
				 "%u Hz is above this kernel's limit of %" PRId64
				 "; lower -F, or raise kernel.perf_event_max_sample_rate",
				 frequency_hz, max_rate);
	return own->sampler == SAMPLER_CYCLES ? open_cycles(sampler, frequency_hz, error)
					      : open_on_each_cpu(sampler, cpu_clock, error);
}

static bool init(void *state, const struct collector_options *options, struct buffer *records,
		 struct error *error)
{
	struct sampler *sampler = state;

	sampler->records = records;
	sampler->is_whole_host = target_choice_scope(&options->targets) == SCOPE_HOST;
	return open_events(sampler, options_of(options->features, &cpu_feature), error);
}

static void deinit(void *state)
{
	struct sampler *sampler = state;

	close_events(sampler);
	limit_restorer_deinit(&sampler->limit_restorer);
	map_deinit(&sampler->idle_times);
}

/* By CPU. The caller frees it. */
static struct busy_clock *read_busy_clocks(const struct sampler *sampler)
{
	struct busy_clock *each = xcalloc(libbpf_num_possible_cpus(), sizeof(*each));

	bpf_map_lookup_elem(bpf_map__fd(programs_skeleton(sampler->programs)->maps.busy_clocks),
			    &(u32){0}, each);
	return each;
}

static bool attach(void *state, struct programs *programs, struct error *error)
{
	struct sampler *sampler = state;
	struct programs_bpf *bpf = programs_skeleton(sampler->programs = programs);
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
	__atomic_store_n(&programs_skeleton(sampler->programs)->bss->samples_spare_from,
			 sampler->dither.spare_from, __ATOMIC_RELAXED);
}

static void set_running(struct sampler *sampler)
{
	__atomic_store_n(&programs_skeleton(sampler->programs)->bss->sampling_since,
			 monotonic_now(), __ATOMIC_SEQ_CST);
	if (sampler->is_dithered) {
		dither_resume(&sampler->dither, monotonic_now());
		publish_spare_time(sampler);
	}
	cpu_events_enable(&sampler->events, true);
}

/* Appends a record of the time since the last call, if there was one. */
static void read_idle_time(void *state, u64 now)
{
	struct sampler *sampler = state;
	struct cpu_idle_record record = {{now}, .span_ns = now - sampler->idle_read_at};
	struct map times = {0};

	if (!sampler->is_whole_host)
		return;
	procfs_idle_times(&times);
	map_for_each(slot, &times) {
		u64 before = map_get(&sampler->idle_times, slot->key);

		/* A CPU's count can start again, or leap, when it comes back on line. */
		if (before && slot->value > before)
			record.idle_ns += min_u64(slot->value - before, record.span_ns + ROUNDING);
	}
	if (sampler->idle_read_at)
		append_record(sampler->records, &record.header, RECORD_CPU_IDLE, sizeof(record));
	map_deinit(&sampler->idle_times);
	sampler->idle_times = times;
	sampler->idle_read_at = now;
}

static void start(void *state, u64 time)
{
	struct sampler *sampler = state;

	set_running(sampler);
	sampler->is_started = true;
	sampler->idle_read_at = 0;
	read_idle_time(sampler, time);
}

static void stop(void *state)
{
	struct sampler *sampler = state;

	sampler->is_started = false;
	cpu_events_enable(&sampler->events, false);
	dither_pause(&sampler->dither, monotonic_now());
}

/* Draws new periods if that is due, and returns when it is next. */
static u64 vary_periods(void *state)
{
	struct sampler *sampler = state;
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

/* A CPU that goes off line loses its events. */
static void follow_cpus(void *state)
{
	struct sampler *sampler = state;

	close_events(sampler);
	open_on_each_cpu(sampler, sampler->attr, NULL);
	attach(sampler, sampler->programs, NULL);
	if (sampler->is_started)
		set_running(sampler);
}

/*
 * Adjusts each CPU's period to its clock speed. The kernel's own way aims at the rate in all of a
 * CPU's time, so it would shorten the period of one that is mostly idle, and then sample its work
 * in bursts.
 */
static void keep_rate(struct sampler *sampler, u64 now)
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

static u64 after_drain(void *state, const struct batches *batches)
{
	struct sampler *sampler = state;
	u64 now = monotonic_now();

	if (now >= sampler->idle_read_at + IDLE_READ_INTERVAL)
		read_idle_time(sampler, now);
	keep_rate(sampler, now);
	return UINT64_MAX;
}

static void examine_unwinding(struct doctor *doctor)
{
	struct error error;
	struct program_options options = {.period_ns = NS_PER_SECOND / TRIAL_FREQUENCY_HZ};

	use_bpf(&options, &bpf_part);

	struct programs *programs = programs_create(&options, &error);

	if (!programs)
		doctor->report(doctor, BROKEN, "unwinding", "%s", error.message);
	else if (programs_unwind_in_bpf(programs))
		doctor->report(doctor, WORKS, "unwinding", "in BPF");
	else
		doctor->report(doctor, LIMITED, "unwinding",
			       "in user space, from copies of stacks; Linux 6.1 or later does it "
			       "in BPF, for less");
	programs_destroy(programs);
}

static void examine(struct doctor *doctor, bool of_bpf)
{
	struct cpu_options own = {.frequency_hz = TRIAL_FREQUENCY_HZ};
	struct sampler on_clock = {0}, on_cycles = {0};
	struct error error;

	if (of_bpf) {
		examine_unwinding(doctor);
		return;
	}
	if (open_events(&on_clock, &own, &error))
		doctor->report(doctor, WORKS, "sampling", "on cpu-clock, on %zu CPUs",
			       on_clock.rates.count);
	else
		doctor->report(doctor, BROKEN, "sampling", "%s", error.message);
	deinit(&on_clock);
	own.sampler = SAMPLER_CYCLES;
	if (open_events(&on_cycles, &own, &error))
		doctor->report(doctor, WORKS, "--event cycles", "the PMU counts them");
	else
		doctor->report(doctor, LIMITED, "--event cycles", "%s", error.message);
	deinit(&on_cycles);
}

static const struct record_type record_types[] = {
	{RECORD_SAMPLE, DROP_EVENT, .is_event = true, .has_stack = true},
	{0},
};

const struct source cpu_source = {
	.records = record_types,
	.configure = configure,
	.examine = examine,
	.state_size = sizeof(struct sampler),
	.init = init,
	.attach = attach,
	.deinit = deinit,
	.start = start,
	.stop = stop,
	.flush = read_idle_time,
	.after_drain = after_drain,
	.before_sleep = vary_periods,
	.cpus_changed = follow_cpus,
};
