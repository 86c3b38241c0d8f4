/* Turns samples, and the time for which the host's CPUs were idle, into events. */
#include "pipeline/decoder.h"
#include "abi/cpu.h"

#include "features/cpu/events.h"
#include "features/cpu/saturation.h"
#include "pipeline/kernel_context.h"

#define INTERVAL_STEPS 8 /* in a period */

/* Its state for a thread is a struct utilization. */
struct cpu_decoder {
	struct decoder_state base;
	cpu_utilizations cpus;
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

/* It only places a sample on a timeline, and takes less room in a recording if it is round. */
static u64 rounded_interval(const struct sample_record *sample)
{
	u64 step = sample->weight_ns / INTERVAL_STEPS + 1;

	return sample->interval_ns ? (sample->interval_ns + step / 2) / step * step ?: 1 : 0;
}

static void take_sample(void *state, const void *record)
{
	struct cpu_decoder *decoder = state;
	struct pipeline *pipeline = decoder->base.pipeline;
	const struct sample_record *sample = record;

	/* The kernel itself counts the time that a CPU is idle. */
	if (sample->header.pid == INTERRUPTS_PID &&
	    !kernel_context_name(kernel_context_of(&pipeline->namer, kernel_stack_of(sample))))
		return;

	bool is_saturated =
		judge_saturation(thread_state_of(state, record), &decoder->cpus, sample);

	pipeline_emit_sample(pipeline, sample,
			     &(struct event){.kind = EVENT_CPU_SAMPLE,
					     .value = sample->weight_ns,
					     .flags = is_saturated ? SAMPLE_IS_SATURATED : 0,
					     .age = rounded_interval(sample)});
}

static void take_idle(void *state, const void *record)
{
	const struct idle_record *idle = record;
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
						 {RECORD_IDLE, take_idle},
						 {0}},
};
