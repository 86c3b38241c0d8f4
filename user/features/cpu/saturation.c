#include "features/cpu/saturation.h"

#include "os/clock.h"
#include "os/procfs.h"

#define SATURATED_PERCENT 80
#define FIRST_INTERVAL (125 * NS_PER_MS)
#define MAX_DOUBLINGS 3
#define LEAST_SAMPLES 4
#define LEAST_CPU_SAMPLES 50 /* with fewer, their luck would decide */

static bool is_due(struct utilization *utilization, u64 now, u32 least_samples)
{
	return ++utilization->samples >= least_samples &&
	       now >= utilization->since + (FIRST_INTERVAL << utilization->looks);
}

static void judge(struct utilization *utilization, u64 now, u64 busy_ns)
{
	if (utilization->since) {
		utilization->is_saturated =
			busy_ns / SATURATED_PERCENT >= (now - utilization->since) / 100;
		utilization->looks += utilization->looks < MAX_DOUBLINGS;
	}
	utilization->since = now;
	utilization->samples = 0;
}

static void look_at_thread(struct utilization *thread, const struct sample_record *sample)
{
	auto_buffer struct buffer storage = {0};
	char *text = read_text(&storage, "/proc/%u/task/%u/schedstat", sample->header.pid,
			       sample->header.tid);

	/* It has gone, so what was true of it stands for its last samples. */
	if (!text) {
		thread->samples = 0;
		return;
	}

	u64 running = strtoull(text, &text, 10), runnable = running + strtoull(text, NULL, 10);

	judge(thread, monotonic_now(), runnable - min_u64(runnable, thread->busy_ns));
	thread->busy_ns = runnable;
}

bool judge_saturation(struct utilization *thread, cpu_utilizations *cpus,
		      const struct sample_record *sample)
{
	while (cpus->count <= sample->header.cpu)
		vec_push(cpus, {0});

	struct utilization *cpu = &cpus->items[sample->header.cpu];

	cpu->busy_ns += sample->weight_ns;
	if (is_due(cpu, sample->header.time, LEAST_CPU_SAMPLES)) {
		judge(cpu, sample->header.time, cpu->busy_ns);
		cpu->busy_ns = 0;
	}
	if (sample->header.pid && is_due(thread, sample->header.time, LEAST_SAMPLES))
		look_at_thread(thread, sample);
	return thread->is_saturated || cpu->is_saturated;
}
