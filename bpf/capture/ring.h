/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The ring buffers, and the count of what did not fit. */
#pragma once

#include "machine.h"

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
} ring SEC(".maps");

/*
 * A PMU's samples come in NMI, which must find no lock taken: by the kernel's version it would lose
 * its record, or spin for 250 ms on a lock that its own CPU holds. So each CPU then has a ring that
 * only its samples write to.
 */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
	__uint(max_entries, 1);
	__type(key, __u32);
	__array(
		values, struct {
			__uint(type, BPF_MAP_TYPE_RINGBUF);
			__uint(max_entries, 65536);
		});
} sample_rings SEC(".maps");

/* No other program runs on a CPU during its sample, so this tells shared code who is calling. */
struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, bool);
} is_sampling SEC(".maps");

static __always_inline bool *sampling_flag(void)
{
	__u32 zero = 0;

	return settings.has_sample_rings ? bpf_map_lookup_elem(&is_sampling, &zero) : NULL;
}

static __always_inline void *own_ring(void)
{
	const bool *is_in_sample = sampling_flag();

	if (!is_in_sample || !*is_in_sample)
		return &ring;

	__u32 cpu = bpf_get_smp_processor_id();

	return bpf_map_lookup_elem(&sample_rings, &cpu) ?: &ring;
}

static __always_inline __u64 ring_size(void)
{
	return settings.has_sample_rings ? bpf_ringbuf_query(own_ring(), BPF_RB_RING_SIZE)
					 : settings.ring_size;
}

static __always_inline __u64 ring_used(void)
{
	return bpf_ringbuf_query(own_ring(), BPF_RB_AVAIL_DATA);
}

/* A wake-up costs the target as much as a sample does, so the reader mostly runs on a timer. */
static __always_inline __u64 wakeup_flag(void)
{
	return ring_used() > ring_size() / 4 ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP;
}

static __always_inline bool send_with(struct record_header *record, __u64 size, __u64 wakeup)
{
	record->size = size;
	if (!bpf_ringbuf_output(own_ring(), record, size, wakeup))
		return true;
	__sync_fetch_and_add(&shared.drops.ring_full, 1);
	return false;
}

extern void bpf_preempt_disable(void) __weak __ksym;
extern void bpf_preempt_enable(void) __weak __ksym;

/*
 * A thread that is preempted with its record half written holds up the reader, and the others may
 * fill the ring before it runs again. From Linux 6.10 on, a program can prevent that.
 */
static __always_inline bool send_unpreempted(struct record_header *record, __u64 size, __u64 wakeup)
{
	if (!settings.can_disable_preemption)
		return send_with(record, size, wakeup);
	bpf_preempt_disable();

	bool is_sent = send_with(record, size, wakeup);

	bpf_preempt_enable();
	return is_sent;
}

static __always_inline bool send_record(struct record_header *record, __u64 size)
{
	return send_with(record, size, wakeup_flag());
}

/* For a header alone, on which the reader must act while the process is still there. */
static __always_inline void send_at_once(struct record_header *record)
{
	send_with(record, sizeof(*record), BPF_RB_FORCE_WAKEUP);
}
