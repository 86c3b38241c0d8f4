/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Counts what probes cost each thread and at each site, and samples what is left for the target. */
#pragma once

#include "abi/probe_costs.h"
#include "abi/user_tasks.h"
#include "capture/targets.h"
#include "sources/probes/hooks.h"
#include "sources/unseen_switch.h"

#define LONGEST_INSTRUCTION 15

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct probe_tally);
} probe_tallies SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct thread_cost);
} thread_costs SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 4096); /* libbpf rounds it up to a page */
} progress_ring SEC(".maps");

static __always_inline struct thread_cost *thread_cost_of(struct task_struct *task)
{
	__u32 slot = (__u32)task->pid % THREAD_COST_SLOTS;

	return bpf_map_lookup_elem(&thread_costs, &slot);
}

static __always_inline __u64 hash_registers(const saved_registers *registers)
{
	return SAVED_RESULT(registers) + 3 * SAVED_ARGUMENT(registers, 1) +
	       5 * SAVED_ARGUMENT(registers, 2) + 7 * SAVED_ARGUMENT(registers, 3);
}

/*
 * While one link replaces another, a trap runs the program for both, the new one first. A thread
 * changes over only as a trap begins, so exactly one of the two counts.
 */
static __always_inline bool is_current_link(struct thread_cost *thread,
					    const struct probe_site *site, __u64 cookie)
{
	__u32 generation = cookie_generation(cookie), newest = site->generation;

	if (cookie & COOKIE_RUNS_FIRST && generation == newest)
		thread->generation = shared.probe_control.generation;
	return generation == (thread->generation >= newest ? newest : site->old_generation);
}

static __always_inline void time_gap(struct probe_tally *tally, struct thread_cost *thread,
				     struct task_struct *task)
{
	struct hit_gaps *gaps = &tally->gaps[thread->gap.site % SITE_CLASSES];
	__u64 now = bpf_ktime_get_ns(), length = now - thread->gap.began;
	__u64 switches = task->nvcsw + task->nivcsw;
	bool counts = length < LONGEST_HIT_GAP && switches == thread->gap.switches;

	thread->gap.began = now;
	thread->gap.switches = switches;
	if (counts && thread->unsampled_hits) {
		__sync_fetch_and_add(&gaps->plain_ns, length);
		__sync_fetch_and_add(&gaps->plain_squares, length * length);
		__sync_fetch_and_add(&gaps->plain_cost_ns, thread->gap.cost_ns);
		__sync_fetch_and_add(&gaps->plain_extra_ns, thread->gap.extra_ns);
	} else if (counts) {
		__sync_fetch_and_add(&gaps->sampled_ns, length);
		__sync_fetch_and_add(&gaps->sampled, 1);
		__sync_fetch_and_add(&gaps->sampled_in_probes, thread->gap.was_sampled_in_probe);
	}
}

static __always_inline void note_extra_in_gap(__u64 since)
{
	struct thread_cost *thread = thread_cost_of(bpf_get_current_task_btf());

	if (thread)
		thread->gap.extra_ns = bpf_ktime_get_ns() - since;
}

/* Returns false if the hit is to be ignored. */
static __attribute__((noinline)) bool count_hit(const saved_registers *registers,
						struct probe_tally *tally, struct probe_site *site,
						__u64 cookie)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct thread_cost *thread = thread_cost_of(task);

	if (!thread)
		return false;

	bool is_current = is_current_link(thread, site, cookie);
	/* A site that has been taken off still traps until its link is closed. */
	bool pays = is_current || site->generation == SITE_IS_OFF;
	__u64 kind = pays ? site->cost : COST_SHARED;
	__u64 cost = shared.probe_control.hit_costs[kind % COST_KINDS];

	if (site->flags & SITE_CALIBRATES)
		return true;
	__sync_fetch_and_add(&tally->hits, 1);
	__sync_fetch_and_add(&tally->cost_ns, cost);
	thread->cost_ns += cost;
	if (shared.probe_control.snapshots == SNAPSHOTS_IN_PROBES)
		time_gap(tally, thread, task);
	thread->gap.site = (__u32)cookie;
	thread->gap.cost_ns = cost;
	thread->gap.extra_ns = 0;
	thread->unsampled_hits++;
	thread->pc = SAVED_PC(registers);
	thread->registers = hash_registers(registers);

	bool is_sampled = mix(0, tally->hits) % HITS_FOR_SITE_SAMPLE == 0;

	/* CPUs share the site, so cheap hits are sampled. Single steps are all counted. */
	if (kind == COST_STEPPED)
		site->recent_hits++;
	else if (is_sampled && pays)
		site->recent_hits += HITS_FOR_SITE_SAMPLE;
	if (!is_sampled)
		return is_current;
	thread->tid = task->pid;
	thread->ran_ns = time_run(task);
	thread->queued_ns = time_queued(task);
	thread->preemptions = task->nivcsw;
	thread->sleeps = task->nvcsw;
	return is_current;
}

/*
 * A reader that has been stopped keeps no limit, and cannot take the probes out. The hit that finds
 * it so leaves a record of that instead of its own, later than that of any hit that is heard.
 * One that only waits for a CPU looks the same, so no hit is given up while the ring has room.
 */
static __always_inline bool is_reader_alive(struct record_header *hit, struct probe_tally *tally)
{
	if (!shared.probe_control.is_unheard) {
		if (hit->time <= shared.probe_control.answer_by ||
		    ring_used() <= settings.ring_size / 8 * 7)
			return true;
		__sync_lock_test_and_set(&shared.probe_control.is_unheard, true);
		hit->kind = RECORD_UNHEARD;
		hit->time = bpf_ktime_get_ns();
		send_at_once(hit);
	}
	__sync_fetch_and_add(&tally->unheard_hits, 1);
	return false;
}

static __always_inline int count_unheard_hit(void)
{
	__u32 zero = 0;
	struct probe_tally *tally = bpf_map_lookup_elem(&probe_tallies, &zero);

	if (!tally)
		return 0;
	__sync_fetch_and_add(&tally->hits, 1);
	__sync_fetch_and_add(&tally->unheard_hits, 1);
	return 0;
}

/*
 * An interrupt that is held up by a trap comes just as that returns, so it finds the thread in its
 * own code: with the registers that it had at the probe, or one stepped instruction on.
 */
static __always_inline bool has_not_left_probe(const struct thread_cost *thread,
					       const saved_registers *user,
					       struct task_struct *task)
{
	__u64 stepping_page = BPF_CORE_READ(task, mm, uprobes_state.xol_area, vaddr);

	return hash_registers(user) == thread->registers ||
	       SAVED_PC(user) - thread->pc <= LONGEST_INSTRUCTION ||
	       SAVED_PC(user) - stepping_page < settings.page_size;
}

static __always_inline __u64 user_word(__u64 address)
{
	__u64 word = 0;

	bpf_probe_read_user(&word, sizeof(word), (void *)address);
	return word;
}

static __always_inline bool send_snapshot(const struct progress_sample *sample,
					  const saved_registers *user)
{
	struct progress_snapshot *snapshot =
		bpf_ringbuf_query(&progress_ring, BPF_RB_AVAIL_DATA) < PROGRESS_RING_SIZE / 8
			? bpf_ringbuf_reserve(&progress_ring, sizeof(*snapshot), 0)
			: NULL;

	if (!snapshot)
		return false;
	snapshot->sample = *sample;
	snapshot->time = bpf_ktime_get_ns();
	snapshot->sp = SAVED_SP(user);
	snapshot->is_user_task = find_task_stack(user_word, SAVED_TASK(user), &snapshot->sp);
	copy_registers(snapshot->words, user);
	/* In parts, as the stack may end within them. */
	for (__u64 at = 0; at < SNAPSHOT_STACK_WORDS; at += 16)
		bpf_probe_read_user(&snapshot->words[REGISTER_COUNT + at], 16 * sizeof(__u64),
				    (__u64 *)snapshot->sp + at);
	bpf_ringbuf_submit(snapshot, BPF_RB_NO_WAKEUP);
	return true;
}

/* Only shares of these samples are used, so one that finds no room is no loss. */
SEC("perf_event")
int sample_progress(struct bpf_perf_event_data *context)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct progress_sample sample = {.pid = process_id(task), .tid = task->pid};
	struct thread_cost *thread = is_profiled(sample.pid) ? thread_cost_of(task) : NULL;
	saved_registers user;

	if (!thread || task->flags & PF_KTHREAD)
		return 0;
	bpf_probe_read_kernel(&user, sizeof(user), (void *)bpf_task_pt_regs(task));
	sample.pc = SAVED_PC(&user);
	sample.hits = thread->unsampled_hits < 0xffff ? thread->unsampled_hits : 0xffff;
	sample.clock_moved = thread->sampled_ran_ns != time_run(task);
	thread->unsampled_hits = 0;
	thread->sampled_ran_ns = time_run(task);
	if (mode_of((const saved_registers *)&context->regs) == MODE_KERNEL)
		sample.kind =
			sample.hits && may_have_trapped(&user) ? IN_PROBE : IN_KERNEL_FOR_ITSELF;
	else if (sample.hits && has_not_left_probe(thread, &user, task))
		sample.kind = IN_PROBE;
	thread->gap.was_sampled_in_probe = sample.kind == IN_PROBE;
	if (shared.probe_control.snapshots !=
		    (sample.kind == IN_PROBE ? SNAPSHOTS_IN_PROBES : SNAPSHOTS_OF_WORK) ||
	    !send_snapshot(&sample, &user))
		bpf_ringbuf_output(&progress_ring, &sample, sizeof(sample), BPF_RB_NO_WAKEUP);
	return 0;
}
