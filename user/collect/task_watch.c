#include "collect/task_watch.h"

#include <limits.h>
#include <sys/sysmacros.h>

#include "collect/target_map.h"
#include "collect/task_events.h"
#include "model/runtime.h"
#include "os/clock.h"
#include "process/moved_text.h"
#include "process/unwinder.h"

#define LARGEST_RECORD (PATH_MAX + 128)
#define MAX_OTHER_CODE 4096

struct task_watch {
	struct programs *programs;
	struct task_events events;
	struct file_registry files;
	struct places places;
	struct map other_code; /* a set of anonymous mappings that are no trampolines */
};

/* The state of one drain. */
struct translation {
	struct task_watch *watch;
	struct buffer *records;
	u64 unix_offset; /* from monotonic time */
	u64 latest;	 /* the time of the last record read */
	u64 lost;
};

struct task_watch *task_watch_create(struct programs *programs, size_t threads, struct error *error)
{
	struct task_watch *watch = NEW(struct task_watch);

	watch->programs = programs;
	places_init(&watch->places);
	if (task_events_init(&watch->events, threads, error))
		return watch;
	task_watch_destroy(watch);
	return NULL;
}

void task_watch_destroy(struct task_watch *watch)
{
	if (!watch)
		return;
	task_events_deinit(&watch->events);
	file_registry_deinit(&watch->files);
	map_deinit(&watch->other_code);
	places_deinit(&watch->places);
	free(watch);
}

struct file_registry *task_watch_files(struct task_watch *watch)
{
	return &watch->files;
}

bool task_watch_add_thread(struct task_watch *watch, u32 tid, struct error *error)
{
	return task_events_add_thread(&watch->events, tid, 0, error);
}

bool task_watch_add_process(struct task_watch *watch, u32 pid, struct error *error)
{
	return task_events_add_process(&watch->events, pid, 0, error);
}

void task_watch_locate(struct task_watch *watch, u32 pid, u64 time, struct buffer *records)
{
	struct place_record record = {{time, .pid = pid, .tid = pid},
				      places_of_process(&watch->places, pid)};

	if (record.place)
		append_record(records, &record.header, RECORD_PLACE, sizeof(record));
}

/* Returns where those at its start end. There may be several, as the kernel joins neighbours. */
static u64 append_trampolines(const struct translation *translation, struct record_header header,
			      const struct code_mapping *mapping, const struct unwinder *unwinder)
{
	struct task_watch *watch = translation->watch;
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

		append_record(translation->records, &record.header, RECORD_MAPPING, sizeof(record));
	}
	if (watch->other_code.count == MAX_OTHER_CODE)
		map_deinit(&watch->other_code);
	if (at == mapping->start)
		map_put(&watch->other_code, key, true);
	return at;
}

static void append_mapping(const struct translation *translation, struct record_header header,
			   const struct code_mapping *mapping, u64 mapped_by)
{
	struct task_watch *watch = translation->watch;

	/*
	 * First of all, as BPF may be unwinding with the table of what used to be at this address.
	 */
	if (mapping->inode)
		programs_note_code_change(watch->programs, header.pid, header.time);

	u64 start = mapping->start;

	for_each_runtime(runtime)
		if (start == mapping->start && runtime->unwinder && runtime->unwinder->find_arena)
			start = append_trampolines(translation, header, mapping, runtime->unwinder);

	struct mapping_record record = {
		header,
		start,
		mapping->end,
		mapping->offset,
		file_registry_find(&watch->files, header.tid, mapping, mapped_by),
		mapping->original,
		!mapping->original && may_be_text_copy(mapping)};

	if (record.start < record.end)
		append_record(translation->records, &record.header, RECORD_MAPPING, sizeof(record));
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
			append_record(records, &record.header, RECORD_NAME, sizeof(record));
	}
	visit_code_mappings(pid, describe_mapping, &description);
	task_watch_locate(watch, pid, description.header.time, records);
}

void task_watch_describe_all(struct task_watch *watch, struct buffer *records)
{
	auto_vec struct id_list pids = {0};

	list_targets(watch->programs, &pids);
	vec_for_each(pid, &pids)
		task_watch_describe(watch, *pid, 0, records);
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
	append_mapping(translation, header, &mapping, header.time + translation->unix_offset);
}

/* A process that leaves the target cgroups takes our events with it. */
static bool is_of_target(const struct task_watch *watch, u32 pid)
{
	return (!watch->events.is_host_wide &&
		programs_options(watch->programs)->scope == SCOPE_PROCESSES) ||
	       target_state_of(watch->programs, pid) != NOT_A_TARGET;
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
	/* BPF hears of a child a moment after this record is written. */
	if (!is_of_target(translation->watch, header.pid) &&
	    (perf->type != PERF_RECORD_FORK || !is_of_target(translation->watch, parent_pid)))
		return;
	if (perf->type == PERF_RECORD_MMAP2) {
		translate_mapping(translation, header, in);
	} else if (perf->type == PERF_RECORD_FORK) {
		struct fork_record record = {header, parent_pid, bytes_u32(&in)};

		append_record(translation->records, &record.header, RECORD_FORK, sizeof(record));
	} else if (perf->type == PERF_RECORD_EXIT) {
		append_record(translation->records, &header, RECORD_THREAD_EXIT, sizeof(header));
	} else if (perf->type == PERF_RECORD_COMM) {
		struct name_record record = {header};
		bool is_exec = perf->misc & PERF_RECORD_MISC_COMM_EXEC;

		snprintf(record.name, sizeof(record.name), "%s", bytes_string(&in));
		append_record(translation->records, &record.header,
			      is_exec ? RECORD_EXEC : RECORD_NAME, sizeof(record));
		/* By now a runtime has written down which container this is. */
		if (is_exec)
			task_watch_locate(translation->watch, header.pid, header.time,
					  translation->records);
	}
}

static void recover_from_gap(struct task_watch *watch, u64 since, struct buffer *records)
{
	append_record(records, &(struct record_header){.time = since + 1}, RECORD_TASK_GAP,
		      sizeof(struct record_header));
	task_watch_describe_all(watch, records);
}

int task_watch_descriptor(const struct task_watch *watch)
{
	return watch->events.poller;
}

u64 task_watch_drain(struct task_watch *watch, struct buffer *records)
{
	struct translation translation = {watch, records,
					  .unix_offset = unix_now() - monotonic_now()};
	u64 gap = UINT64_MAX;

	/* All at once, or a child's mappings on one CPU could come a drain before its fork. */
	vec_for_each(ring, &watch->events.rings)
		perf_ring_cut(&ring->ring);
	/* The kernel tells of a loss only with the next record, so take a full ring to be one. */
	vec_for_each(ring, &watch->events.rings)
		if (perf_ring_drain(&ring->ring, translate, &translation) < LARGEST_RECORD)
			gap = min_u64(gap, translation.latest);
	if (gap != UINT64_MAX)
		recover_from_gap(watch, gap, records);
	return translation.lost;
}

void task_watch_follow_cpus(struct task_watch *watch, struct buffer *records)
{
	size_t first_new = task_events_follow_cpus(&watch->events);
	auto_vec struct id_list pids = {0};

	if (first_new == watch->events.rings.count)
		return;
	if (!watch->events.is_host_wide)
		list_targets(watch->programs, &pids);
	vec_for_each(pid, &pids)
		task_events_add_process(&watch->events, *pid, first_new, NULL);
	/* Until now, nothing told what was mapped on those CPUs. */
	task_watch_describe_all(watch, records);
}
