/* The collector's thread, which empties the kernel's buffers and does all that is due at a time. */
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>

#include "collect/collector_state.h"
#include "collect/suspension.h"
#include "os/clock.h"
#include "os/thread.h"

/* Draining is frequent while BPF waits for tables, and rare once it has them. */
#define MIN_INTERVAL (5 * NS_PER_MS)
/* How long a record may take from its timestamp to its buffer, and still be put in order. */
#define ORDERING_SLACK (5 * NS_PER_MS)
#define CPU_CHANGE_INTERVAL (20 * NS_PER_MS) /* a change takes many steps */
#define SKIP_INTERVAL NS_PER_SECOND
#define MAX_HOLD_UP (5 * NS_PER_SECOND) /* of the ring, at the end */

enum wait_slot {
	WAIT_RING,
	WAIT_TASKS,
	WAIT_HOLDS,
	WAIT_LAYOUTS,
	WAIT_EXITS,
	WAIT_STOP,
	WAIT_DUMP,
	WAIT_SUSPEND,
	WAIT_REQUEST,
	WAIT_COUNT
};

void take_ring_record(void *context, const struct record_header *record)
{
	struct collector *collector = context;

	if (record->kind == RECORD_MOVED || record->kind == RECORD_NEW_CGROUP) {
		targets_notice(collector->targets, record);
		return;
	}
	if (record->kind == RECORD_JOINED)
		targets_notice(collector->targets, record);
	else if (record->kind == RECORD_HANDOVER)
		collector->saw_handover = true;
	else if (record->kind == RECORD_STOPPED)
		collector->deadline = 0;
	batches_add(&collector->batches, record);
}

static void count_drops(struct collector *collector)
{
	volatile struct shared_variables *shared = programs_shared(collector->programs);
	struct drop_counts drops = shared->drops, old = collector->reported_drops;
	u64 *lost = collector->batches.filling.lost;

	if (drops.ring_full != old.ring_full)
		targets_recover(collector->targets);
	lost[LOSS_RING_FULL] += drops.ring_full - old.ring_full;
	lost[LOSS_HELD_UP] += drops.held_up - old.held_up;
	lost[LOSS_UNTRACKED_PROCESS] += drops.untracked_processes - old.untracked_processes;
	lost[LOSS_UNFOLLOWED] += drops.unfollowed_processes - old.unfollowed_processes;
	for (size_t cause = 0; cause < ARRAY_SIZE(drops.by_cause); cause++)
		lost[cause] += drops.by_cause[cause] - old.by_cause[cause];
	collector->reported_drops = drops;
	collector->batches.filling.probe_drops =
		drops.ring_full + drops.held_up + collector->batches.dropped_probes;
	if (!collector->batches.must_resend)
		return;
	collector->batches.must_resend = false;
	__atomic_add_fetch(&shared->sending_epoch, 1, __ATOMIC_RELAXED);
	if (collector->probes)
		site_store_ask_to_resend(probe_watch_store(collector->probes));
}

/* A backup comes a moment after a skip, so until the end only those of the last reading count. */
static void count_skips(struct collector *collector, u64 now, bool is_end)
{
	struct skip_counts skips = programs_skips(collector->programs);
	u64 first = is_end ? skips.first : collector->skips.first;
	u64 missed = min_u64(first - min_u64(first, skips.backed_up), skips.backup);

	if (missed > collector->reported_skips) {
		collector->batches.filling.lost[LOSS_SKIPPED] += missed - collector->reported_skips;
		collector->reported_skips = missed;
	}
	collector->skips = skips;
	collector->skips_read_at = now;
}

static void take_holds(struct collector *collector)
{
	struct child_holder *holder = collector->options.holder;

	for (struct hold hold; holder && child_holder_next(holder, &hold);) {
		u64 now = monotonic_now();

		vec_push(&collector->holds, hold);
		if (!holder->awaits_tables || hold.is_over)
			continue;
		append_mark(records_of(collector), RECORD_HOLD, now, hold.pid);
		collector->urgent_until = now + 1;
	}
}

static void drain(struct collector *collector)
{
	take_holds(collector);

	struct batch *batch = &collector->batches.filling;
	u64 until = max_u64(monotonic_now() - ORDERING_SLACK, collector->urgent_until);

	/* In this order, a mapping is never drained later than a sample that ran in it. */
	rings_drain(&collector->rings, until + 2 * ORDERING_SLACK);

	u64 held_up = collector->rings.held_up_since;

	until = min_u64(until, held_up - min_u64(held_up, ORDERING_SLACK));
	batch->complete_until = collector->complete_until =
		max_u64(collector->complete_until, until);
	batch->lost[LOSS_TASK_EVENTS] += task_watch_drain(collector->watch);
	if (collector->probes)
		probe_watch_drain(collector->probes, collector->ended_at ?: UINT64_MAX,
				  &batch->records);
	count_drops(collector);
}

void follow_task_records(struct collector *collector)
{
	record_list *list = &collector->task_records;

	list_task_records(records_of(collector), collector->followed, list);
	if (collector->probes)
		probe_watch_take(collector->probes, list);
	layout_tracker_follow(collector->layouts, list);
	vec_for_each(hold, &collector->holds)
		probe_watch_take_hold(collector->probes, *hold);
	collector->holds.count = 0;
}

static u64 start_sources(struct collector *collector)
{
	u64 start = monotonic_now();

	for_each_source_with(start, each, collector)
		each->source->start(each->state, start);
	return start;
}

/* Has the sources report what is still going on, and returns the time up to which they have. */
static u64 flush_sources(struct collector *collector, bool stops)
{
	for_each_source_with(stop, each, collector)
		if (stops)
			each->source->stop(each->state);

	u64 end = monotonic_now();

	for_each_source_with(flush, each, collector)
		each->source->flush(each->state, end);
	return end;
}

/* These four return the time at which they are due again. */

static u64 follow_windows(struct collector *collector, u64 now)
{
	const struct collector_options *options = &collector->options;
	struct buffer *records = records_of(collector);

	if (now < collector->interval_end)
		return collector->interval_end;
	if (collector->is_idle) {
		collector->is_idle = false;
		probe_watch_set_state(collector->probes, PROBES_ACTIVE);
		append_mark(records, RECORD_IDLE_END, start_sources(collector), 0);
	} else {
		/* A range of time holds what is before its end. */
		u64 end = flush_sources(collector, options->idle_ns) + 1;

		append_mark(records, RECORD_WINDOW_END, end, 0);
		collector->is_idle = options->idle_ns;
		if (collector->is_idle) {
			append_mark(records, RECORD_IDLE_BEGIN, end, 0);
			probe_watch_set_state(collector->probes, PROBES_IDLE);
		}
	}

	u64 span = collector->is_idle ? options->idle_ns : options->window_ns;

	/* Small delays do not add up, and a long one is not made up for. */
	collector->interval_end =
		(now < collector->interval_end + span / 2 ? collector->interval_end : now) + span;
	return collector->interval_end;
}

static u64 follow_cpus(struct collector *collector, u64 now)
{
	u64 changes = programs_shared(collector->programs)->cpu_changes;

	if (changes == collector->cpu_changes)
		return UINT64_MAX;
	if (now >= collector->cpus_followed_at + CPU_CHANGE_INTERVAL) {
		collector->cpu_changes = changes;
		task_watch_follow_cpus(collector->watch);
		for_each_source_with(cpus_changed, each, collector)
			each->source->cpus_changed(each->state);
		append_loss(records_of(collector), LOSS_UNFOLLOWED, 0,
			    "CPUs went on or off line; a CPU is sampled from a moment after "
			    "it comes on line");
		collector->cpus_followed_at = monotonic_now();
	}
	return collector->cpus_followed_at + CPU_CHANGE_INTERVAL;
}

static u64 follow_targets(struct collector *collector)
{
	size_t before = records_of(collector)->size;
	u64 due = targets_follow(collector->targets, collector->batches.filling.lost);

	for_each_source_with(targets_added, each, collector)
		if (records_of(collector)->size != before)
			each->source->targets_added(each->state);
	return due;
}

static u64 do_periodic_work(struct collector *collector)
{
	u64 now = monotonic_now();

	if (now >= collector->skips_read_at + SKIP_INTERVAL)
		count_skips(collector, now, false);

	u64 due = min_u64(follow_cpus(collector, now), follow_targets(collector));

	due = min_u64(due, follow_windows(collector, now));
	follow_task_records(collector);
	for_each_source_with(after_drain, each, collector)
		if (!collector->is_idle)
			due = min_u64(due,
				      each->source->after_drain(each->state, &collector->batches));
	collector->followed = records_of(collector)->size;
	return due;
}

/* Returns whether to go on. */
static bool serve_requests(struct collector *collector)
{
	eventfd_t count;

	eventfd_read(collector->requests, &count);
	pthread_mutex_lock(&collector->lock);

	auto_vec thread_list threads = collector->to_adopt;
	bool should_stop = collector->should_stop;

	collector->to_adopt = (thread_list){0};
	pthread_mutex_unlock(&collector->lock);
	vec_for_each(thread, &threads)
		task_watch_add_thread(collector->watch, thread->pid, thread->tid);
	return !should_stop;
}

/* Nothing may go on costing the targets while nobody watches it. That time is a gap in the run. */
static void suspend(struct collector *collector)
{
	const struct collector_options *options = &collector->options;
	struct buffer *records = records_of(collector);
	bool was_idle = collector->is_idle;

	/* Such a command loses nothing, and would run ahead of probes that had to be reattached. */
	if (options->targets.is_before_exec && is_suspended_too(*options->targets.pids->items)) {
		let_suspension_act(options->suspend_lock);
		return;
	}
	probe_watch_set_state(collector->probes, PROBES_SUSPENDED);
	if (!was_idle)
		append_mark(records, RECORD_SUSPENSION, flush_sources(collector, true) + 1, 0);
	probe_watch_await_state(collector->probes);
	let_suspension_act(options->suspend_lock);
	collector->is_idle = was_idle || monotonic_now() >= collector->deadline;
	probe_watch_set_state(collector->probes, collector->is_idle ? PROBES_IDLE : PROBES_ACTIVE);
	probe_watch_await_state(collector->probes);
	if (!collector->is_idle)
		append_mark(records, RECORD_IDLE_END, start_sources(collector), 0);
}

static void sleep_until(struct collector *collector, struct pollfd waits[WAIT_COUNT], u64 until)
{
	for (;;) {
		u64 next = until;

		for_each_source_with(before_sleep, each, collector)
			next = min_u64(next, each->source->before_sleep(each->state));

		u64 left = next - min_u64(next, monotonic_now());
		struct timespec timeout = {left / NS_PER_SECOND, left % NS_PER_SECOND};

		if (ppoll(waits, WAIT_COUNT, &timeout, NULL) || next == until)
			return;
	}
}

/* Returns whether to go on. */
static bool wait_for_work(struct collector *collector, u64 until)
{
	const struct child_holder *holder = collector->options.holder;
	struct signalfd_siginfo signal;
	struct pollfd waits[WAIT_COUNT] = {
		[WAIT_RING] = {rings_descriptor(&collector->rings), POLLIN},
		[WAIT_TASKS] = {task_watch_descriptor(collector->watch), POLLIN},
		[WAIT_HOLDS] = {holder ? child_holder_descriptor(holder) : -1, POLLIN},
		[WAIT_LAYOUTS] = {layout_tracker_descriptor(collector->layouts), POLLIN},
		[WAIT_EXITS] = {targets_descriptor(collector->targets), POLLIN},
		[WAIT_STOP] = {collector->options.stop_descriptor, POLLIN},
		[WAIT_DUMP] = {collector->options.dump_descriptor, POLLIN},
		[WAIT_SUSPEND] = {collector->options.suspend_descriptor, POLLIN},
		[WAIT_REQUEST] = {collector->requests, POLLIN},
	};

	sleep_until(collector, waits, until);
	if (waits[WAIT_TASKS].revents && collector->needs.early_tables)
		collector->urgent_until = monotonic_now();
	if (waits[WAIT_DUMP].revents && read(waits[WAIT_DUMP].fd, &signal, sizeof(signal)) > 0)
		append_mark(records_of(collector), RECORD_DUMP, monotonic_now(), 0);
	if (waits[WAIT_SUSPEND].revents)
		suspend(collector);
	if (waits[WAIT_EXITS].revents && !targets_remain(collector->targets))
		return false;
	if (waits[WAIT_REQUEST].revents && !serve_requests(collector))
		return false;
	return !waits[WAIT_STOP].revents && monotonic_now() < collector->deadline;
}

static void drain_to_end(struct collector *collector)
{
	u64 limit = monotonic_now() + MAX_HOLD_UP;

	for (drain(collector); collector->rings.held_up_since != UINT64_MAX; drain(collector)) {
		if (monotonic_now() > limit) {
			collector->batches.filling.lost[LOSS_HELD_UP]++;
			collector->batches.filling.probe_drops++;
			append_note(records_of(collector),
				    "the last events are missing, as a thread that was writing "
				    "one got no CPU; they count as one that was lost");
			return;
		}
		usleep(MIN_INTERVAL / NS_PER_US);
	}
}

static void finish(struct collector *collector)
{
	if (collector->probes)
		probe_watch_stop_recording(collector->probes);

	u64 end = collector->is_idle ? monotonic_now() : flush_sources(collector, true);

	collector->ended_at = end;
	if (collector->probes) {
		drain(collector);
		follow_task_records(collector);
		probe_watch_stop(collector->probes);
	}
	if (collector->options.holder)
		child_holder_stop(collector->options.holder);
	drain_to_end(collector);
	count_skips(collector, end, true);
	collector->batches.filling.complete_until = end;
	collector->batches.filling.is_last = true;
	batches_deliver(&collector->batches);
}

static void *run_draining(void *context)
{
	struct collector *collector = context;
	u64 shortest = max_u64(MIN_INTERVAL, collector->needs.drain_interval), interval = shortest;
	u64 delivered_at = monotonic_now(), work_due = 0;

	raise_thread_priority();
	pthread_setname_np(pthread_self(), "profbpf-drain");
	while (wait_for_work(collector, min_u64(min_u64(delivered_at + interval, work_due),
						collector->deadline))) {
		drain(collector);
		work_due = do_periodic_work(collector);
		if (collector->saw_handover && programs_unwind_in_bpf(collector->programs))
			interval = shortest;

		u64 now = monotonic_now();

		if (now < delivered_at + interval && collector->urgent_until <= delivered_at &&
		    records_of(collector)->size < EAGER_BATCH_SIZE)
			continue;
		if (!collector->saw_handover || !programs_unwind_in_bpf(collector->programs))
			interval = min_u64(interval * 2, collector->options.max_delay_ns);
		collector->saw_handover = false;
		collector->followed = 0;
		delivered_at = now;
		batches_deliver(&collector->batches);
	}
	finish(collector);
	return NULL;
}

bool collector_start(struct collector *collector, u64 *start, struct error *error)
{
	u64 duration = collector->options.duration_ns, window = collector->options.window_ns;

	*start = start_sources(collector);
	collector->interval_end = window ? *start + window : UINT64_MAX;
	collector->deadline = duration ? *start + duration : UINT64_MAX;
	if (collector->probes && !probe_watch_start(collector->probes, error))
		return false;
	collector->has_thread = start_thread(&collector->thread, run_draining, collector, error);
	return collector->has_thread;
}

void collector_stop(struct collector *collector)
{
	pthread_mutex_lock(&collector->lock);
	collector->should_stop = true;
	pthread_mutex_unlock(&collector->lock);
	eventfd_write(collector->requests, 1);
}

void collector_adopt_thread(struct collector *collector, u32 pid, u32 tid)
{
	pthread_mutex_lock(&collector->lock);
	vec_push(&collector->to_adopt, {pid, tid});
	pthread_mutex_unlock(&collector->lock);
	eventfd_write(collector->requests, 1);
}
