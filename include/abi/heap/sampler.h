/* SPDX-License-Identifier: BSD-2-Clause */
/* What profbpf and the library that it preloads agree on. */
#pragma once

#define SAMPLER_LIBRARY "libprofbpf-alloc.so"
#define SAMPLE_BYTES_VARIABLE "PROFBPF_SAMPLE_BYTES"
/* It is set for a command that profbpf starts, which may be kept waiting for probes. */
#define MAY_WAIT_VARIABLE "PROFBPF_MAY_WAIT"
#define DEFAULT_SAMPLE_BYTES (512ULL << 10)
#define MAX_SAMPLE_BYTES (1ULL << 40)
