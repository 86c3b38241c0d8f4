#include "collect/collector.h"

#include <bpf/libbpf.h>
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/signalfd.h>

#include "collect/checks.h"
#include "collect/idle_watch.h"
#include "collect/source_watch.h"
#include "collect/wait_watch.h"
#include "model/details.h"
#include "os/clock.h"

/* Draining is frequent while BPF waits for tables, and rare once it has them. */
#define MIN_INTERVAL (5 * NS_PER_MS)
/* How long a record may take from its timestamp to its buffer, and still be put in order. */
#define ORDERING_SLACK (5 * NS_PER_MS)
#define MAX_BACKLOG (64 * MIB)
#define BACKLOG_MEMORY_DIVISOR 8
#define READ_MEMORY_DIVISOR 4 /* what is made of a file takes about three times what was read */
#define MIN_READ_LIMIT (32 * MIB)
#define MEMORY_WITHOUT_DWARF (48 * MIB)
#define MIN_DWARF_LIMIT (2 * MIB)
#define IDLE_INTERVAL NS_PER_SECOND
#define CPU_CHANGE_INTERVAL (20 * NS_PER_MS) /* a change takes many steps */
#define SPARE_THREADS 2			     /* that a running process may yet start */
#define DRAINING_NICENESS (-10)

enum wait_slot {
	WAIT_RING,
	WAIT_TASKS,
	WAIT_SOURCES,
	WAIT_EXITS,
	WAIT_STOP,
	WAIT_DUMP,
	WAIT_REQUEST,
	WAIT_COUNT
};

struct thread_id {
	u32 pid, tid;
};

struct collector {
	struct collector_options options;
	struct sampler sampler;
	struct programs *programs;
	struct targets *targets;
	struct task_watch *watch;
	struct source_watch *sources;
	struct wait_watch *waits;   /* NULL unless they are followed */
	struct probe_watch *probes; /* NULL without any */
	struct idle_watch idle;
	struct ring_buffer *ring;
	struct batches batches;
	int requests; /* an eventfd */
	pthread_t thread;
	bool has_thread;

	/* The draining thread's own. */
	u64 deadline;
	u64 hurried_at;	 /* a batch up to here was due at once */
	size_t followed; /* of the records that have not been delivered */
	record_list task_records;
	struct buffer expected; /* mappings of the command's files, at no real addresses */
	struct drop_counts reported_drops;
	u64 turn_due; /* when the window or the rest ends */
	bool is_resting, saw_handover;
	u64 cpu_changes, cpus_followed_at;

	/* Shared, under the lock. */
	pthread_mutex_t lock;
	bool should_stop;
	VEC(struct thread_id) to_adopt;
};

static struct buffer *records_of(struct collector *collector)
{
	return &collector->batches.filling.records;
}

static bool is_whole_host(const struct collector *collector)
{
	return target_choice_scope(&collector->options.targets) == SCOPE_HOST;
}

/* They tell where a coroutine has blocked its thread. */
static bool needs_waits(const struct collector_options *options)
{
	return options->follows_waits || (options->probes.has_coroutines && options->frequency_hz);
}

static int take_record(void *context, void *data, size_t size)
{
	struct collector *collector = context;
	const struct record_header *record = data;

	switch (record->kind) {
	case RECORD_MOVED:
	case RECORD_NEW_CGROUP:
		targets_notice(collector->targets, record);
		return 0;
	case RECORD_JOINED:
		targets_notice(collector->targets, record);
		break;
	case RECORD_HANDOVER:
		collector->saw_handover = true;
		break;
	case RECORD_STOPPED:
		collector->deadline = 0;
		break;
	case RECORD_WAIT:
		wait_watch_count(collector->waits);
		break;
	default:
		break;
	}
	batches_add(&collector->batches, record);
	/* Or targets that write as fast as we read would keep us here. */
	return record->time > collector->batches.filling.complete_until + 2 * ORDERING_SLACK
		       ? -EAGAIN
		       : 0;
}

static void count_drops(struct collector *collector)
{
	struct drop_counts drops = programs_drops(collector->programs),
			   old = collector->reported_drops;
	u64 *lost = collector->batches.filling.lost;

	if (drops.ring_full != old.ring_full)
		targets_recover(collector->targets);
	lost[LOSS_RING_FULL] += drops.ring_full - old.ring_full;
	lost[LOSS_UNTRACKED_PROCESS] += drops.untracked_processes - old.untracked_processes;
	lost[LOSS_UNTRACKED_THREAD] += drops.untracked_threads - old.untracked_threads;
	lost[LOSS_UNTRACKED_BLOCK] += drops.untracked_blocks - old.untracked_blocks;
	collector->reported_drops = drops;
}

static void drain(struct collector *collector)
{
	struct batch *batch = &collector->batches.filling;

	batch->complete_until = max_u64(monotonic_now() - ORDERING_SLACK, collector->hurried_at);
	/* In this order, a mapping is never drained later than a sample that ran in it. */
	ring_buffer__consume(collector->ring);
	batch->lost[LOSS_TASK_EVENTS] += task_watch_drain(collector->watch, &batch->records);
	if (collector->probes)
		probe_watch_drain(collector->probes, &batch->records);
	count_drops(collector);
}

static void follow_task_records(struct collector *collector)
{
	record_list *list = &collector->task_records;

	list_task_records(records_of(collector), collector->followed, list);
	if (collector->probes)
		probe_watch_take(collector->probes, list->items, list->count);
	source_watch_follow(collector->sources, list);
}

static void append_mark(struct collector *collector, enum task_record_kind kind, u64 time)
{
	append_record(records_of(collector), &(struct record_header){time}, kind,
		      sizeof(struct record_header));
}

static u64 start_sampling(struct collector *collector)
{
	u64 start = monotonic_now();

	sampler_start(&collector->sampler);
	collector->idle.read_at = 0;
	if (is_whole_host(collector))
		idle_watch_read(&collector->idle, start, records_of(collector));
	if (collector->waits)
		wait_watch_start(collector->waits, start);
	return start;
}

/* Tells of the waits and the idle time so far, and returns the time up to which it has. */
static u64 settle_accounts(struct collector *collector, bool stops)
{
	if (stops)
		sampler_stop(&collector->sampler);

	u64 end = !collector->waits ? monotonic_now()
		  : stops	    ? wait_watch_stop(collector->waits)
				    : wait_watch_settle(collector->waits);

	if (is_whole_host(collector))
		idle_watch_read(&collector->idle, end, records_of(collector));
	return end;
}

/* These four return when they have more to do. */

static u64 follow_windows(struct collector *collector, u64 now)
{
	const struct collector_options *options = &collector->options;

	if (now < collector->turn_due)
		return collector->turn_due;
	if (collector->is_resting) {
		collector->is_resting = false;
		if (collector->probes)
			probe_watch_rest(collector->probes, false);
		append_mark(collector, RECORD_REST_END, start_sampling(collector));
	} else {
		/* A range of time holds what is before its end. */
		u64 end = settle_accounts(collector, options->rest_ns) + 1;

		append_mark(collector, RECORD_WINDOW_END, end);
		collector->is_resting = options->rest_ns;
		if (collector->is_resting)
			append_mark(collector, RECORD_REST_BEGIN, end);
		if (collector->is_resting && collector->probes)
			probe_watch_rest(collector->probes, true);
	}

	u64 span = collector->is_resting ? options->rest_ns : options->window_ns;

	/* Small delays do not add up, and a long one is not made up for. */
	collector->turn_due =
		(now < collector->turn_due + span / 2 ? collector->turn_due : now) + span;
	return collector->turn_due;
}

static u64 follow_cpus(struct collector *collector, u64 now)
{
	u64 changes = programs_cpu_changes(collector->programs);

	if (changes == collector->cpu_changes)
		return UINT64_MAX;
	if (now >= collector->cpus_followed_at + CPU_CHANGE_INTERVAL) {
		collector->cpu_changes = changes;
		task_watch_follow_cpus(collector->watch, records_of(collector));
		sampler_follow_cpus(&collector->sampler);
		if (collector->is_resting)
			sampler_stop(&collector->sampler);
		append_note(records_of(collector),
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

	if (collector->waits && records_of(collector)->size != before)
		wait_watch_expect_sleepers(collector->waits);
	return due;
}

static u64 do_chores(struct collector *collector)
{
	u64 now = monotonic_now();

	if (is_whole_host(collector) && !collector->is_resting &&
	    now >= collector->idle.read_at + IDLE_INTERVAL)
		idle_watch_read(&collector->idle, now, records_of(collector));

	u64 due = min_u64(follow_cpus(collector, now), follow_targets(collector));

	due = min_u64(due, follow_windows(collector, now));
	follow_task_records(collector);
	if (collector->waits && !collector->is_resting)
		due = min_u64(due, wait_watch_follow(collector->waits,
						     batches_backlog(&collector->batches)));
	collector->followed = records_of(collector)->size;
	return due;
}

/* Returns whether to go on. */
static bool serve_requests(struct collector *collector)
{
	eventfd_t count;

	eventfd_read(collector->requests, &count);
	pthread_mutex_lock(&collector->lock);

	__typeof__(collector->to_adopt) threads = collector->to_adopt;
	bool should_stop = collector->should_stop;

	memset(&collector->to_adopt, 0, sizeof(collector->to_adopt));
	pthread_mutex_unlock(&collector->lock);
	vec_for_each(thread, &threads) {
		task_watch_add_thread(collector->watch, thread->tid, NULL);
		task_watch_describe(collector->watch, thread->pid, thread->tid,
				    records_of(collector));
	}
	vec_deinit(&threads);
	return !should_stop;
}

static void ask_for_dump(struct collector *collector)
{
	struct signalfd_siginfo received;
	struct record_header record = {monotonic_now()};

	if (read(collector->options.dump_descriptor, &received, sizeof(received)) > 0)
		append_record(records_of(collector), &record, RECORD_DUMP, sizeof(record));
}

/* Returns whether to go on. */
static bool wait_for_work(struct collector *collector, u64 until)
{
	struct pollfd waits[WAIT_COUNT] = {
		[WAIT_RING] = {ring_buffer__epoll_fd(collector->ring), POLLIN},
		[WAIT_TASKS] = {task_watch_descriptor(collector->watch), POLLIN},
		[WAIT_SOURCES] = {source_watch_descriptor(collector->sources), POLLIN},
		[WAIT_EXITS] = {targets_descriptor(collector->targets), POLLIN},
		[WAIT_STOP] = {collector->options.stop_descriptor, POLLIN},
		[WAIT_DUMP] = {collector->options.dump_descriptor, POLLIN},
		[WAIT_REQUEST] = {collector->requests, POLLIN},
	};
	u64 left = until - min_u64(until, monotonic_now());
	struct timespec timeout = {(time_t)(left / NS_PER_SECOND), (long)(left % NS_PER_SECOND)};

	ppoll(waits, WAIT_COUNT, &timeout, NULL);
	/* Until BPF has the table of a new mapping, each allocation copies its stack. */
	if (waits[WAIT_TASKS].revents && collector->options.probes.alloc == ALLOC_EXACT)
		collector->hurried_at = monotonic_now();
	if (waits[WAIT_DUMP].revents)
		ask_for_dump(collector);
	if (waits[WAIT_EXITS].revents && !targets_remain(collector->targets))
		return false;
	if (waits[WAIT_REQUEST].revents && !serve_requests(collector))
		return false;
	return !waits[WAIT_STOP].revents && monotonic_now() < collector->deadline;
}

static void finish(struct collector *collector)
{
	if (collector->probes)
		probe_watch_pause(collector->probes);

	u64 end = collector->is_resting ? monotonic_now() : settle_accounts(collector, true);

	if (collector->probes) {
		drain(collector);
		follow_task_records(collector);
		probe_watch_stop(collector->probes, end);
	}
	drain(collector);
	collector->batches.filling.complete_until = end;
	collector->batches.filling.is_last = true;
	batches_deliver(&collector->batches);
}

/* Looking again sooner than the next sample can come would bring nothing. */
static u64 shortest_interval(const struct collector_options *options)
{
	if (needs_waits(options) || request_traces(&options->probes) || options->probes.alloc)
		return MIN_INTERVAL;
	return min_u64(max_u64(MIN_INTERVAL, 2 * NS_PER_SECOND / options->frequency_hz),
		       options->max_delay_ns);
}

static void *run_draining(void *context)
{
	struct collector *collector = context;
	u64 shortest = shortest_interval(&collector->options), interval = shortest;
	u64 delivered_at = monotonic_now(), chores_due = 0;

	/* It has little to do, but must get to do it while the targets fill every CPU. */
	setpriority(PRIO_PROCESS, gettid(), DRAINING_NICENESS);
	pthread_setname_np(pthread_self(), "profbpf-drain");
	while (wait_for_work(collector, min_u64(min_u64(delivered_at + interval, chores_due),
						collector->deadline))) {
		drain(collector);
		chores_due = do_chores(collector);
		if (collector->saw_handover && programs_unwind_in_bpf(collector->programs))
			interval = shortest;

		u64 now = monotonic_now();

		if (now < delivered_at + interval && collector->hurried_at <= delivered_at &&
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

static bool load_programs(struct collector *collector, size_t threads, struct error *error)
{
	const struct collector_options *options = &collector->options;
	const struct target_choice *choice = &options->targets;
	bool is_fixed = target_choice_scope(choice) == SCOPE_PROCESSES && !choice->is_before_exec;
	size_t cpus = collector->sampler.events.count;
	struct program_options program_options = {
		.period_ns = options->frequency_hz ? NS_PER_SECOND / options->frequency_hz : 0,
		.busy_cpus = is_fixed ? min_u64(cpus, threads + SPARE_THREADS) : cpus,
		.max_memory = options->max_memory,
		.scope = target_choice_scope(choice),
		.hierarchy = choice->cgroups ? choice->cgroups->hierarchy : 0,
		.measure_weights = options->measure_weights || collector->sampler.counts_cycles,
		.follows_waits = needs_waits(options),
		.waits_only_in_runs = !options->follows_waits && options->probes.has_coroutines,
		.may_defer_stacks = options->follows_waits && options->probes.max_overhead,
		.has_probes = request_has_probes(&options->probes),
		.alloc = options->probes.alloc,
		.probes_read_text = request_probes_heap(&options->probes) ||
				    options->probes.has_zones || options->probes.has_coroutines ||
				    options->probes.counters & COUNTER_STATEMENT,
		.counters = options->probes.counters,
		.unwinder = options->unwinder,
	};

	collector->programs = programs_create(&program_options, error);
	if (!collector->programs)
		return false;

	const struct program_descriptors *descriptors = programs_descriptors(collector->programs);

	collector->ring = ring_buffer__new(descriptors->ring, take_record, collector, NULL);
	if (!collector->ring)
		return error_errno(error, "cannot map the BPF ring buffer");
	return sampler_attach(&collector->sampler, descriptors->sampler, error);
}

static u64 read_limit_of(const struct collector_options *options)
{
	return max_u64((options->max_memory ?: UINT64_MAX) / READ_MEMORY_DIVISOR, MIN_READ_LIMIT);
}

struct read_limits collector_read_limits(const struct collector_options *options)
{
	enum target_scope scope = target_choice_scope(&options->targets);
	u64 spare = options->max_memory - min_u64(options->max_memory, MEMORY_WITHOUT_DWARF);

	return (struct read_limits){
		/* DWARF that cannot stay would be unpacked again for each new address. */
		.dwarf_bytes = options->max_memory ? max_u64(spare / 2, MIN_DWARF_LIMIT) : 0,
		/*
		 * Whoever gives PIDs has chosen the files. In a cgroup or on the host, others have.
		 */
		.bytes = scope == SCOPE_PROCESSES ? 0 : read_limit_of(options),
		.skips_dwarf = scope == SCOPE_HOST,
	};
}

static bool create_probes(struct collector *collector, struct error *error)
{
	const struct collector_options *options = &collector->options;
	struct probe_watch_options probe_options = {
		&options->probes, &options->search, collector_read_limits(options),
		options->targets.cgroups || is_whole_host(collector)};
	record_list *list = &collector->task_records;

	collector->probes = probe_watch_create(collector->programs, &probe_options, error);
	if (!collector->probes)
		return false;
	if (options->targets.is_before_exec)
		describe_command_files(&options->command_files, *options->targets.pids->items,
				       collector_files(collector), &collector->expected);
	list_task_records(&collector->expected, 0, list);
	probe_watch_take(collector->probes, list->items, list->count);
	return true;
}

static bool set_up(struct collector *collector, struct error *error)
{
	const struct collector_options *options = &collector->options;

	if (!check_privileges(error) || !check_procfs(error) || !check_btf(error))
		return false;
	if (collector->requests < 0)
		return error_errno(error, "cannot create a descriptor");
	collector->targets = targets_create(&options->targets, error);
	if (!collector->targets)
		return false;
	if (options->frequency_hz &&
	    !sampler_init(&collector->sampler, options->sampler, options->frequency_hz,
			  is_whole_host(collector), error))
		return false;

	size_t threads = targets_count_threads(collector->targets);

	if (!load_programs(collector, threads, error))
		return false;
	if (needs_waits(options))
		collector->waits = wait_watch_create(
			collector->programs, options->probes.max_overhead, records_of(collector));
	if (!options->targets.is_before_exec && missing_access())
		append_note(records_of(collector), "%s", missing_access());
	if (is_whole_host(collector) && own_pid_namespace())
		append_note(records_of(collector),
			    "only the processes of this PID namespace are profiled");
	collector->watch = task_watch_create(collector->programs, threads, error);
	if (!collector->watch || !targets_attach(collector->targets, collector->programs,
						 collector->watch, records_of(collector), error))
		return false;
	collector->sources = source_watch_create(collector->programs, read_limit_of(options),
						 records_of(collector), error);
	if (!collector->sources ||
	    (request_has_probes(&options->probes) && !create_probes(collector, error)))
		return false;
	follow_task_records(collector);
	if (collector->probes && !probe_watch_settle(collector->probes, error))
		return false;
	source_watch_settle(collector->sources);
	collector->followed = records_of(collector)->size;
	return true;
}

static void allow_many_descriptors(void)
{
	struct rlimit limit;

	if (!getrlimit(RLIMIT_NOFILE, &limit)) {
		limit.rlim_cur = limit.rlim_max;
		setrlimit(RLIMIT_NOFILE, &limit);
	}
}

struct collector *collector_create(const struct collector_options *options, struct error *error)
{
	struct collector *collector = NEW(struct collector);

	allow_many_descriptors();
	*collector = (struct collector){
		.options = *options,
		.batches.max_backlog = min_u64(MAX_BACKLOG, (options->max_memory ?: UINT64_MAX) /
								    BACKLOG_MEMORY_DIVISOR),
		.requests = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
		.lock = PTHREAD_MUTEX_INITIALIZER,
	};
	if (set_up(collector, error))
		return collector;
	collector_destroy(collector);
	return NULL;
}

void collector_destroy(struct collector *collector)
{
	if (!collector)
		return;
	if (collector->has_thread) {
		collector_stop(collector);
		pthread_join(collector->thread, NULL);
	}
	sampler_deinit(&collector->sampler);
	ring_buffer__free(collector->ring);
	probe_watch_destroy(collector->probes);
	source_watch_destroy(collector->sources);
	wait_watch_destroy(collector->waits);
	task_watch_destroy(collector->watch);
	targets_destroy(collector->targets);
	programs_destroy(collector->programs);
	idle_watch_deinit(&collector->idle);
	batches_deinit(&collector->batches);
	cleanup_fd(&collector->requests);
	vec_deinit(&collector->to_adopt);
	vec_deinit(&collector->task_records);
	buffer_deinit(&collector->expected);
	free(collector);
}

void collector_preview(struct collector *collector, record_list *records)
{
	list_task_records(collector->options.targets.is_before_exec ? &collector->expected
								    : records_of(collector),
			  0, records);
}

bool collector_start(struct collector *collector, u64 *start, struct error *error)
{
	u64 duration = collector->options.duration_ns;

	*start = start_sampling(collector);
	collector->turn_due =
		collector->options.window_ns ? *start + collector->options.window_ns : UINT64_MAX;
	collector->deadline = duration ? *start + duration : UINT64_MAX;
	if (collector->probes && !probe_watch_start(collector->probes, error))
		return false;
	errno = pthread_create(&collector->thread, NULL, run_draining, collector);
	collector->has_thread = !errno;
	return collector->has_thread || error_errno(error, "cannot start a thread");
}

void collector_stop(struct collector *collector)
{
	pthread_mutex_lock(&collector->lock);
	collector->should_stop = true;
	pthread_mutex_unlock(&collector->lock);
	eventfd_write(collector->requests, 1);
}

void collector_next(struct collector *collector, struct batch *batch)
{
	batches_take(&collector->batches, batch);
}

void collector_adopt_thread(struct collector *collector, u32 pid, u32 tid)
{
	pthread_mutex_lock(&collector->lock);
	vec_push(&collector->to_adopt, {pid, tid});
	pthread_mutex_unlock(&collector->lock);
	eventfd_write(collector->requests, 1);
}

const struct collector_options *collector_options(const struct collector *collector)
{
	return &collector->options;
}

struct file_registry *collector_files(const struct collector *collector)
{
	return task_watch_files(collector->watch);
}

struct programs *collector_programs(const struct collector *collector)
{
	return collector->programs;
}

struct probe_watch *collector_probes(const struct collector *collector)
{
	return collector->probes;
}

const char *collector_sampler_name(const struct collector *collector)
{
	return collector->options.frequency_hz ? sampler_name(&collector->sampler) : NULL;
}
