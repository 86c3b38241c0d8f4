/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The records and maps of CPU samples: see bpf/sources/cpu. */
#pragma once

#include "abi/records.h"

#define RECORD_SAMPLE FEATURE_RECORD(0, 0) /* a sample_record */

struct busy_total {
	__u64 samples, ns;
};

/* For each CPU: see bpf/sources/cpu/weight.h. */
struct busy_clock {
	__u64 claimed_at;
	__u64 idle_ns;	  /* since then */
	__u64 idle_since; /* 0 while it is busy */
	struct busy_total total;
};
