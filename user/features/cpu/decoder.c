/* Turns samples, and the time for which the host's CPUs were idle, into events. */
#include "pipeline/decoder.h"

#include "abi/cpu.h"
#include "features/cpu/events.h"
#include "os/clock.h"
#include "os/procfs.h"
#include "pipeline/kernel_context.h"

#define INTERVAL_STEPS 8 /* in a period */
#define SATURATED_PERCENT 80
#define FIRST_INTERVAL (125 * NS_PER_MS)
#define MAX_DOUBLINGS 3
#define LEAST_SAMPLES 4
#define LEAST_CPU_SAMPLES 50 /* with fewer, chance would decide */

/* Of a thread or a CPU. A zeroed one has seen nothing. */
struct utilization {
	u64 since, busy_ns;
	u32 samples; /* since then */
	u8 doublings;
	bool is_saturated;
};

/* Its state for a thread is a struct utilization. */
struct cpu_decoder {
	struct decoder_state base;
	VEC(struct utilization) cpus;
};

static bool init(void *state)
{
	struct pipeline *pipeline = pipeline_of(state);

	pipeline->has_kernel_stacks |= pipeline->run->frequency_hz != 0;
	return true;
}

static void deinit(void *state)
{
	vec_deinit(&((struct cpu_decoder *)state)->cpus);
}

static bool is_due(struct utilization *utilization, u64 now, u32 least_samples)
{
	return ++utilization->samples >= least_samples &&
	       now >= utilization->since + (FIRST_INTERVAL << utilization->doublings);
}

static void end_interval(struct utilization *utilization, u64 now, u64 busy_ns)
{
	if (utilization->since) {
		utilization->is_saturated =
			busy_ns / SATURATED_PERCENT >= (now - utilization->since) / 100;
		utilization->doublings += utilization->doublings < MAX_DOUBLINGS;
	}
	utilization->since = now;
	utilization->samples = 0;
}

static void read_schedstat(struct utilization *thread, const struct sample_record *sample)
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

	end_interval(thread, monotonic_now(), runnable - min_u64(runnable, thread->busy_ns));
	thread->busy_ns = runnable;
}

/*
 * Whether a target takes all the CPU time that it can get: its thread has lately hardly slept, or
 * its CPU been full. Then slower code does not show as more CPU time, but as less work. Samples
 * cannot tell a sleep from a wait for a CPU or for a cgroup's quota, so the scheduler's own
 * counters are read, and only for threads that are sampled often.
 */
static bool update_saturation(struct cpu_decoder *decoder, const struct sample_record *sample)
{
	while (decoder->cpus.count <= sample->header.cpu)
		vec_push(&decoder->cpus, {0});

	struct utilization *cpu = &decoder->cpus.items[sample->header.cpu];
	struct utilization *thread = thread_state_of(&decoder->base, &sample->header);

	cpu->busy_ns += sample->weight_ns;
	if (is_due(cpu, sample->header.time, LEAST_CPU_SAMPLES)) {
		end_interval(cpu, sample->header.time, cpu->busy_ns);
		cpu->busy_ns = 0;
	}
	if (sample->header.pid && is_due(thread, sample->header.time, LEAST_SAMPLES))
		read_schedstat(thread, sample);
	return thread->is_saturated || cpu->is_saturated;
}

/* It only places a sample on a timeline, and takes less room in a recording if it is round. */
static u64 rounded_interval(const struct sample_record *sample)
{
	u64 step = sample->weight_ns / INTERVAL_STEPS + 1;

	return sample->interval_ns ? (sample->interval_ns + step / 2) / step * step ?: 1 : 0;
}

static void take_sample(void *state, const void *record)
{
	struct pipeline *pipeline = pipeline_of(state);
	const struct sample_record *sample = record;

	/* The kernel itself counts the time that a CPU is idle. */
	if (sample->header.pid == INTERRUPTS_PID &&
	    !kernel_context_name(kernel_context_of(&pipeline->namer, kernel_stack_of(sample))))
		return;

	bool is_saturated = update_saturation(state, sample);

	pipeline_emit_sample(pipeline, sample,
			     &(struct event){.kind = EVENT_CPU_SAMPLE,
					     .value = sample->weight_ns,
					     .flags = is_saturated ? SAMPLE_IS_SATURATED : 0,
					     .age = rounded_interval(sample)});
}

static void take_idle(void *state, const void *record)
{
	const struct cpu_idle_record *idle = record;
	u64 parts = idle->span_ns / MAX_EVENT_SPAN + 1, span = idle->span_ns / parts;

	for (u64 later = parts; later--;)
		pipeline_emit(pipeline_of(state),
			      &(struct event){.time = idle->header.time - later * span,
					      .kind = EVENT_IDLE,
					      .value = idle->idle_ns / parts,
					      .count = span},
			      NULL);
}

const struct decoder cpu_decoder = {
	.size = sizeof(struct cpu_decoder),
	.thread_size = sizeof(struct utilization),
	.init = init,
	.deinit = deinit,
	.records = (const struct record_route[]){{RECORD_SAMPLE, take_sample},
						 {RECORD_CPU_IDLE, take_idle},
						 {0}},
};
