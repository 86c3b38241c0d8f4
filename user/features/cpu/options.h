/* What the user has asked of this feature. */
#pragma once

#include "model/option.h"

enum sampler_choice {
	SAMPLER_AUTO, /* cpu-clock */
	SAMPLER_CYCLES,
	SAMPLER_CPU_CLOCK,
};

struct cpu_options {
	bool is_off;
	u32 frequency_hz; /* 0 if it is off */
	enum sampler_choice sampler;
	bool measures_weights; /* even on cpu-clock */
};

extern const struct feature cpu_feature;
