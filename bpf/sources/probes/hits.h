/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The program behind every uprobe. See abi/probes.h. */
#pragma once

#include "capture/shared_stacks.h"
#include "sources/probes/costs.h"
#include "sources/probes/fetch_args.h"
#include "sources/probes/hooks.h"
#include "sources/probes/labels.h"
#include "sources/probes/private_stack.h"
#include "sources/probes/scratch.h"
#include "sources/probes/slow_calls.h"
#include "sources/probes/spans.h"

#define SEEN_CALLER_SLOTS 4096
/* In hits. What need not be done at each would add a tenth to their cost. */
#define HOUSEKEEPING_INTERVAL 16
#define MAX_EXTRA_TIME 100000 /* ns; any more, and the thread was off the CPU */

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct probe_site);
} probe_sites SEC(".maps");

/* One that has lost its slot is only sent again. */
__u64 seen_callers[SEEN_CALLER_SLOTS] = {};

static __always_inline bool is_housekeeping_due(const struct probe_record *record)
{
	return mix(0, record->header.time) % HOUSEKEEPING_INTERVAL == 0;
}

static __always_inline __u64 wakeup_for(const struct probe_record *record)
{
	return is_housekeeping_due(record) ? wakeup_flag() : BPF_RB_NO_WAKEUP;
}

static __always_inline bool condition_holds(__u32 condition, const saved_registers *registers)
{
	return condition == CONDITION_ALWAYS ||
	       (conditions_that_hold(registers) >> (condition >> 1 & 7) ^ condition) & 1;
}

/* A CFA is always a register plus an offset. */
static __always_inline __u64 read_cfa(const saved_registers *registers, struct operand cfa)
{
	__u64 value = SAVED_SP(registers);

	if (cfa.base != REGISTER_SP)
		bpf_probe_read_kernel(&value, sizeof(value),
				      (void *)registers + offset_of_register(cfa.base));
	return value + cfa.offset;
}

static __always_inline void pull_trigger(const struct probe_site *site, struct probe_record *record)
{
	__u64 phase = shared.probe_control.phase;
	__u32 needed = phase == PROBES_AWAIT_START ? SITE_STARTS : SITE_STOPS;

	if (phase == PROBES_STOPPED || !(site->flags & needed) ||
	    __sync_val_compare_and_swap(&shared.probe_control.phase, phase, phase + 1) != phase)
		return;
	record->header.kind = phase == PROBES_AWAIT_START ? RECORD_STARTED : RECORD_STOPPED;
	send_at_once(&record->header);
}

/* So that user space can put a probe where the call returns to. */
static __always_inline void report_caller(struct probe_record *record)
{
	__u64 caller = mix(mix(0, record->header.pid), record->return_address);
	__u64 *seen = &seen_callers[(caller >> 20) % SEEN_CALLER_SLOTS];

	if (*seen == caller)
		return;
	record->header.kind = RECORD_NEW_CALLER;
	if (send_with(&record->header, sizeof(*record), BPF_RB_FORCE_WAKEUP))
		*seen = caller;
	record->header.kind = RECORD_PROBE;
}

static __always_inline void send_probe_stack(struct walk *walk, struct probe_record *record,
					     struct task_struct *task,
					     const struct probe_site *site)
{
	struct sample_record *sample = &walk->sample;
	bool is_shared = site->flags & SITE_TAKES_STACK;

	reset_walk(walk, task);
	sample->header = record->header;
	sample->header.kind = site->flags & SITE_STACK_IS_CHAIN ? RECORD_SHARED_CHAIN
			      : is_shared			? RECORD_SHARED_PROBE_STACK
								: RECORD_PROBE_STACK;
	if (!(site->role & ROLE_IN_BODY))
		sample->state |=
			site->flags & SITE_IN_CALLER ? SAMPLE_AFTER_CALL : SAMPLE_IN_CALLEE;
	start_at_probe(walk, task);
	/* The rest of the ring is for the events themselves. */
	capture_stack(walk, task, LINKED_UNWINDERS, settings.unwinds_in_bpf,
		      ring_used() < settings.ring_size / (is_shared ? 2 : 4) ? MAY_COPY
									     : STACK_RING_FULL);
	if (!is_shared) {
		send_record(&sample->header, sample_size(sample));
		return;
	}
	record->stack = share_stack(walk, task);
	/* Another thread may have sent that stack since the hit began. */
	record->header.time = bpf_ktime_get_ns();
}

/* Inlined, its variables would lie on the stack beneath the unwinders' frames. */
static __attribute__((noinline)) void send_pending(struct pending_record *pending,
						   const saved_registers *registers,
						   struct task_struct *task,
						   struct probe_site *site)
{
	__u32 flags = pending->site_flags;

	copy_registers(pending->registers, registers);
	pending->registers[REGISTER_THREAD_POINTER] = thread_pointer_of(task);
	pending->registers[REGISTER_CARRIED] =
		site->role == PROBE_SPAN_END ? take_carried(&pending->record) : 0;
	pending->count = 0;
	for (__u32 i = 0; i < MAX_SITE_ARGS && i < site->arg_count; i++)
		if (!fetch_argument(pending, site->first_arg + i, flags))
			break;
	if (site->role == PROBE_SPAN_BEGIN)
		carry(&pending->record, pending->registers[REGISTER_RESULTS]);

	__u64 used = pending->used;

	barrier_var(used);
	if (used > PROBE_DATA_SIZE ||
	    !send_unpreempted(&pending->record.header, sizeof(pending->record) + used,
			      wakeup_for(&pending->record)))
		return;
	note_descriptions(pending);
	if (!(flags & SITE_SENT_ONCE))
		site->flags |= SITE_SENT_ONCE;
}

/* Returns false if the hit is lost. It can do without a stack, but not without its labels. */
static __always_inline bool send_labels_and_stack(struct probe_record *record,
						  struct task_struct *task,
						  const struct probe_site *site, __u32 needs)
{
	__u32 index = claim_scratch();
	struct probe_scratch *scratch = bpf_map_lookup_elem(&probe_scratches, &index);

	if (!scratch)
		return !(needs & NEEDS_LABELS);
	if (needs & NEEDS_LABELS)
		send_probe_labels(&scratch->labels, record);
	if (settings.probes_take_stacks && needs & NEEDS_STACK)
		send_probe_stack(&scratch->walk, record, task, site);
	scratch->is_taken = 0;
	return true;
}

static __always_inline void send_in_detail(const saved_registers *registers,
					   struct probe_site *site, struct pending_record *pending)
{
	struct task_struct *task = bpf_get_current_task_btf();

	pending->used = 0;
	if (pending->needs & NEEDS_COUNTERS) {
		for_each_hook(hooks, read_counters)
			(*hooks)->read_counters((void *)pending->data);
		pending->used = sizeof(struct probe_counters);
	}
	if (!(pending->needs & (NEEDS_LABELS | NEEDS_STACK)) ||
	    send_labels_and_stack(&pending->record, task, site, pending->needs))
		send_pending(pending, registers, task, site);
	else
		__sync_fetch_and_add(&shared.drops.held_up, 1);
}

/* Fills in the rest of the record. */
static __always_inline __u32 find_needs(const saved_registers *registers, struct task_struct *task,
					const struct probe_site *site, struct probe_record *record)
{
	__u32 needs = site->arg_count ? NEEDS_ARGS : 0, pid = record->header.pid;
	__u8 role = site->role;

	if (site->flags & SITE_TAKES_STACK)
		needs |= NEEDS_STACK;
	if (role == PROBE_ENTER)
		record->return_address = read_return_address(registers, record->cfa);
	if (site->flags & SITE_ON_TASK_STACK) {
		record->user_task = SAVED_TASK(registers);
		record->cfa += TASK_TOP_CFA -
			       read_word(&record->header, record->user_task + TASK_STACK_TOP);
	}
	if (role_begins(role))
		note_call_start(record, site->target);
	else if (role_ends(role) && note_call_end(record))
		needs |= NEEDS_STACK;
	for_each_hook(hooks, on_hit)
		needs |= (*hooks)->on_hit(task, site, record);

	bool takes_labels = site->flags & SITE_TAKES_LABELS &&
			    !(site->unlabelled_when >> (record->cfa & 15) & 1);

	if ((role_begins(role) || role == PROBE_MARK || takes_labels) && may_have_labels(pid, task))
		needs |= NEEDS_LABELS;
	return needs;
}

/* A trial does what the usual hit does, but for being read. */
static __always_inline void discard_record(const struct probe_record *record)
{
	struct probe_record *copy = bpf_ringbuf_reserve(&ring, sizeof(*copy), 0);

	if (!copy)
		return;
	*copy = *record;
	bpf_ringbuf_discard(copy, BPF_RB_NO_WAKEUP);
}

static __always_inline void tally_extra_time(const struct pending_record *pending)
{
	bool is_rare = pending->needs & NEEDS_STACK && !(pending->site_flags & SITE_TAKES_STACK);
	__u32 zero = 0;
	struct probe_tally *tally = bpf_map_lookup_elem(&probe_tallies, &zero);

	if (shared.probe_control.snapshots == SNAPSHOTS_IN_PROBES)
		note_extra_in_gap(pending->began_at);
	if (!tally || !(is_rare || is_housekeeping_due(&pending->record)))
		return;

	__u64 extra = bpf_ktime_get_ns() - pending->began_at,
	      weight = is_rare ? 1 : HOUSEKEEPING_INTERVAL;

	__sync_fetch_and_add(&tally->extra_ns, extra < MAX_EXTRA_TIME ? extra * weight : 0);
}

static __always_inline bool is_recording(const struct probe_site *site)
{
	return site->role == PROBE_TRIGGER || site->flags & SITE_CALIBRATES ||
	       (shared.probe_control.phase == PROBES_RECORD &&
		(shared.probe_control.window || site->flags & SITE_IGNORES_WINDOWS));
}

static __always_inline bool is_wanted(const saved_registers *registers, struct task_struct *task,
				      const struct probe_site *site, struct probe_record *record)
{
	bool is_vetoed = false;

	for_each_hook(hooks, is_wanted)
		is_vetoed |= !(*hooks)->is_wanted(registers, task, site, record);
	return !is_vetoed;
}

/*
 * Does all that the usual hit needs, or returns a pending record for the rest. Inlined, its record
 * would lie on the stack beneath the unwinder's frames.
 */
static __attribute__((noinline)) struct pending_record *begin_hit(saved_registers *registers)
{
	struct task_struct *task = bpf_get_current_task_btf();
	__u64 cookie = bpf_get_attach_cookie(registers);
	struct probe_record record = {.site = cookie % MAX_PROBE_SITES,
				      .drops = shared.drops.ring_full + shared.drops.held_up};
	__u32 pid = process_id(task), zero = 0;
	struct probe_site *site = bpf_map_lookup_elem(&probe_sites, &record.site);
	struct probe_tally *tally = bpf_map_lookup_elem(&probe_tallies, &zero);

	/* Older kernels run one process's return probe for every process that has one there. */
	if (pid != cookie >> 32 || !site || !tally)
		return NULL;
	if (!is_profiled(pid) && !(site->flags & SITE_CALIBRATES))
		return NULL;
	if (site->cost != COST_RETURN)
		note_probed_instruction(SAVED_PC(registers), SAVED_SP(registers));
	record.cfa = read_cfa(registers, site->cfa);
	for_each_hook(hooks, on_trap)
		(*hooks)->on_trap(registers, site, &record);
	if (!count_hit(registers, tally, site, cookie))
		return NULL;
	if (!condition_holds(site->condition, registers) ||
	    site->ignored_when >> (record.cfa & 15) & 1)
		return NULL;
	if (!is_recording(site) || !is_wanted(registers, task, site, &record))
		return NULL;

	/* Before the clock: a hit that leaves a text out must be later than one that sent it. */
	__u32 flags = site->flags;

	fill_header(&record.header, RECORD_PROBE, task, pid);
	if (site->role == PROBE_TRIGGER) {
		pull_trigger(site, &record);
		return NULL;
	}
	if (!is_reader_alive(&record.header, tally))
		return NULL;

	__u32 needs = find_needs(registers, task, site, &record);

	if (site->flags & SITE_NEEDS_RETURN_SITES)
		report_caller(&record);
	if (site->flags & SITE_CALIBRATES) {
		discard_record(&record);
		return NULL;
	}
	if (!needs) {
		send_unpreempted(&record.header, sizeof(record), wakeup_for(&record));
		return NULL;
	}

	struct pending_record *pending = claim_pending();

	if (!pending) {
		__sync_fetch_and_add(&shared.drops.held_up, 1);
		return NULL;
	}
	pending->record = record;
	pending->began_at = record.header.time;
	pending->needs = needs;
	pending->site_flags = flags;
	return pending;
}

/* Returning anything but 0 would make some kernels take the probe out. */
SEC("uprobe")
int take_hit(saved_registers *registers)
{
	stay_on_thread_stack(registers);
	if (UNLIKELY(shared.probe_control.is_unheard))
		return count_unheard_hit();

	struct pending_record *pending = begin_hit(registers);

	if (!pending)
		return 0;

	struct probe_site *site = bpf_map_lookup_elem(&probe_sites, &pending->record.site);

	if (site)
		send_in_detail(registers, site, pending);
	tally_extra_time(pending);
	release_pending(pending);
	return 0;
}
