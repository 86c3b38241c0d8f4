#include "collect/task_watch.h"

#include <errno.h>
#include <limits.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <time.h>

#include "base/log.h"
#include "collect/task_records.h"
#include "os/clock.h"
#include "os/perf_event.h"

#define RING_SIZE (256 * KIB)
#define LARGEST_RECORD (PATH_MAX + 128)
#define MAX_THREAD_EVENTS 32768
#define SPARE_DESCRIPTORS 1024 /* for the targets' files */
#define MAX_LISTING_ROUNDS 8

struct cpu_ring {
	u32 cpu;
	int owner; /* an event that outlives the targets, so that the ring does */
	struct perf_ring ring;
};

struct task_watch {
	struct programs *programs;
	bool is_host_wide;
	size_t max_events;
	int poller;
	VEC(struct cpu_ring) rings;
	VEC(int) events;
	struct file_registry files;
};

/* The state of one drain. */
struct translation {
	struct task_watch *watch;
	struct buffer *records;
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

static bool add_ring(struct task_watch *watch, u32 cpu, struct error *error)
{
	struct perf_event_attr attr = task_event(watch->is_host_wide);
	int owner = perf_event_open(&attr, watch->is_host_wide ? ALL_TASKS : 0, (int)cpu);

	vec_push(&watch->rings, {.cpu = cpu, .owner = owner});
	if (owner < 0 || !perf_ring_init(&vec_last(&watch->rings)->ring, owner, RING_SIZE) ||
	    epoll_ctl(watch->poller, EPOLL_CTL_ADD, owner,
		      &(struct epoll_event){.events = EPOLLIN}))
		return error_errno(error, "cannot watch for mappings on CPU %u", cpu);
	return true;
}

struct task_watch *task_watch_create(struct programs *programs, size_t threads, struct error *error)
{
	struct task_watch *watch = NEW(struct task_watch);
	struct id_list cpus = {0};
	struct rlimit descriptors = {0};
	bool ok = true;

	online_cpus(&cpus);
	getrlimit(RLIMIT_NOFILE, &descriptors);
	watch->programs = programs;
	watch->poller = epoll_create1(EPOLL_CLOEXEC);
	watch->max_events =
		min_u64(MAX_THREAD_EVENTS, descriptors.rlim_cur - min_u64(descriptors.rlim_cur / 2,
									  SPARE_DESCRIPTORS));
	watch->is_host_wide = threads * cpus.count > watch->max_events;
	if (watch->is_host_wide)
		log_debug("%zu threads are too many to watch singly; watching each CPU", threads);
	for (size_t i = 0; i < cpus.count && ok; i++)
		ok = add_ring(watch, cpus.items[i], error);
	vec_deinit(&cpus);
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
	vec_for_each(ring, &watch->rings) {
		perf_ring_deinit(&ring->ring);
		cleanup_fd(&ring->owner);
	}
	cleanup_fd(&watch->poller);
	vec_deinit(&watch->events);
	vec_deinit(&watch->rings);
	file_registry_deinit(&watch->files);
	free(watch);
}

bool task_watch_add_thread(struct task_watch *watch, u32 tid, struct error *error)
{
	struct perf_event_attr attr = task_event(true);

	if (watch->is_host_wide || watch->events.count >= watch->max_events)
		return true;
	attr.inherit = true;
	vec_for_each(ring, &watch->rings) {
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

bool task_watch_add_process(struct task_watch *watch, u32 pid, struct error *error)
{
	struct id_list tids = {0};
	struct map watched = {0};
	size_t before = SIZE_MAX;
	bool ok = true;

	/* A thread can start another before its own turn comes, so list them until none is new. */
	for (int round = 0; round < MAX_LISTING_ROUNDS && watched.count != before; round++) {
		before = watched.count;
		tids.count = 0;
		procfs_threads(pid, &tids);
		vec_for_each(tid, &tids) {
			if (ok && !map_get(&watched, *tid))
				ok = task_watch_add_thread(watch, *tid, error);
			map_put(&watched, *tid, true);
		}
	}
	map_deinit(&watched);
	vec_deinit(&tids);
	return ok;
}

static void append(struct buffer *records, struct record_header *header, u16 kind, size_t size)
{
	header->kind = kind;
	header->size = size;
	buffer_append(records, header, size);
}

static void append_mapping(const struct translation *translation, struct record_header header,
			   const struct code_mapping *mapping, u64 mapped_by)
{
	struct task_watch *watch = translation->watch;

	/* First of all, as BPF may be unwinding with the table of what used to be at this address.
	 */
	if (mapping->inode)
		programs_note_code_change(watch->programs, header.pid, header.time);

	struct mapping_record record = {
		header, mapping->start, mapping->end, mapping->offset,
		file_registry_find(&watch->files, header.tid, mapping, mapped_by)};

	append(translation->records, &record.header, RECORD_MAPPING, sizeof(record));
}

struct description {
	struct translation translation;
	struct record_header header;
};

static void describe_mapping(void *context, u32 tid, const struct code_mapping *mapping)
{
	struct description *description = context;

	description->header.tid = tid;
	append_mapping(&description->translation, description->header, mapping, unix_now());
}

void task_watch_describe(struct task_watch *watch, u32 pid, u32 tid, struct buffer *records)
{
	struct description description = {{watch, records}, {.time = monotonic_now(), .pid = pid}};
	struct id_list tids = {0};

	if (!tid)
		procfs_threads(pid, &tids);
	else
		vec_push(&tids, tid);
	vec_for_each(each, &tids) {
		struct name_record record = {description.header};

		record.header.tid = *each;
		procfs_thread_name(pid, *each, record.name);
		if (*record.name)
			append(records, &record.header, RECORD_NAME, sizeof(record));
	}
	vec_deinit(&tids);
	procfs_code_mappings(pid, describe_mapping, &description);
}

static void translate_mapping(const struct translation *translation, struct record_header header,
			      struct bytes in)
{
	struct code_mapping mapping = {.start = bytes_u64(&in)};

	mapping.end = mapping.start + bytes_u64(&in);
	mapping.offset = bytes_u64(&in);
	bytes_u64(&in); /* the device */
	mapping.inode = bytes_u64(&in);
	bytes_take(&in, 16); /* the inode's generation, the protection and the flags */
	mapping.path = bytes_string(&in);
	append_mapping(translation, header, &mapping, header.time + translation->unix_offset);
}

static void translate(void *context, const struct perf_event_header *perf, struct bytes in)
{
	struct translation *translation = context;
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
	if (translation->watch->is_host_wide &&
	    !programs_is_target(translation->watch->programs, header.pid))
		return;
	if (perf->type == PERF_RECORD_MMAP2) {
		translate_mapping(translation, header, in);
	} else if (perf->type == PERF_RECORD_FORK) {
		struct fork_record record = {header, parent_pid, bytes_u32(&in)};

		append(translation->records, &record.header, RECORD_FORK, sizeof(record));
	} else if (perf->type == PERF_RECORD_EXIT) {
		append(translation->records, &header, RECORD_THREAD_EXIT, sizeof(header));
	} else if (perf->type == PERF_RECORD_COMM) {
		struct name_record record = {header};

		snprintf(record.name, sizeof(record.name), "%s", bytes_string(&in));
		append(translation->records, &record.header,
		       perf->misc & PERF_RECORD_MISC_COMM_EXEC ? RECORD_EXEC : RECORD_NAME,
		       sizeof(record));
	}
}

static void recover_from_gap(struct task_watch *watch, u64 since, struct buffer *records)
{
	struct id_list pids = {0};

	append(records, &(struct record_header){.time = since + 1}, RECORD_TASK_GAP,
	       sizeof(struct record_header));
	programs_list_targets(watch->programs, &pids);
	vec_for_each(pid, &pids)
		task_watch_describe(watch, *pid, 0, records);
	vec_deinit(&pids);
}

int task_watch_descriptor(const struct task_watch *watch)
{
	return watch->poller;
}

u64 task_watch_drain(struct task_watch *watch, struct buffer *records)
{
	struct translation translation = {watch, records,
					  .unix_offset = unix_now() - monotonic_now()};
	u64 gap = UINT64_MAX;

	/* The kernel tells of a loss only with the next record, so take a full ring to be one. */
	vec_for_each(ring, &watch->rings)
		if (perf_ring_drain(&ring->ring, translate, &translation) < LARGEST_RECORD)
			gap = min_u64(gap, translation.latest);
	if (gap != UINT64_MAX)
		recover_from_gap(watch, gap, records);
	return translation.lost;
}
