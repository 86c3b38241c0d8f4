#include "collect/task_events.h"

#include <errno.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <time.h>

#include "base/log.h"

#define MIN_RING_SIZE (256 * KIB)
/* When a process ends, all its threads do at once, and leave us no CPU to read of it. */
#define MIN_TOTAL_RING_SIZE MIB
#define MAX_THREAD_EVENTS 32768
#define SPARE_DESCRIPTORS 1024 /* for the targets' files */
#define MAX_LISTING_ROUNDS 8
#define MIN_PRUNED_EVENTS 64

static struct perf_event_attr task_event(bool reports)
{
	return (struct perf_event_attr){
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_DUMMY,
		.sample_type = PERF_SAMPLE_TIME,
		.sample_id_all = true,
		.use_clockid = true,
		.clockid = CLOCK_MONOTONIC,
		/* A brief process is gone within milliseconds, and the way to its files with it. */
		.watermark = true,
		.wakeup_watermark = 1,
		.mmap = reports,
		.mmap2 = reports,
		.comm = reports,
		.comm_exec = reports,
		.task = reports,
	};
}

static void close_ring(struct task_ring *ring)
{
	perf_ring_deinit(&ring->ring);
	cleanup_fd(&ring->owner);
}

static bool add_ring(struct task_events *events, u32 cpu, struct error *error)
{
	struct perf_event_attr attr = task_event(events->is_host_wide);
	struct task_ring ring = {
		cpu, perf_event_open(&attr, events->is_host_wide ? ALL_TASKS : getpid(), (int)cpu)};

	if (ring.owner < 0 || !perf_ring_init(&ring.ring, ring.owner, events->ring_size) ||
	    epoll_ctl(events->poller, EPOLL_CTL_ADD, ring.owner,
		      &(struct epoll_event){.events = EPOLLIN})) {
		error_errno(error, "cannot watch for mappings on CPU %u", cpu);
		close_ring(&ring);
		return false;
	}
	vec_push(&events->rings, ring);
	return true;
}

bool task_events_init(struct task_events *events, size_t threads, struct error *error)
{
	auto_vec struct id_list cpus = {0};
	struct rlimit descriptors = {0};
	bool ok = online_cpus(&cpus) ||
		  error_set(error, "cannot read /sys/devices/system/cpu/online; mount /sys");

	getrlimit(RLIMIT_NOFILE, &descriptors);
	*events = (struct task_events){
		.poller = epoll_create1(EPOLL_CLOEXEC),
		.max_events = min_u64(MAX_THREAD_EVENTS,
				      descriptors.rlim_cur -
					      min_u64(descriptors.rlim_cur / 2, SPARE_DESCRIPTORS)),
		.prune_at = MIN_PRUNED_EVENTS,
		.ring_size = MIN_RING_SIZE,
	};
	while (events->ring_size * (cpus.count ?: 1) < MIN_TOTAL_RING_SIZE)
		events->ring_size *= 2;
	events->is_host_wide = threads > events->max_events / (cpus.count ?: 1);
	if (events->is_host_wide)
		log_debug("the threads are too many to watch singly; watching each CPU");
	for (size_t i = 0; i < cpus.count && ok; i++)
		ok = add_ring(events, cpus.items[i], error);
	return ok;
}

void task_events_deinit(struct task_events *events)
{
	vec_for_each(event, &events->events)
		close(*event);
	vec_for_each(ring, &events->rings)
		close_ring(ring);
	cleanup_fd(&events->poller);
	vec_deinit(&events->events);
	vec_deinit(&events->rings);
}

/* An event hangs up once its thread has ended, and all that inherited it. */
static void close_finished(struct task_events *events)
{
	size_t count = events->events.count, kept = 0;
	auto_free struct pollfd *polls = xcalloc(count, sizeof(*polls));

	for (size_t i = 0; i < count; i++)
		polls[i].fd = events->events.items[i];
	poll(polls, count, 0);
	for (size_t i = 0; i < count; i++) {
		if (polls[i].revents & POLLHUP)
			close(polls[i].fd);
		else
			events->events.items[kept++] = polls[i].fd;
	}
	events->events.count = kept;
	events->prune_at = max_u64(2 * kept, MIN_PRUNED_EVENTS);
}

bool task_events_add_thread(struct task_events *events, u32 tid, size_t first_ring,
			    struct error *error)
{
	struct perf_event_attr attr = task_event(true);

	if (events->is_host_wide)
		return true;
	if (events->events.count >= events->prune_at)
		close_finished(events);
	if (events->events.count >= events->max_events)
		return error_set(error, "cannot watch thread %u, as too many are watched", tid);
	attr.inherit = true;
	for (size_t i = first_ring; i < events->rings.count; i++) {
		const struct task_ring *ring = &events->rings.items[i];
		int event = perf_event_open(&attr, (int)tid, (int)ring->cpu);

		if (event < 0 && errno == ESRCH)
			return true;
		if (event >= 0)
			vec_push(&events->events, event);
		if (event < 0 || ioctl(event, PERF_EVENT_IOC_SET_OUTPUT, ring->owner))
			return error_errno(error, "cannot watch thread %u", tid);
	}
	return true;
}

bool task_events_add_process(struct task_events *events, u32 pid, size_t first_ring,
			     struct error *error)
{
	auto_vec struct id_list tids = {0};
	auto_map struct map watched = {0};
	size_t before = SIZE_MAX;
	bool ok = true;

	/* A thread can start another before its own turn comes, so list them until none is new. */
	for (int round = 0; round < MAX_LISTING_ROUNDS && watched.count != before; round++) {
		before = watched.count;
		tids.count = 0;
		procfs_threads(pid, &tids);
		vec_for_each(tid, &tids) {
			if (ok && !map_get(&watched, *tid))
				ok = task_events_add_thread(events, *tid, first_ring, error);
			map_put(&watched, *tid, true);
		}
	}
	return ok;
}

static bool has_ring(const struct task_events *events, u32 cpu)
{
	vec_for_each(ring, &events->rings)
		if (ring->cpu == cpu)
			return true;
	return false;
}

size_t task_events_follow_cpus(struct task_events *events)
{
	auto_vec struct id_list cpus = {0};

	/* A CPU's own events die when it goes off line, and nothing tells which have. */
	for (; events->is_host_wide && events->rings.count; events->rings.count--)
		close_ring(vec_last(&events->rings));

	size_t first_new = events->rings.count;

	online_cpus(&cpus);
	vec_for_each(cpu, &cpus)
		if (!has_ring(events, *cpu))
			add_ring(events, *cpu, NULL);
	return first_new;
}
