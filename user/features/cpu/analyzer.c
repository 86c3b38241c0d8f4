/* The core sums the samples, as imported files have them too. That leaves the idle time. */
#include "analysis/results.h"
#include "features/cpu/cpu.h"

static void take(void *idle_ns, struct results *results, const struct event *idle)
{
	add_to(idle_ns, idle->value);
}

static void scale(void *idle_ns, double factor)
{
	scale_up(idle_ns, factor);
}

static bool weigh(struct results *results, const struct event *event, struct profile_entry *entry)
{
	return event->kind == EVENT_CPU_SAMPLE && results_entry_of(results, event, entry);
}

static const struct profile *profile(const struct results *results)
{
	return &results->samples;
}

static const char *missing(const struct results *results)
{
	return run_has(&results->run, &cpu_feature) ? NULL : "made without --no-cpu";
}

const struct weight_type cpu_weight = {"cpu",
				       "CPU time",
				       "of CPU",
				       "ns",
				       format_duration,
				       &cpu_feature,
				       .is_time = true,
				       .weigh = weigh,
				       .profile = profile,
				       .pushed_as = "process_cpu",
				       .missing = missing};

const struct analyzer cpu_analyzer = {
	sizeof(u64), KIND_BIT(EVENT_IDLE), take, .scale = scale,
	.weights = (const struct weight_type *const[]){&cpu_weight, NULL}};
