/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The program behind every uprobe. See abi/probes.h. */
#pragma once

#include "abi/probes.h"
#include "common.h"

struct probe_control probe_control = {};

#include "capture/labels.h"
#include "capture/shared_stacks.h"
#include "sources/calls/slow_calls.h"
#include "sources/coroutines/spans.h"
#include "sources/heap/allocators.h"
#include "sources/probes/costs.h"
#include "sources/probes/counters.h"
#include "sources/probes/private_stack.h"
#include "sources/probes/readings.h"
#include "sources/probes/scratch.h"

#define SENT_LABEL_SLOTS 1024
#define SEEN_CALLER_SLOTS 4096
/* In hits. What need not be done at each would add a tenth to their cost. */
#define CHORE_INTERVAL 16
#define MAX_EXTRA_TIME 100000 /* ns; any more, and the thread was off the CPU */

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, MAX_PROBE_SITES);
	__type(key, __u32);
	__type(value, struct probe_site);
} probe_sites SEC(".maps");

/* What has lost its slot in these is only sent again. */
__u64 sent_probe_labels[SENT_LABEL_SLOTS] = {};
__u64 seen_callers[SEEN_CALLER_SLOTS] = {};

static __always_inline bool has_chores(const struct probe_record *record)
{
	return mix(0, record->header.time) % CHORE_INTERVAL == 0;
}

static __always_inline __u64 wakeup_for(const struct probe_record *record)
{
	return has_chores(record) ? wakeup_flag() : BPF_RB_NO_WAKEUP;
}

static __always_inline bool condition_holds(__u32 condition, const saved_registers *registers)
{
	return condition == CONDITION_ALWAYS ||
	       (conditions_that_hold(registers) >> (condition >> 1 & 7) ^ condition) & 1;
}

/* Levels are in a register, or count from one. */
static __always_inline __u64 read_level(const saved_registers *registers, struct operand level)
{
	__u64 value = SAVED_SP(registers);

	if (level.base != REGISTER_SP)
		bpf_probe_read_kernel(&value, sizeof(value),
				      (void *)registers + offset_of_register(level.base));
	return value + level.offset;
}

static __always_inline void pull_trigger(const struct probe_site *site, struct probe_record *record)
{
	__u64 phase = probe_control.phase;
	__u32 needed = phase == PROBES_AWAIT_START ? SITE_STARTS : SITE_STOPS;

	if (phase == PROBES_STOPPED || !(site->flags & needed) ||
	    __sync_val_compare_and_swap(&probe_control.phase, phase, phase + 1) != phase)
		return;
	record->header.kind = phase == PROBES_AWAIT_START ? RECORD_STARTED : RECORD_STOPPED;
	send_at_once(&record->header);
}

/* So that user space can put a probe where the call returns to. */
static __always_inline void tell_of_caller(struct probe_record *record)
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

/* Sets the ID in the probe's record. They are sent only if they differ from the thread's last. */
VERIFIED_ONCE int send_probe_labels(struct probe_bench *bench, struct probe_record *probe)
{
	if (!bench || !probe)
		return 0;

	struct label_record *record = &bench->labels.record;
	__u32 pid = probe->header.pid;
	const struct thread_sources *sources = bpf_map_lookup_elem(&thread_sources, &pid);
	struct task_struct *task = bpf_get_current_task_btf();
	__u64 size = sources ? read_labels(&bench->labels, sources, thread_pointer_of(task),
					   task_register_of(task))
			     : 0;

	if (!size)
		return 0;
	probe->labels = identify_labels(record);

	__u64 *sent = &sent_probe_labels[probe->header.tid % SENT_LABEL_SLOTS];
	__u64 mark = probe->labels + probe->header.tid + (sending_epoch << 32);

	record->header = probe->header;
	record->header.kind = RECORD_PROBE_LABELS;
	if (*sent != mark && send_record(&record->header, size))
		*sent = mark;
	return 0;
}

static __always_inline void send_probe_stack(struct walk *walk, struct probe_record *record,
					     struct task_struct *task,
					     const struct probe_site *site)
{
	struct sample_record *sample = &walk->sample;
	bool is_shared = settings.follows_heap && site->flags & SITE_TAKES_STACK;

	reset_walk(walk, task);
	sample->header = record->header;
	sample->header.kind = is_shared ? RECORD_HEAP_STACK : RECORD_PROBE_STACK;
	if (site->role != PROBE_ZONE_END && site->role != PROBE_HOOK)
		sample->state |=
			site->flags & SITE_IN_CALLER ? SAMPLE_AFTER_CALL : SAMPLE_IN_CALLEE;
	start_at_probe(walk, task);
	/* The rest of the ring is for the events themselves. */
	capture_stack(walk, task, settings.unwinds_in_bpf,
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

static __always_inline void send_draft(struct probe_draft *draft, const saved_registers *registers,
				       struct task_struct *task, struct probe_site *site)
{
	__u64 place = place_of(&draft->record);
	__u32 flags = draft->site_flags;

	copy_registers(draft->registers, registers);
	draft->registers[REGISTER_THREAD_POINTER] = thread_pointer_of(task);
	draft->registers[REGISTER_CARRIED] = site->role == PROBE_SPAN_END ? take_carried(place) : 0;
	draft->count = 0;
	for (__u32 i = 0; i < MAX_SITE_READINGS && i < site->reading_count; i++)
		if (!take_reading(draft, site->first_reading + i, flags))
			break;
	if (site->role == PROBE_SPAN_BEGIN)
		carry(place, draft->registers[REGISTER_RESULTS]);

	__u64 used = draft->used;

	barrier_var(used);
	if (used > PROBE_DATA_SIZE ||
	    !send_unpreempted(&draft->record.header, sizeof(draft->record) + used,
			      wakeup_for(&draft->record)))
		return;
	note_descriptions(draft);
	if (!(flags & SITE_TOLD_ONCE))
		site->flags |= SITE_TOLD_ONCE;
}

/* Most threads that can have labels have none, and a few reads tell. */
static __always_inline bool may_have_labels(__u32 pid, struct task_struct *task)
{
	const struct thread_sources *sources = bpf_map_lookup_elem(&thread_sources, &pid);

	for (__u64 i = 0; sources && i < MAX_LABEL_SOURCES && i < sources->count; i++) {
		const struct label_source *source = &sources->list[i];
		__u64 value = 0;

		if (source->model != TLS_FIXED ||
		    (!TASK_IS_THREAD_LOCAL && source->format <= LABELS_TASK_LIST))
			return true;
		bpf_probe_read_user(&value, sizeof(value),
				    (void *)thread_pointer_of(task) + source->location);
		if (value)
			return true;
	}
	return false;
}

/* What a hit needs beyond its record. */
enum probe_need { NEEDS_STACK = 1, NEEDS_LABELS = 2, NEEDS_COUNTERS = 4, NEEDS_READINGS = 8 };

/* Returns false if the hit is lost. It can do without a stack, but not without its labels. */
static __always_inline bool send_labels_and_stack(struct probe_record *record,
						  struct task_struct *task,
						  const struct probe_site *site, __u32 needs)
{
	__u32 index = claim_bench();
	struct probe_bench *bench = bpf_map_lookup_elem(&probe_benches, &index);

	if (!bench)
		return !(needs & NEEDS_LABELS);
	if (needs & NEEDS_LABELS)
		send_probe_labels(bench, record);
	if (needs & NEEDS_STACK)
		send_probe_stack(&bench->walk, record, task, site);
	bench->is_taken = 0;
	return true;
}

static __always_inline void send_in_detail(const saved_registers *registers,
					   struct probe_site *site, struct probe_draft *draft)
{
	struct task_struct *task = bpf_get_current_task_btf();

	draft->used = 0;
	if (draft->needs & NEEDS_COUNTERS) {
		read_counters((void *)draft->data, time_off_cpu(task), task);
		draft->used = sizeof(struct probe_counters);
	}
	if (!(draft->needs & (NEEDS_LABELS | NEEDS_STACK)) ||
	    send_labels_and_stack(&draft->record, task, site, draft->needs))
		send_draft(draft, registers, task, site);
	else
		__sync_fetch_and_add(&drops.held_up, 1);
}

/* Fills in the rest of the record. */
static __always_inline __u32 find_needs(const saved_registers *registers, struct task_struct *task,
					const struct probe_site *site, struct probe_record *record)
{
	__u32 needs = site->reading_count ? NEEDS_READINGS : 0, pid = record->header.pid;
	__u8 role = site->role;

	if (settings.follows_heap && site->flags & SITE_TAKES_STACK)
		needs |= NEEDS_STACK;
	if (role == PROBE_ENTER || role == PROBE_FREE || role == PROBE_ALLOCATING)
		record->return_address = read_return_address(registers, record->level);
	if (site->flags & SITE_ON_TASK_STACK) {
		record->user_task = SAVED_TASK(registers);
		record->level += TASK_TOP_LEVEL -
				 read_word(&record->header, record->user_task + TASK_STACK_TOP);
	}
	if (role_begins(role))
		note_call_start(record, site->subject);
	else if (role_ends(role) && note_call_end(record))
		needs |= NEEDS_STACK;
	if (settings.waits_only_in_runs && !(site->flags & SITE_IS_OF_HEAP))
		follow_run(task, site, record->level);

	bool takes_labels = site->flags & SITE_TAKES_LABELS &&
			    !(site->unlabelled_when >> (record->level & 15) & 1);

	if ((role_begins(role) || role == PROBE_MARK || takes_labels) && may_have_labels(pid, task))
		needs |= NEEDS_LABELS;
	if (settings.probes_count && (role_begins(role) || role_ends(role)))
		needs |= NEEDS_COUNTERS;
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

static __always_inline void tally_extra_time(const struct probe_draft *draft)
{
	bool is_rare = draft->needs & NEEDS_STACK && !(draft->site_flags & SITE_TAKES_STACK);
	__u32 zero = 0;
	struct probe_tally *tally = bpf_map_lookup_elem(&probe_tallies, &zero);

	if (probe_control.snapshots == SNAPSHOTS_IN_PROBES)
		note_extra_in_gap(draft->began_at);
	if (!tally || !(is_rare || has_chores(&draft->record)))
		return;

	__u64 extra = bpf_ktime_get_ns() - draft->began_at, weight = is_rare ? 1 : CHORE_INTERVAL;

	__sync_fetch_and_add(&tally->extra_ns, extra < MAX_EXTRA_TIME ? extra * weight : 0);
}

static __always_inline bool is_recording(const struct probe_site *site)
{
	return site->role == PROBE_TRIGGER || site->flags & SITE_IS_TRIAL ||
	       (probe_control.phase == PROBES_RECORD &&
		(probe_control.window || site->flags & SITE_IGNORES_WINDOWS));
}

/*
 * Does all that the usual hit needs, or returns a draft for the rest. Inlined, its record would lie
 * on the stack beneath the unwinder's frames.
 */
static __attribute__((noinline)) struct probe_draft *begin_hit(saved_registers *registers)
{
	struct task_struct *task = bpf_get_current_task_btf();
	__u64 cookie = bpf_get_attach_cookie(registers);
	struct probe_record record = {.site = cookie % MAX_PROBE_SITES,
				      .drops = drops.ring_full + drops.held_up};
	__u32 pid = process_id(task), zero = 0;
	struct probe_site *site = bpf_map_lookup_elem(&probe_sites, &record.site);
	struct probe_tally *tally = bpf_map_lookup_elem(&probe_tallies, &zero);

	/* Older kernels run one process's return probe for every process that has one there. */
	if (pid != cookie >> 32 || !site || !tally)
		return NULL;
	if (!is_profiled(pid) && !(site->flags & SITE_IS_TRIAL))
		return NULL;
	if (site->cost != COST_RETURN)
		note_probed_instruction(SAVED_PC(registers), SAVED_SP(registers));
	record.level = read_level(registers, site->level);
	if (settings.follows_heap && site->cost == COST_RETURN)
		note_return(record.level, SAVED_PC(registers));
	else if (settings.follows_heap && site->role == PROBE_ALLOCATING)
		note_return(record.level, read_return_address(registers, record.level));
	if (!count_hit(registers, tally, site, cookie))
		return NULL;
	if (!condition_holds(site->condition, registers) ||
	    site->ignored_when >> (record.level & 15) & 1)
		return NULL;
	if (!is_recording(site) || (settings.follows_heap && site->flags & SITE_IS_OF_HEAP &&
				    !follow_allocator(registers, task, site, &record)))
		return NULL;

	/* Before the clock, so that a hit which leaves out a text is later than one that told it.
	 */
	__u32 flags = site->flags;

	fill_header(&record.header, RECORD_PROBE, task, pid);
	if (site->role == PROBE_TRIGGER) {
		pull_trigger(site, &record);
		return NULL;
	}
	if (!is_heard(&record.header, tally))
		return NULL;

	__u32 needs = find_needs(registers, task, site, &record);

	if (site->flags & SITE_NEEDS_LANDINGS)
		tell_of_caller(&record);
	if (site->flags & SITE_IS_TRIAL) {
		discard_record(&record);
		return NULL;
	}
	if (!needs) {
		send_unpreempted(&record.header, sizeof(record), wakeup_for(&record));
		return NULL;
	}

	struct probe_draft *draft = claim_draft();

	if (!draft) {
		__sync_fetch_and_add(&drops.held_up, 1);
		return NULL;
	}
	draft->record = record;
	draft->began_at = record.header.time;
	draft->needs = needs;
	draft->site_flags = flags;
	return draft;
}

/* Returning anything but 0 would make some kernels take the probe out. */
SEC("uprobe")
int take_hit(saved_registers *registers)
{
	stay_on_thread_stack(registers);
	if (UNLIKELY(probe_control.is_unheard))
		return count_unheard_hit();

	struct probe_draft *draft = begin_hit(registers);

	if (!draft)
		return 0;

	struct probe_site *site = bpf_map_lookup_elem(&probe_sites, &draft->record.site);

	if (site)
		send_in_detail(registers, site, draft);
	tally_extra_time(draft);
	release_draft(draft);
	return 0;
}
