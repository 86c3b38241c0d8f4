#pragma once

#include "base/common.h"

/* CLOCK_MONOTONIC as BPF and perf events read it, even from within a time namespace. */
u64 monotonic_now(void);
u64 unix_now(void);
u64 thread_cpu_time(void);
