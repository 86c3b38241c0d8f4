/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Time off the CPU. A thread goes from running to blocked to runnable, or straight to runnable,
 * and each of the two waits is reported as it ends. The scheduler's own locks order the changes.
 */
#pragma once

#include "sources/coroutines/source.h"
#include "sources/unseen_switch.h"
#include "sources/waits/stacks.h"
#include "sources/waits/throttling.h"

#define NO_THREAD ((__u32)-1)
#define LEAST_DESCRIBED_WAIT 10000000 /* ns; a shorter one will soon take its own stack */
#define WAKEUP_TIME 20000	      /* ns: about the most from sched_waking to sched_wakeup */

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, 1);
	__type(key, __u32); /* the kernel's own ID for the thread */
	__type(value, struct wait_state);
} wait_states SEC(".maps");

/* User space sets these. */
struct {
	__u32 is_recording;
	__u32 threshold_ns; /* shorter waits are sampled in proportion to their length */
	__u64 defers_stacks;
	__u64 sweep_time;
	__u64 shortest_swept_ns;
} wait_control = {};

/* The thread that was last seen to come on this CPU, unless it has waits to send. */
struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, __u32);
} settled_threads SEC(".maps");

static __always_inline __u32 *settled_thread(void)
{
	__u32 zero = 0;

	return bpf_map_lookup_elem(&settled_threads, &zero);
}

static __always_inline bool is_wait_wanted(struct task_struct *task)
{
	return !follows_runs || is_in_run(task);
}

static __always_inline struct wait_state *find_state(struct task_struct *task)
{
	__u32 key = task->pid;

	return bpf_map_lookup_elem(&wait_states, &key);
}

static __always_inline struct wait_state *add_state(struct task_struct *task,
						    const struct wait_state *first)
{
	__u32 key = task->pid;

	bpf_map_update_elem(&wait_states, &key, first, BPF_NOEXIST);

	struct wait_state *state = find_state(task);

	if (!state)
		__sync_fetch_and_add(&shared.drops.by_cause[LOSS_UNTRACKED_THREAD], 1);
	return state;
}

/* It is too large for the stack, most of which the unwinder needs. */
static struct wait_state running_state = {.phase = PHASE_RUNNING};

static __always_inline struct wait_state *state_of(struct task_struct *task)
{
	return find_state(task) ?: add_state(task, &running_state);
}

/*
 * Each wait gets its own draw. If a block shared one with the wait that follows, those that are
 * kept would be just the ones that sending the block has made longer.
 */
static __always_inline void draw_keeping(struct wait_state *state)
{
	__u32 threshold = state->threshold_ns;

	state->keep_from_ns = threshold ? bpf_get_prandom_u32() % threshold : 0;
}

static __always_inline void begin_runnable(struct wait_state *state, struct task_struct *task)
{
	state->run_queue = run_queue_of(task);
	state->throttled_before = throttled_time(state->run_queue);
	state->phase = PHASE_RUNNABLE;
}

/* The header is filled already. */
static __always_inline void describe_wait(struct wait_record *record,
					  const struct wait_state *state, enum wait_phase phase,
					  __u64 since)
{
	record->header.size = sizeof(*record);
	record->since = since;
	record->stack = state->stack;
	record->labels = state->labels;
	record->phase = phase;
	if (record->phase == PHASE_RUNNABLE)
		record->throttled_ns = throttled_time(state->run_queue) - state->throttled_before;
}

/* Inlined, its record would lie on the stack beneath the unwinder's frames. */
static __attribute__((noinline)) void send_wait(const struct wait_state *state,
						struct task_struct *task, enum wait_phase phase,
						__u64 from, __u64 to)
{
	struct wait_record record = {.threshold_ns = state->threshold_ns, .waker = state->waker};

	fill_header(&record.header, RECORD_WAIT, task, process_id(task));
	record.header.time = to;
	describe_wait(&record, state, phase, from);
	send_record(&record.header, sizeof(record));
}

static __always_inline void end_wait(struct wait_state *state, struct task_struct *task, __u64 now)
{
	if (now - state->since < state->keep_from_ns)
		return;
	if (state->stack != DEFERRED_STACK && !state->block_end) {
		send_wait(state, task, state->phase, state->since, now);
	} else if (state->phase == PHASE_BLOCKED) {
		state->block_start = state->since;
		state->block_end = now;
	} else {
		state->queue_end = now;
	}
}

static __always_inline void end_block(struct wait_state *state, struct task_struct *task, __u32 pid,
				      __u64 now)
{
	if (is_profiled(pid))
		end_wait(state, task, now);
	state->since = now;
	draw_keeping(state);
	begin_runnable(state, task);
}

/* It is rare, and inlined it would take stack from the unwinder. */
static __attribute__((noinline)) void end_unseen_wait(struct wait_state *state,
						      struct task_struct *task, __u32 pid)
{
	__u64 back = came_back_at(task, state->since, state->run_before);
	__u64 queued = time_queued(task) - state->queued_before;

	if (state->phase == PHASE_BLOCKED)
		end_block(state, task, pid, queued < back - state->since ? back - queued : back);
	end_wait(state, task, back);
	state->phase = PHASE_RUNNING;
}

static __always_inline bool has_deferred(const struct wait_state *state)
{
	return state->block_end || state->queue_end;
}

static __always_inline void send_deferred(struct wait_state *state, struct task_struct *task)
{
	if (state->block_end)
		send_wait(state, task, PHASE_BLOCKED, state->block_start, state->block_end);
	if (state->queue_end)
		send_wait(state, task, PHASE_RUNNABLE, state->since, state->queue_end);
	state->block_end = state->queue_end = 0;
}

/*
 * One thread's wait begins as the other's ends, however long a stack takes: so it is with their CPU
 * clocks. A switch that concerns no target does not read the clock.
 */
static __always_inline __u64 time_of_switch(__u64 *time)
{
	return *time ?: (*time = bpf_ktime_get_ns());
}

static __always_inline void leave_cpu(void *context, struct task_struct *task, bool is_preempted,
				      __u64 *time)
{
	__u32 key = task->pid, pid = process_id(task), threshold = wait_control.threshold_ns;
	bool is_dead = task->__state & TASK_DEAD, is_target = is_profiled(pid);
	struct wait_state *state = is_target || is_dead ? find_state(task) : NULL;

	/* There is anything to send only if its coming back went unseen. */
	if (state && is_target) {
		if (state->phase != PHASE_RUNNING)
			end_unseen_wait(state, task, pid);
		send_deferred(state, task);
	}
	if (state && is_dead)
		bpf_map_delete_elem(&wait_states, &key);
	if (is_dead || !is_target || !is_wait_wanted(task))
		return;
	state = state ?: state_of(task);
	if (!state)
		return;

	__u64 now = time_of_switch(time);

	if (wait_control.defers_stacks) {
		state->stack = DEFERRED_STACK;
		state->labels = 0;
	} else {
		state->stack =
			take_wait_stack((struct unwinders){context, &follow_switch_unwinders},
					state, task, pid, false, now);
	}
	state->since = now;
	state->described_at = 0;
	state->run_before = time_run(task);
	state->queued_before = time_queued(task);
	state->threshold_ns = threshold;
	draw_keeping(state);
	if (is_preempted || task->__state == TASK_RUNNING)
		begin_runnable(state, task);
	else
		state->phase = PHASE_BLOCKED;
}

/* Returns whether the thread has waits to send. */
static __always_inline bool enter_cpu(struct task_struct *task, __u64 *time)
{
	__u32 pid = process_id(task);
	/* Even a new thread gets a state, so that the first sweep cannot take it to be waiting. */
	struct wait_state *state = is_profiled(pid) ? state_of(task) : find_state(task);

	if (!state)
		return false;
	if (state->phase != PHASE_RUNNING && is_profiled(pid))
		end_wait(state, task, time_of_switch(time));
	state->phase = PHASE_RUNNING;
	if (has_deferred(state))
		return true;
	state->waker.stack = 0;
	return false;
}

SEC("tp_btf/sched_switch")
int BPF_PROG(follow_switch, bool is_preempted, struct task_struct *previous,
	     struct task_struct *next)
{
	__u32 *settled = wait_control.is_recording ? settled_thread() : NULL;
	__u64 time = 0;

	if (settled) {
		leave_cpu(ctx, previous, is_preempted, &time);
		*settled = enter_cpu(next, &time) ? NO_THREAD : next->pid;
	}
	return 0;
}

/* A thread that has just come on still has the stack of its wait, and nothing preempts it. */
static __always_inline int resume(struct unwinders unwinders)
{
	struct task_struct *task = bpf_get_current_task_btf();
	__u32 *settled = wait_control.is_recording ? settled_thread() : NULL;

	if (!settled || *settled == (__u32)task->pid)
		return 0;
	*settled = task->pid;

	struct wait_state *state = find_state(task);
	__u32 pid = process_id(task);

	if (!state)
		return 0;
	if (state->phase != PHASE_RUNNING && is_profiled(pid))
		end_unseen_wait(state, task, pid);
	if (has_deferred(state)) {
		state->stack = take_wait_stack(unwinders, state, task, pid, true,
					       (state->block_end ?: state->queue_end) - 1);
		send_deferred(state, task);
	}
	state->waker.stack = 0;
	return 0;
}

SEC("tp_btf/sched_exit_tp")
int follow_resumption(void *context)
{
	return resume((struct unwinders){context, &follow_resumption_unwinders});
}

/* Before Linux 6.16. A program on the return from schedule() could be preempted. */
SEC("kprobe")
int follow_end_of_switch(void *context)
{
	return resume((struct unwinders){context, &follow_end_of_switch_unwinders});
}

/* This runs in the waker, and can come just before the thread has left its CPU. */
SEC("tp_btf/sched_waking")
int BPF_PROG(follow_waker, struct task_struct *task)
{
	struct wait_state *state = wait_control.is_recording ? find_state(task) : NULL;

	if (!state)
		return 0;
	state->waker.stack = 0;

	__u64 now = bpf_ktime_get_ns();

	if (state->phase == PHASE_BLOCKED && now - state->since + WAKEUP_TIME < state->keep_from_ns)
		return 0;
	state->waker.tid = thread_id(bpf_get_current_task_btf());
	bpf_get_current_comm(state->waker.name, sizeof(state->waker.name));
	state->waker.stack = take_waker_stack(ctx, task, process_id(task));
	/* Only a wait that is likely to be kept pays for this, so it must not add to that chance.
	 */
	if (state->phase == PHASE_BLOCKED && state->keep_from_ns)
		state->keep_from_ns += bpf_ktime_get_ns() - now;
	return 0;
}

SEC("tp_btf/sched_wakeup")
int BPF_PROG(follow_wakeup, struct task_struct *task)
{
	struct wait_state *state = wait_control.is_recording ? find_state(task) : NULL;

	if (state && state->phase == PHASE_BLOCKED)
		end_block(state, task, process_id(task), bpf_ktime_get_ns());
	return 0;
}

/* It is attached after follow_fork(), which has made a new process a target by now. */
SEC("tp_btf/sched_wakeup_new")
int BPF_PROG(follow_first_wakeup, struct task_struct *task)
{
	bool is_wanted =
		wait_control.is_recording && is_profiled(process_id(task)) && is_wait_wanted(task);
	struct wait_state *state = is_wanted ? state_of(task) : NULL;

	if (!state)
		return 0;
	state->stack = NEW_THREAD_STACK;
	state->since = bpf_ktime_get_ns();
	state->threshold_ns = wait_control.threshold_ns;
	draw_keeping(state);
	begin_runnable(state, task);
	return 0;
}

/* Too large for the stack. Only one sweep runs at a time. */
static struct sleeper_record sleeper;

/* What user space needs to take the stack of a thread that was waiting before we came. */
static __always_inline void describe_sleeper(struct seq_file *out, struct task_struct *task,
					     __u32 pid)
{
	struct walk *walk = begin_walk(&wait_walks, FOR_SLEEPER, RECORD_WAIT_STACK, task, pid);

	if (!walk)
		return;

	struct sample_record *sample = &walk->sample;

	count_kernel_frames(sample, bpf_get_task_stack(task, sample->frames, KERNEL_STACK_SIZE, 0));
	sample->id = FIRST_STACK;
	sleeper.key = task->pid;
	sleeper.handover.header = sample->header;
	sleeper.handover.header.kind = RECORD_SLEEPER;
	sleeper.handover.header.size = sizeof(sleeper);
	if (start_from_kernel(walk, task)) {
		fill_handover(&sleeper.handover, &walk->user, &walk->cursor, &walk->returns);
		sleeper.bounds = stack_bounds_of(task);
		sample->state |= SAMPLE_HANDED_OVER;
		sample->end = STACK_END_UNKNOWN;
	}
	sample->header.size = sample_size(sample);
	bpf_seq_write(out, &sleeper, sizeof(sleeper));
	bpf_seq_write(out, sample, sample_size(sample));
}

static __always_inline bool is_on_cpu(struct task_struct *task)
{
	return BPF_CORE_READ_BITFIELD_PROBED(task, on_cpu); /* its size varies */
}

static __always_inline struct wait_state *adopt_sleeper(struct task_struct *task)
{
	struct wait_state first = {.since = wait_control.sweep_time,
				   .described_at = wait_control.sweep_time,
				   .run_before = time_run(task),
				   .queued_before = time_queued(task),
				   .stack = FIRST_STACK,
				   .labels = FIRST_STACK,
				   .phase = PHASE_BLOCKED};

	if (is_on_cpu(task) || task->exit_state)
		return NULL;
	if (task->__state == TASK_RUNNING)
		begin_runnable(&first, task);
	return add_state(task, &first);
}

/* Its thread keeps a deferred stack to take, as it may wake before user space has the copy. */
static __always_inline void write_swept(struct seq_file *out, struct wait_record *record)
{
	if (record->stack == DEFERRED_STACK)
		record->stack = record->labels = FIRST_STACK;
	bpf_seq_write(out, record, sizeof(*record));
}

/* A block that is over, but whose thread has not run since, and so has not sent it. */
static __always_inline void sweep_block(struct seq_file *out, volatile struct wait_state *state,
					struct wait_record *record)
{
	record->header.time = state->block_end;
	record->threshold_ns = state->threshold_ns;
	record->waker = ((const struct wait_state *)state)->waker;
	describe_wait(record, (const struct wait_state *)state, PHASE_BLOCKED, state->block_start);
	if (record->header.time && record->header.time == state->block_end)
		write_swept(out, record);
}

/*
 * Tells of the waits that are going on, and finds the threads that no switch has shown yet. The
 * kernel runs it again for a thread whose records did not fit, so it must be harmless to repeat.
 */
SEC("iter/task")
int sweep_waits(struct bpf_iter__task *context)
{
	struct task_struct *task = context->task;
	struct seq_file *out = context->meta->seq;
	__u64 now = wait_control.sweep_time;

	if (!task)
		return 0;

	__u32 pid = process_id(task);
	volatile struct wait_state *state = is_wait_wanted(task) && is_profiled(pid)
						    ? find_state(task) ?: adopt_sleeper(task)
						    : NULL;

	if (!state || state->phase == PHASE_RUNNING || is_on_cpu(task))
		return 0;
	if (state->stack == DEFERRED_STACK && !state->described_at) {
		__u64 left_at = state->block_end ? state->block_start : state->since;

		if (left_at + LEAST_DESCRIBED_WAIT + wait_control.shortest_swept_ns >= now)
			return 0;
		state->described_at = now;
	}
	/* The next sweep tells of its wait, which by then has a stack. */
	if (state->described_at == now && wait_control.is_recording) {
		describe_sleeper(out, task, pid);
		return 0;
	}
	/* The thread will send its block, with a stack. What follows that must not come first. */
	if (state->block_end && wait_control.is_recording)
		return 0;

	struct wait_record record = {};

	fill_header(&record.header, RECORD_WAIT, task, pid);
	if (state->block_end)
		sweep_block(out, state, &record);
	record = (struct wait_record){record.header, .goes_on = true};
	record.header.time = now;
	describe_wait(&record, (const struct wait_state *)state, state->phase, state->since);
	/* If the wait has ended meanwhile, the members may be of two different ones. */
	if (record.since + wait_control.shortest_swept_ns < now && state->since == record.since &&
	    state->phase == record.phase)
		write_swept(out, &record);
	return 0;
}
