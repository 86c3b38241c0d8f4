/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* What every BPF source needs: kernel types, helpers, and the run's settings. */
#pragma once

// clang-format off
#include "vmlinux.h"
#include <bpf/bpf_helpers.h>
#include <bpf/bpf_core_read.h>
#include <bpf/bpf_tracing.h>
// clang-format on

#include "abi/maps.h"
#include "abi/records.h"

#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)

#define PAGE_MASK (~(__u64)(STACK_PAGE_SIZE - 1))

/*
 * The verifier checks a global function once, on its own, instead of at each call in each loop.
 * In return the function must check its pointers for NULL.
 */
#define VERIFIED_ONCE __attribute__((noinline))

/*
 * Declares a map of scratch buffers, with a slot for each program that uses it. Programs can
 * interrupt one another, but the kernel skips one that is under way on its CPU, even if it was
 * preempted. Probes are the exception: see sources/probes/scratch.h.
 */
#define PER_CPU_SCRATCH(name, value_type, slots)         \
	struct {                                         \
		__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY); \
		__uint(max_entries, slots);              \
		__type(key, __u32);                      \
		__type(value, value_type);               \
	} name SEC(".maps")

const volatile struct settings settings = {};
struct shared_variables shared = {};

char LICENSE[] SEC("license") = "Dual BSD/GPL";
