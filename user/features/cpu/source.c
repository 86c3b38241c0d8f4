/* Takes CPU samples, and on the whole host reads the kernel's own count of idle time. */
#include "collect/source.h"

#include "features/cpu/options.h"
#include "features/cpu/sampler.h"
#include "os/clock.h"
#include "programs.skel.h"

#define IDLE_READ_INTERVAL NS_PER_SECOND
#define TRIAL_FREQUENCY_HZ 499
#define ROUNDING (20 * NS_PER_MS) /* two counts, each in hundredths of a second */

struct cpu_source {
	struct sampler sampler;
	struct buffer *records;
	bool is_whole_host, is_started;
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

static bool init(void *state, const struct collector_options *options, struct buffer *records,
		 struct error *error)
{
	const struct cpu_options *own = options_of(options->features, &cpu_feature);
	struct cpu_source *cpu = state;

	cpu->records = records;
	cpu->is_whole_host = target_choice_scope(&options->targets) == SCOPE_HOST;
	return sampler_init(&cpu->sampler,
			    (struct sampler_options){own->sampler, own->frequency_hz,
						     cpu->is_whole_host, !measures_weights(own)},
			    error);
}

static bool attach(void *state, struct programs *programs, struct error *error)
{
	return sampler_attach(&((struct cpu_source *)state)->sampler, programs_skeleton(programs),
			      error);
}

static void deinit(void *state)
{
	struct cpu_source *cpu = state;

	sampler_deinit(&cpu->sampler);
	map_deinit(&cpu->idle_times);
}

/* Appends a record of the time since the last call, if there was one. */
static void read_idle_time(void *state, u64 now)
{
	struct cpu_source *cpu = state;
	struct idle_record record = {{now}, .span_ns = now - cpu->idle_read_at};
	struct map times = {0};

	if (!cpu->is_whole_host)
		return;
	procfs_idle_times(&times);
	map_for_each(slot, &times) {
		u64 before = map_get(&cpu->idle_times, slot->key);

		/* A CPU's count can start again, or leap, when it comes back on line. */
		if (before && slot->value > before)
			record.idle_ns += min_u64(slot->value - before, record.span_ns + ROUNDING);
	}
	if (cpu->idle_read_at)
		append_record(cpu->records, &record.header, RECORD_IDLE, sizeof(record));
	map_deinit(&cpu->idle_times);
	cpu->idle_times = times;
	cpu->idle_read_at = now;
}

static void start(void *state, u64 time)
{
	struct cpu_source *cpu = state;

	sampler_start(&cpu->sampler);
	cpu->is_started = true;
	cpu->idle_read_at = 0;
	read_idle_time(cpu, time);
}

static void stop(void *state)
{
	struct cpu_source *cpu = state;

	sampler_stop(&cpu->sampler);
	cpu->is_started = false;
}

static u64 after_drain(void *state, const struct batches *batches)
{
	struct cpu_source *cpu = state;
	u64 now = monotonic_now();

	if (now >= cpu->idle_read_at + IDLE_READ_INTERVAL)
		read_idle_time(cpu, now);
	sampler_keep_rate(&cpu->sampler, now);
	return UINT64_MAX;
}

static u64 dither(void *state)
{
	return sampler_dither(&((struct cpu_source *)state)->sampler);
}

static void follow_cpus(void *state)
{
	struct cpu_source *cpu = state;

	sampler_follow_cpus(&cpu->sampler);
	if (cpu->is_started)
		sampler_start(&cpu->sampler);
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

static void examine_sampling(struct doctor *doctor)
{
	struct sampler sampler;
	struct error error;

	if (!sampler_init(&sampler, (struct sampler_options){SAMPLER_AUTO, TRIAL_FREQUENCY_HZ},
			  &error))
		doctor->report(doctor, BROKEN, "sampling", "%s", error.message);
	else
		doctor->report(doctor, WORKS, "sampling", "on cpu-clock, on %zu CPUs",
			       sampler_cpus(&sampler));
	sampler_deinit(&sampler);
}

static void examine_cycles(struct doctor *doctor)
{
	struct sampler sampler;
	struct error error;

	if (sampler_init(&sampler, (struct sampler_options){SAMPLER_CYCLES, TRIAL_FREQUENCY_HZ},
			 &error))
		doctor->report(doctor, WORKS, "--event cycles", "the PMU counts them");
	else
		doctor->report(doctor, LIMITED, "--event cycles", "%s", error.message);
	sampler_deinit(&sampler);
}

static void examine(struct doctor *doctor, bool of_bpf)
{
	if (of_bpf) {
		examine_unwinding(doctor);
		return;
	}
	examine_sampling(doctor);
	examine_cycles(doctor);
}

static const struct record_type record_types[] = {
	{RECORD_SAMPLE, DROP_EVENT, .is_event = true, .has_stack = true},
	{0},
};

const struct source cpu_source = {
	.records = record_types,
	.configure = configure,
	.examine = examine,
	.state_size = sizeof(struct cpu_source),
	.init = init,
	.attach = attach,
	.deinit = deinit,
	.start = start,
	.stop = stop,
	.flush = read_idle_time,
	.after_drain = after_drain,
	.before_sleep = dither,
	.cpus_changed = follow_cpus,
};
