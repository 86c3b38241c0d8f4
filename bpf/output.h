/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The ring buffer, and the count of what did not fit. */
#pragma once

#include "machine.h"

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
} ring SEC(".maps");

struct drop_counts drops = {};

static __always_inline __u64 ring_used(void)
{
	return bpf_ringbuf_query(&ring, BPF_RB_AVAIL_DATA);
}

/* A wake-up costs the target as much as a sample does, so the reader mostly runs on a timer. */
static __always_inline __u64 wakeup_flag(void)
{
	return ring_used() > settings.ring_size / 4 ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP;
}

static __always_inline bool send_with(struct record_header *record, __u64 size, __u64 wakeup)
{
	record->size = size;
	if (!bpf_ringbuf_output(&ring, record, size, wakeup))
		return true;
	__sync_fetch_and_add(&drops.ring_full, 1);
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
