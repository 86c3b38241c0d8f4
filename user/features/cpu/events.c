#include "features/cpu/events.h"

static const struct event_type types[] = {
	{EVENT_CPU_SAMPLE, "cpu_sample", HAS_THREAD | HAS_CALL_STACK | IS_THREAD_TIME | IS_SAMPLE},
	{EVENT_IDLE, "idle", COVERS_COUNT},
	{0},
};

const struct event_schema cpu_events = {types, .header_flag = 1 << 4, .flag_means_absent = true};
