#include "collect/task_watch.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/sysmacros.h>

#include "base/log.h"
#include "collect/target_map.h"
#include "model/runtime.h"
#include "os/clock.h"
#include "os/perf_event.h"
#include "process/moved_text.h"
#include "process/unwinder.h"

#define MIN_RING_SIZE (256 * KIB)
/* When a process ends, all its threads do at once, and leave us no CPU to read of it. */
#define MIN_TOTAL_RING_SIZE MIB
#define MAX_THREAD_EVENTS 32768
#define SPARE_DESCRIPTORS 1024 /* for the targets' files */
#define MAX_LISTING_ROUNDS 8
#define MIN_PRUNED_EVENTS 64
#define LARGEST_RECORD (PATH_MAX + 128)
#define MAX_OTHER_CODE 4096

struct task_ring {
	u32 cpu;
	int owner; /* an event that outlives the targets, so that the ring does */
	struct perf_ring ring;
};

struct task_watch {
	struct programs *programs;
	struct buffer *records;
	int poller; /* readable as soon as a ring has something */
	bool is_host_wide;
	VEC(struct task_ring) rings;
	VEC(int) events; /* of single threads */
	size_t max_events, prune_at, ring_size;
	struct file_registry files;
	struct places places;
	struct map other_code; /* a set of anonymous mappings that are no trampolines */
};

/* The state of one drain. */
struct translation {
	struct task_watch *watch;
	u64 unix_offset; /* from monotonic time */
	u64 latest;	 /* the time of the last record read */
	u64 lost;
};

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

static bool add_ring(struct task_watch *watch, u32 cpu, struct error *error)
{
	struct perf_event_attr attr = task_event(watch->is_host_wide);
	struct task_ring ring = {
		cpu, perf_event_open(&attr, watch->is_host_wide ? ALL_TASKS : getpid(), (int)cpu)};

	if (ring.owner < 0 || !perf_ring_init(&ring.ring, ring.owner, watch->ring_size) ||
	    epoll_ctl(watch->poller, EPOLL_CTL_ADD, ring.owner,
		      &(struct epoll_event){.events = EPOLLIN})) {
		error_errno(error, "cannot watch for mappings on CPU %u", cpu);
		close_ring(&ring);
		return false;
	}
	vec_push(&watch->rings, ring);
	return true;
}

/* An event hangs up once its thread has ended, and all that inherited it. */
static void close_finished(struct task_watch *watch)
{
	size_t count = watch->events.count, kept = 0;
	auto_free struct pollfd *polls = xcalloc(count, sizeof(*polls));

	for (size_t i = 0; i < count; i++)
		polls[i].fd = watch->events.items[i];
	poll(polls, count, 0);
	for (size_t i = 0; i < count; i++) {
		if (polls[i].revents & POLLHUP)
			close(polls[i].fd);
		else
			watch->events.items[kept++] = polls[i].fd;
	}
	watch->events.count = kept;
	watch->prune_at = max_u64(2 * kept, MIN_PRUNED_EVENTS);
}

/* On the rings from `first_ring` on. */
static bool watch_thread(struct task_watch *watch, u32 tid, size_t first_ring, struct error *error)
{
	struct perf_event_attr attr = task_event(true);

	if (watch->is_host_wide)
		return true;
	if (watch->events.count >= watch->prune_at)
		close_finished(watch);
	if (watch->events.count >= watch->max_events)
		return error_set(error, "cannot watch thread %u, as too many are watched", tid);
	attr.inherit = true;
	for (size_t i = first_ring; i < watch->rings.count; i++) {
		const struct task_ring *ring = &watch->rings.items[i];
		int event = perf_event_open(&attr, (int)tid, (int)ring->cpu);

		if (event < 0 && errno == ESRCH)
			return true;
		if (event >= 0)
			vec_push(&watch->events, event);
		if (event < 0 || ioctl(event, PERF_EVENT_IOC_SET_OUTPUT, ring->owner))
			return error_errno(error, "cannot watch thread %u", tid);
	}
	return true;
}

static bool watch_process(struct task_watch *watch, u32 pid, size_t first_ring, struct error *error)
{
	auto_vec struct id_list tids = {0};
	auto_map struct map watched = {0};
	size_t before = SIZE_MAX;

	/* A thread can start another before its own turn comes, so list them until none is new. */
	for (int round = 0; round < MAX_LISTING_ROUNDS && watched.count != before; round++) {
		before = watched.count;
		tids.count = 0;
		procfs_threads(pid, &tids);
		vec_for_each(tid, &tids) {
			if (!map_get(&watched, *tid) &&
			    !watch_thread(watch, *tid, first_ring, error))
				return false;
			map_put(&watched, *tid, true);
		}
	}
	return true;
}

struct task_watch *task_watch_create(struct programs *programs, size_t threads,
				     struct buffer *records, struct error *error)
{
	struct task_watch *watch = NEW(struct task_watch);
	auto_vec struct id_list cpus = {0};
	struct rlimit descriptors = {0};
	bool ok = online_cpus(&cpus) ||
		  error_set(error, "cannot read /sys/devices/system/cpu/online; mount /sys");

	getrlimit(RLIMIT_NOFILE, &descriptors);

	u64 spare = min_u64(descriptors.rlim_cur / 2, SPARE_DESCRIPTORS);

	*watch = (struct task_watch){programs, records, epoll_create1(EPOLL_CLOEXEC)};
	watch->max_events = min_u64(MAX_THREAD_EVENTS, descriptors.rlim_cur - spare);
	watch->prune_at = MIN_PRUNED_EVENTS;
	watch->ring_size = MIN_RING_SIZE;
	places_init(&watch->places);
	while (watch->ring_size * (cpus.count ?: 1) < MIN_TOTAL_RING_SIZE)
		watch->ring_size *= 2;
	watch->is_host_wide = threads > watch->max_events / (cpus.count ?: 1);
	if (watch->is_host_wide)
		log_debug("the threads are too many to watch singly; watching each CPU");
	vec_for_each(cpu, &cpus)
		ok = ok && add_ring(watch, *cpu, error);
	if (ok)
		return watch;
	task_watch_destroy(watch);
	return NULL;
}

void task_watch_destroy(struct task_watch *watch)
{
	if (!watch)
		return;
	vec_for_each(event, &watch->events)
		close(*event);
	vec_for_each(ring, &watch->rings)
		close_ring(ring);
	cleanup_fd(&watch->poller);
	vec_deinit(&watch->events);
	vec_deinit(&watch->rings);
	file_registry_deinit(&watch->files);
	map_deinit(&watch->other_code);
	places_deinit(&watch->places);
	free(watch);
}

struct file_registry *task_watch_files(struct task_watch *watch)
{
	return &watch->files;
}

bool task_watch_add_process(struct task_watch *watch, u32 pid, struct error *error)
{
	return watch_process(watch, pid, 0, error);
}

void task_watch_locate(struct task_watch *watch, u32 pid, u64 time)
{
	struct place_record record = {{time, .pid = pid, .tid = pid},
				      places_of_process(&watch->places, pid)};

	if (record.place)
		append_record(watch->records, &record.header, RECORD_PLACE, sizeof(record));
}

/* Returns where those at its start end. There may be several, as the kernel joins neighbours. */
static u64 append_trampolines(struct task_watch *watch, struct record_header header,
			      const struct code_mapping *mapping, const struct unwinder *unwinder)
{
	u64 at = mapping->start, size = unwinder->arena_size;
	u64 key = mix(at ^ (u64)header.pid << 42, (uintptr_t)unwinder);
	const struct mapped_file *arena;

	/* A JIT may change its pages' protection all day. */
	if (mapping->inode || mapping->end - at < size || map_get(&watch->other_code, key))
		return at;
	for (; mapping->end - at >= size &&
	       (arena = unwinder->find_arena(&watch->files, header.tid, at));
	     at += size) {
		struct mapping_record record = {header, at, at + size, ARENA_FILE_OFFSET, arena};

		append_record(watch->records, &record.header, RECORD_MAPPING, sizeof(record));
	}
	if (watch->other_code.count == MAX_OTHER_CODE)
		map_deinit(&watch->other_code);
	if (at == mapping->start)
		map_put(&watch->other_code, key, true);
	return at;
}

static void append_mapping(struct task_watch *watch, struct record_header header,
			   const struct code_mapping *mapping, u64 mapped_by)
{
	/* First of all, as BPF may be unwinding with the table of what was at this address. */
	if (mapping->inode)
		programs_note_code_change(watch->programs, header.pid, header.time);

	struct mapping_record record = {header, mapping->start, mapping->end, mapping->offset};

	for_each_runtime(runtime)
		if (record.start == mapping->start && runtime->unwinder &&
		    runtime->unwinder->find_arena)
			record.start =
				append_trampolines(watch, header, mapping, runtime->unwinder);
	record.file = file_registry_find(&watch->files, header.tid, mapping, mapped_by);
	record.is_copy = mapping->original;
	record.may_be_copy = !mapping->original && may_be_text_copy(mapping);
	if (record.start < record.end)
		append_record(watch->records, &record.header, RECORD_MAPPING, sizeof(record));
}

struct description {
	struct task_watch *watch;
	struct record_header header;
};

static void describe_mapping(void *context, u32 tid, const struct code_mapping *mapping)
{
	struct description *description = context;

	description->header.tid = tid;
	append_mapping(description->watch, description->header, mapping, unix_now());
}

void task_watch_describe(struct task_watch *watch, u32 pid, u32 tid)
{
	struct description description = {watch, {.time = monotonic_now(), .pid = pid}};
	auto_vec struct id_list tids = {0};

	if (!tid)
		procfs_threads(pid, &tids);
	else
		vec_push(&tids, tid);
	vec_for_each(each, &tids) {
		struct name_record record = {description.header};

		record.header.tid = *each;
		procfs_thread_name(pid, *each, record.name);
		if (*record.name)
			append_record(watch->records, &record.header, RECORD_NAME, sizeof(record));
	}
	visit_code_mappings(pid, describe_mapping, &description);
	task_watch_locate(watch, pid, description.header.time);
}

void task_watch_add_thread(struct task_watch *watch, u32 pid, u32 tid)
{
	watch_thread(watch, tid, 0, NULL);
	task_watch_describe(watch, pid, tid);
}

void task_watch_describe_all(struct task_watch *watch)
{
	auto_vec struct id_list pids = {0};

	list_targets(watch->programs, &pids);
	vec_for_each(pid, &pids)
		task_watch_describe(watch, *pid, 0);
}

static void translate_mapping(const struct translation *translation, struct record_header header,
			      struct bytes in)
{
	struct code_mapping mapping = {.start = bytes_u64(&in)};

	mapping.end = mapping.start + bytes_u64(&in);
	mapping.offset = bytes_u64(&in);

	u32 major = bytes_u32(&in);

	mapping.device = makedev(major, bytes_u32(&in));
	mapping.inode = bytes_u64(&in);
	bytes_take(&in, 16); /* the inode's generation, the protection and the flags */
	mapping.path = bytes_string(&in);
	append_mapping(translation->watch, header, &mapping,
		       header.time + translation->unix_offset);
}

/* A process that leaves the target cgroups takes our events with it. */
static bool is_of_target(const struct task_watch *watch, u32 pid)
{
	return (!watch->is_host_wide &&
		programs_options(watch->programs)->scope == SCOPE_PROCESSES) ||
	       target_state_of(watch->programs, pid) != NOT_A_TARGET;
}

static void translate(void *context, const struct perf_event_header *perf, struct bytes in)
{
	struct translation *translation = context;
	struct task_watch *watch = translation->watch;
	struct record_header header = {
		.time = bytes_uint_at(in, in.size - sizeof(u64), sizeof(u64))};
	bool has_parent = perf->type == PERF_RECORD_FORK || perf->type == PERF_RECORD_EXIT;

	if (perf->type == PERF_RECORD_LOST) {
		translation->lost += bytes_uint_at(in, sizeof(u64), sizeof(u64));
		return;
	}
	translation->latest = header.time;
	header.pid = bytes_u32(&in);

	u32 parent_pid = has_parent ? bytes_u32(&in) : 0;

	header.tid = bytes_u32(&in);
	/* BPF learns of a child a moment after this record is written. */
	if (!is_of_target(watch, header.pid) &&
	    (perf->type != PERF_RECORD_FORK || !is_of_target(watch, parent_pid)))
		return;
	if (perf->type == PERF_RECORD_MMAP2) {
		translate_mapping(translation, header, in);
	} else if (perf->type == PERF_RECORD_FORK) {
		struct fork_record record = {header, parent_pid, bytes_u32(&in)};

		append_record(watch->records, &record.header, RECORD_FORK, sizeof(record));
	} else if (perf->type == PERF_RECORD_EXIT) {
		append_record(watch->records, &header, RECORD_THREAD_EXIT, sizeof(header));
	} else if (perf->type == PERF_RECORD_COMM) {
		struct name_record record = {header};
		bool is_exec = perf->misc & PERF_RECORD_MISC_COMM_EXEC;

		snprintf(record.name, sizeof(record.name), "%s", bytes_string(&in));
		append_record(watch->records, &record.header, is_exec ? RECORD_EXEC : RECORD_NAME,
			      sizeof(record));
		/* By now a runtime has written down which container this is. */
		if (is_exec)
			task_watch_locate(watch, header.pid, header.time);
	}
}

int task_watch_descriptor(const struct task_watch *watch)
{
	return watch->poller;
}

u64 task_watch_drain(struct task_watch *watch)
{
	struct translation translation = {watch, unix_now() - monotonic_now()};
	u64 gap = UINT64_MAX;

	/* All at once, or a child's mappings on one CPU could come a drain before its fork. */
	vec_for_each(ring, &watch->rings)
		perf_ring_cut(&ring->ring);
	/* The kernel reports a loss only with the next record, so take a full ring to be one. */
	vec_for_each(ring, &watch->rings)
		if (perf_ring_drain(&ring->ring, translate, &translation) < LARGEST_RECORD)
			gap = min_u64(gap, translation.latest);
	if (gap != UINT64_MAX) {
		append_mark(watch->records, RECORD_TASK_GAP, gap + 1, 0);
		task_watch_describe_all(watch);
	}
	return translation.lost;
}

void task_watch_follow_cpus(struct task_watch *watch)
{
	auto_vec struct id_list cpus = {0}, pids = {0};

	/* A CPU's own events die when it goes off line, and nothing shows which have. */
	for (; watch->is_host_wide && watch->rings.count; watch->rings.count--)
		close_ring(vec_last(&watch->rings));

	size_t first_new = watch->rings.count;

	online_cpus(&cpus);
	vec_for_each(cpu, &cpus)
		if (!vec_find(ring, &watch->rings, ring->cpu == *cpu))
			add_ring(watch, *cpu, NULL);
	if (first_new == watch->rings.count)
		return;
	if (!watch->is_host_wide)
		list_targets(watch->programs, &pids);
	vec_for_each(pid, &pids)
		watch_process(watch, *pid, first_new, NULL);
	/* Until now, nothing reported what was mapped on those CPUs. */
	task_watch_describe_all(watch);
}
