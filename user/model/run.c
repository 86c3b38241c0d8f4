#include "model/run.h"

static u32 if_same(u32 a, u32 b)
{
	return a == b ? a : 0;
}

void run_merge(struct run *merged, const struct run *run, bool is_first)
{
	if (is_first) {
		*merged = *run;
		return;
	}
	if (run->start_time < merged->start_time) {
		merged->start_time = run->start_time;
		merged->start_monotonic = run->start_monotonic;
	}
	merged->end_time = max_u64(merged->end_time, run->end_time);
	merged->frequency_hz = if_same(merged->frequency_hz, run->frequency_hz);
	merged->is_command &= run->is_command;
	merged->target = if_same(merged->target, run->target);
	merged->sampler = if_same(merged->sampler, run->sampler);
	merged->host = if_same(merged->host, run->host);
	merged->boot_id = if_same(merged->boot_id, run->boot_id);
	merged->kernel = if_same(merged->kernel, run->kernel);
	merged->truncated |= run->truncated;
	merged->damaged_batches += run->damaged_batches;
}
