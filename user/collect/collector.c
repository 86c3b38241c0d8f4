#include "collect/collector.h"

#include <bpf/libbpf.h>
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "abi/records.h"
#include "collect/checks.h"
#include "collect/task_watch.h"
#include "os/clock.h"

/* Draining is frequent while BPF waits for tables, and rare once it has them. */
#define MIN_INTERVAL (5 * NS_PER_MS)
#define MAX_INTERVAL (100 * NS_PER_MS)
/* How long a record may take from its timestamp to its buffer, and still be put in order. */
#define ORDERING_SLACK (5 * NS_PER_MS)
#define EAGER_BATCH_SIZE (256 * KIB)
/* While the caller is busy, copies of stacks are dropped past this, and samples past twice this. */
#define MAX_BACKLOG (64 * MIB)
#define SPARE_THREADS 2 /* that a running process may yet start */
#define DRAINING_NICENESS (-10)

enum wait_slot { WAIT_RING, WAIT_TASKS, WAIT_EXITS, WAIT_STOP, WAIT_REQUEST, WAIT_COUNT };

struct thread_id {
	u32 pid, tid;
};

struct collector {
	struct collector_options options;
	struct sampler sampler;
	struct programs *programs;
	struct task_watch *watch;
	struct ring_buffer *ring;
	int exits; /* an epoll set of the targets' pidfds */
	VEC(int) pidfds;
	size_t running_targets;
	int requests; /* an eventfd */
	pthread_t thread;
	bool has_thread;

	/* The draining thread's own. */
	u64 deadline;
	struct batch filling;
	size_t backlog;
	bool saw_handover;
	struct drop_counts reported_drops;

	/* Shared, under the lock. */
	pthread_mutex_t lock;
	pthread_cond_t became_ready;
	struct batch ready;
	bool is_ready, should_stop;
	VEC(struct thread_id) to_adopt;
};

static int keep_record(void *context, void *data, size_t size)
{
	struct collector *collector = context;
	struct buffer *records = &collector->filling.records;
	const struct record_header *header = data;
	size_t backlog = collector->backlog + records->size;

	collector->saw_handover |= header->kind == RECORD_HANDOVER;
	if (backlog > MAX_BACKLOG && header->kind != RECORD_PROCESS_EXIT &&
	    (header->kind != RECORD_SAMPLE || backlog > 2 * MAX_BACKLOG)) {
		collector->filling.lost[LOSS_RING_FULL] += header->kind == RECORD_SAMPLE;
		return 0;
	}
	buffer_append(records, data, size);
	if (backlog > MAX_BACKLOG && header->kind == RECORD_SAMPLE) {
		struct sample_record *sample = (void *)(records->data + records->size - size);

		if (sample->state & SAMPLE_HANDED_OVER)
			sample->end = STACK_RING_FULL;
	}
	return 0;
}

static void drain(struct collector *collector)
{
	struct batch *batch = &collector->filling;
	struct drop_counts drops = programs_drops(collector->programs);
	u64 began = monotonic_now();

	/* In this order, a mapping is never drained later than a sample that ran in it. */
	ring_buffer__consume(collector->ring);
	batch->lost[LOSS_TASK_EVENTS] += task_watch_drain(collector->watch, &batch->records);
	batch->lost[LOSS_RING_FULL] += drops.ring_full - collector->reported_drops.ring_full;
	batch->lost[LOSS_UNTRACKED_PROCESS] +=
		drops.untracked_processes - collector->reported_drops.untracked_processes;
	collector->reported_drops = drops;
	batch->complete_until = began - ORDERING_SLACK;
}

static void empty_batch(struct batch *batch)
{
	struct buffer records = batch->records;

	if (records.capacity > 2 * EAGER_BATCH_SIZE)
		buffer_deinit(&records);
	records.size = 0;
	*batch = (struct batch){.records = records};
}

/* If the caller has not taken the last batch yet, this one joins it. */
static void deliver(struct collector *collector)
{
	struct batch *batch = &collector->filling, *ready = &collector->ready;

	pthread_mutex_lock(&collector->lock);
	buffer_append(&ready->records, batch->records.data, batch->records.size);
	for (size_t i = 0; i < LOSS_CAUSE_LIMIT; i++)
		ready->lost[i] += batch->lost[i];
	ready->complete_until = batch->complete_until;
	ready->is_last = batch->is_last;
	collector->backlog = ready->records.size;
	collector->is_ready = true;
	pthread_mutex_unlock(&collector->lock);
	pthread_cond_signal(&collector->became_ready);
	empty_batch(batch);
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
				    &collector->filling.records);
	}
	vec_deinit(&threads);
	return !should_stop;
}

/* Returns whether to go on. */
static bool wait_for_work(struct collector *collector, u64 until)
{
	struct pollfd waits[WAIT_COUNT] = {
		[WAIT_RING] = {ring_buffer__epoll_fd(collector->ring), POLLIN},
		[WAIT_TASKS] = {task_watch_descriptor(collector->watch), POLLIN},
		[WAIT_EXITS] = {collector->exits, POLLIN},
		[WAIT_STOP] = {collector->options.stop_descriptor, POLLIN},
		[WAIT_REQUEST] = {collector->requests, POLLIN},
	};
	u64 left = until - min_u64(until, monotonic_now());
	struct timespec timeout = {(time_t)(left / NS_PER_SECOND), (long)(left % NS_PER_SECOND)};
	struct epoll_event exited;

	ppoll(waits, WAIT_COUNT, &timeout, NULL);
	while (waits[WAIT_EXITS].revents && epoll_wait(collector->exits, &exited, 1, 0) > 0)
		collector->running_targets--;
	if (waits[WAIT_REQUEST].revents && !serve_requests(collector))
		return false;
	return collector->running_targets && !waits[WAIT_STOP].revents &&
	       monotonic_now() < collector->deadline;
}

static void *run_draining(void *context)
{
	struct collector *collector = context;
	u64 interval = MIN_INTERVAL, delivered_at = monotonic_now();

	/* It has little to do, but must get to do it while the targets fill every CPU. */
	setpriority(PRIO_PROCESS, gettid(), DRAINING_NICENESS);
	pthread_setname_np(pthread_self(), "profbpf-drain");
	while (wait_for_work(collector, min_u64(delivered_at + interval, collector->deadline))) {
		drain(collector);

		u64 now = monotonic_now();

		if (now < delivered_at + interval &&
		    collector->filling.records.size < EAGER_BATCH_SIZE)
			continue;
		interval = collector->saw_handover && programs_unwind_in_bpf(collector->programs)
				   ? MIN_INTERVAL
				   : min_u64(interval * 2, MAX_INTERVAL);
		collector->saw_handover = false;
		delivered_at = now;
		deliver(collector);
	}
	sampler_stop(&collector->sampler);

	u64 end = monotonic_now();

	drain(collector);
	collector->filling.complete_until = end;
	collector->filling.is_last = true;
	deliver(collector);
	return NULL;
}

static bool watch_for_exit(struct collector *collector, u32 pid, struct error *error)
{
	int pidfd = (int)syscall(SYS_pidfd_open, pid, 0);

	if (pidfd < 0 && errno == ESRCH)
		return error_set(error, "process %u exited before profiling began", pid);
	if (pidfd >= 0)
		vec_push(&collector->pidfds, pidfd);
	if (pidfd < 0 || epoll_ctl(collector->exits, EPOLL_CTL_ADD, pidfd,
				   &(struct epoll_event){.events = EPOLLIN | EPOLLONESHOT}))
		return error_errno(error, "cannot watch process %u", pid);
	collector->running_targets++;
	return true;
}

static size_t count_threads(const struct id_list *pids)
{
	struct process_status status;
	size_t threads = 0;

	vec_for_each(pid, pids)
		threads += procfs_status(*pid, &status) ? status.threads : 0;
	return threads;
}

static bool attach_to_targets(struct collector *collector, size_t threads, struct error *error)
{
	const struct collector_options *options = &collector->options;
	enum target_state state = options->is_before_exec ? TARGET_BEFORE_EXEC : TARGET_RUNNING;

	collector->watch = task_watch_create(collector->programs, threads, error);
	if (!collector->watch)
		return false;
	vec_for_each(pid, options->pids) {
		/* Watching comes before describing, so that no mapping can fall between the two. */
		if (!task_watch_add_process(collector->watch, *pid, error) ||
		    !programs_add_target(collector->programs, *pid, state, error))
			return false;
		if (state == TARGET_RUNNING)
			task_watch_describe(collector->watch, *pid, 0, &collector->filling.records);
	}
	return true;
}

static bool set_up(struct collector *collector, struct error *error)
{
	const struct collector_options *options = &collector->options;

	if (!check_privileges(error) || !check_procfs(error) || !check_btf(error))
		return false;
	if (collector->exits < 0 || collector->requests < 0)
		return error_errno(error, "cannot create a descriptor");
	/* Before the slow steps, so that a PID which is reused meanwhile still ends the run. */
	vec_for_each(pid, options->pids)
		if (!watch_for_exit(collector, *pid, error))
			return false;
	if (!sampler_init(&collector->sampler, options->sampler, options->frequency_hz, error))
		return false;

	size_t threads = count_threads(options->pids), cpus = collector->sampler.events.count;
	struct program_options program_options = {
		.busy_cpus =
			options->is_before_exec ? cpus : min_u64(cpus, threads + SPARE_THREADS),
		.period_ns = NS_PER_SECOND / options->frequency_hz,
		.measure_weights = options->measure_weights || collector->sampler.counts_cycles,
		.unwinder = options->unwinder,
	};

	collector->programs = programs_create(&program_options, error);
	if (!collector->programs)
		return false;

	struct program_descriptors descriptors = programs_descriptors(collector->programs);

	collector->ring = ring_buffer__new(descriptors.ring, keep_record, collector, NULL);
	if (!collector->ring)
		return error_errno(error, "cannot map the BPF ring buffer");
	return sampler_attach(&collector->sampler, descriptors.sampler, error) &&
	       attach_to_targets(collector, threads, error);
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
		.exits = epoll_create1(EPOLL_CLOEXEC),
		.requests = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.became_ready = PTHREAD_COND_INITIALIZER,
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
	task_watch_destroy(collector->watch);
	programs_destroy(collector->programs);
	vec_for_each(pidfd, &collector->pidfds)
		close(*pidfd);
	cleanup_fd(&collector->exits);
	cleanup_fd(&collector->requests);
	vec_deinit(&collector->pidfds);
	vec_deinit(&collector->to_adopt);
	buffer_deinit(&collector->filling.records);
	buffer_deinit(&collector->ready.records);
	free(collector);
}

bool collector_start(struct collector *collector, u64 *start, struct error *error)
{
	u64 duration = collector->options.duration_ns;

	*start = monotonic_now();
	collector->deadline = duration ? *start + duration : UINT64_MAX;
	sampler_start(&collector->sampler);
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
	empty_batch(batch);

	struct batch emptied = *batch;

	pthread_mutex_lock(&collector->lock);
	while (!collector->is_ready)
		pthread_cond_wait(&collector->became_ready, &collector->lock);
	*batch = collector->ready;
	collector->ready = emptied;
	collector->is_ready = false;
	pthread_mutex_unlock(&collector->lock);
}

void collector_adopt_thread(struct collector *collector, u32 pid, u32 tid)
{
	pthread_mutex_lock(&collector->lock);
	vec_push(&collector->to_adopt, {pid, tid});
	pthread_mutex_unlock(&collector->lock);
	eventfd_write(collector->requests, 1);
}

struct programs *collector_programs(const struct collector *collector)
{
	return collector->programs;
}

const char *collector_sampler_name(const struct collector *collector)
{
	return sampler_name(&collector->sampler);
}
