#include "base/alloc.h"
#include "features/cpu/cpu.h"
#include "model/event_fields.h"

#define AT(member) FIELD_OF(struct cpu_options, member)

/* Above this the kernel stretches cpu-clock's period, or a CPU does little but take samples. */
#define MAX_FREQUENCY_HZ 20000
#define PROCESS_FREQUENCY_HZ 499
#define HOST_FREQUENCY_HZ 99
#define DAEMON_FREQUENCY_HZ 19
#define DUMP_FREQUENCY_HZ 997 /* so that even a brief look finds each thread that runs */

static const char *const events[] = {[SAMPLER_AUTO] = "auto",
				     [SAMPLER_CYCLES] = "cycles",
				     [SAMPLER_CPU_CLOCK] = "cpu-clock",
				     NULL};

static const struct option_spec specs[] = {
	{"no-cpu", NULL, "Take no CPU samples", IN_RUNS, UNDER_SAMPLING, option_switch, AT(is_off)},
	{"frequency", "HZ",
	 "Samples a second on each CPU (default 499; 99 with -a; 19 in the daemon)", IN_RUNS,
	 UNDER_SAMPLING, option_number, AT(frequency_hz), .letter = 'F', .least = 1,
	 .most = MAX_FREQUENCY_HZ, .takes = "a frequency from 1 to 20000 Hz"},
	{"event", "NAME",
	 "What triggers a sample: cpu-clock, cycles, or auto (default), which is cpu-clock",
	 IN_RUNS, UNDER_SAMPLING, option_choice, AT(sampler), .choices = events},
	/* Weighs and sends samples as on cycles, so that machines without a PMU can test that. */
	{"measure-weights", NULL, NULL, IN_RUNS, UNDER_SAMPLING, option_switch,
	 AT(measures_weights)},
	{0},
};

static bool finalize(void *own, const struct option_context *context, struct error *error)
{
	struct cpu_options *given = own;
	auto_free char *others = list_options(OPTION_RECORDS, false);

	if (given->is_off)
		given->frequency_hz = 0;
	else if (!given->frequency_hz)
		given->frequency_hz = context->place == IN_DAEMON ? DAEMON_FREQUENCY_HZ
				      : context->place == IN_DUMP ? DUMP_FREQUENCY_HZ
				      : context->is_whole_host	  ? HOST_FREQUENCY_HZ
								  : PROCESS_FREQUENCY_HZ;
	if (given->is_off && context->weight)
		return error_set(error, "--type %s needs CPU samples; leave out --no-cpu",
				 context->weight);
	return !given->is_off || context->given_flags & OPTION_RECORDS ||
	       error_set(error, "--no-cpu leaves nothing to record; add %s", others);
}

static const struct option_group options = {specs, sizeof(struct cpu_options),
					    .finalize = finalize};

DECLARE_PARTS(cpu);

const struct feature cpu_feature = {USUAL_PARTS(cpu), .sql = cpu_sql};
