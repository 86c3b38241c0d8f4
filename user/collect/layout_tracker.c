#include "collect/layout_tracker.h"

#include <bpf/bpf.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>

#include "base/units.h"
#include "collect/target_map.h"
#include "os/foreign_path.h"
#include "os/thread.h"
#include "process/unwinder.h"

#define MAX_KNOWN_FILES 16384
#define MAX_SETTLING_TIME (2 * NS_PER_SECOND)
#define NOTABLE_DELAY (50 * NS_PER_MS)
#define PROCESS_WAITING_TIME (5 * NS_PER_SECOND)
#define MAX_FILE_TIME (2 * NS_PER_SECOND)
#define HAS_NONE 1 /* in `files`, in place of a file without layouts */

struct inspected_file {
	u64 key; /* the mapped file's */
	char *path;
	int handle;
	bool is_ready; /* until then, `detections` is the inspecting thread's */
	struct detections detections;
};

/* Of a file that is not ready yet. */
struct open_mapping {
	const struct inspected_file *file;
	u32 pid;
	u64 time, start, size, offset;
};

/* A process that has yet to set up what a reader needs. */
struct awaited_process {
	const struct thread_reader *reader;
	u32 pid;
	u64 since, due;
};

struct layout_tracker {
	struct programs *programs;
	struct buffer *records;
	u64 read_limit;
	int done;	  /* an eventfd, which counts the files that have been inspected */
	struct map files; /* by key */
	VEC(struct open_mapping) open;
	VEC(struct awaited_process) awaited;
	u64 settled_at;
	pthread_t thread;
	bool has_thread;

	pthread_mutex_t lock;
	pthread_cond_t queued;
	VEC(struct inspected_file *) queue; /* emptied when all are ready */
	size_t started, ready;		    /* from its beginning */
	bool should_stop;
};

/* This comes before any process gets the layout, so BPF never calls an unwinder that it lacks. */
static void load_unwinder_for(struct layout_tracker *tracker, struct detection *detection)
{
	struct error error;

	for_each_runtime(runtime) {
		const struct unwinder *unwinder = runtime->unwinder;

		if (unwinder && unwinder->reader == detection->reader &&
		    !programs_load_unwinder(tracker->programs, runtime->name, unwinder->kind,
					    &error)) {
			buffer_deinit(&detection->layout);
			detection->refusal = xstrdup(error.message);
		}
	}
}

static void inspect(struct layout_tracker *tracker, struct inspected_file *file)
{
	struct read_budget budget = {tracker->read_limit, thread_cpu_time() + MAX_FILE_TIME};
	struct elf_file *elf = elf_file_create(reopen_handle(file->handle), &budget);

	detections_init(&file->detections, elf);
	vec_for_each(detection, &file->detections.list) {
		const char *too_costly = detection->reader->wording.too_costly;

		if (too_costly && budget.is_spent && !file->detections.segments.count) {
			free(detection->refusal);
			detection->refusal = xstrdup(too_costly);
		}
		if (detection->layout.size)
			load_unwinder_for(tracker, detection);
	}
	elf_file_destroy(elf);
	close(take_fd(&file->handle));
}

static void *run_inspections(void *context)
{
	struct layout_tracker *tracker = context;

	raise_thread_priority();
	pthread_setname_np(pthread_self(), "profbpf-layouts");
	hold_lock(&tracker->lock);
	while (!tracker->should_stop) {
		if (tracker->started == tracker->queue.count) {
			pthread_cond_wait(&tracker->queued, &tracker->lock);
			continue;
		}

		struct inspected_file *file = tracker->queue.items[tracker->started++];

		pthread_mutex_unlock(&tracker->lock);
		inspect(tracker, file);
		pthread_mutex_lock(&tracker->lock);
		eventfd_write(tracker->done, 1);
	}
	return NULL;
}

struct layout_tracker *layout_tracker_create(struct programs *programs, u64 read_limit,
					     struct buffer *records, struct error *error)
{
	struct layout_tracker *tracker = NEW(struct layout_tracker);

	*tracker = (struct layout_tracker){programs, records, read_limit,
					   eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
					   .settled_at = UINT64_MAX};
	tracker->has_thread =
		tracker->done < 0 ? error_errno(error, "cannot start a thread")
				  : start_thread(&tracker->thread, run_inspections, tracker, error);
	if (tracker->has_thread)
		return tracker;
	layout_tracker_destroy(tracker);
	return NULL;
}

static void destroy_file(struct inspected_file *file)
{
	cleanup_fd(&file->handle);
	detections_deinit(&file->detections);
	free(file->path);
	free(file);
}

static void forget_files(struct layout_tracker *tracker)
{
	map_for_each(slot, &tracker->files)
		if (slot->value != HAS_NONE)
			destroy_file(map_slot_pointer(slot));
	map_deinit(&tracker->files);
}

void layout_tracker_destroy(struct layout_tracker *tracker)
{
	if (!tracker)
		return;
	pthread_mutex_lock(&tracker->lock);
	tracker->should_stop = true;
	pthread_mutex_unlock(&tracker->lock);
	pthread_cond_signal(&tracker->queued);
	if (tracker->has_thread)
		pthread_join(tracker->thread, NULL);
	cleanup_fd(&tracker->done);
	forget_files(tracker);
	vec_deinit(&tracker->queue);
	vec_deinit(&tracker->open);
	vec_deinit(&tracker->awaited);
	free(tracker);
}

int layout_tracker_descriptor(const struct layout_tracker *tracker)
{
	return tracker->done;
}

bool find_thread_sources(const struct programs *programs, u32 pid, struct thread_sources *sources)
{
	return !bpf_map_lookup_elem(programs_fd(programs, "thread_sources"), &pid, sources);
}

void forget_thread_sources(struct programs *programs, u32 pid)
{
	bpf_map_delete_elem(programs_fd(programs, "thread_sources"), &pid);
}

static void report_no_room(struct layout_tracker *tracker, u32 pid)
{
	auto_buffer struct buffer note = {0};

	for_each_thread_reader(reader)
		buffer_format(&note, "%s %s", note.size ? " or" : "some processes show no",
			      reader->wording.what);
	buffer_text(&note, ", as the kernel had no room to note where those are");
	append_loss(tracker->records, LOSS_UNFOLLOWED, pid, buffer_string(&note));
}

static void install(struct layout_tracker *tracker, const struct open_mapping *mapping)
{
	const struct detections *in_file = &mapping->file->detections;
	struct thread_sources sources = {.as_of = mapping->time};
	u64 address;

	if (!segments_address_of(&in_file->segments, mapping->offset, mapping->size, &address))
		return;
	find_thread_sources(tracker->programs, mapping->pid, &sources);
	vec_for_each(detection, &in_file->list) {
		if (detection->layout.size)
			detection->reader->install(&sources, buffer_bytes(&detection->layout),
						   mapping->start - address);
		if (detection->needs_process)
			vec_push(&tracker->awaited,
				 {detection->reader, mapping->pid, monotonic_now()});
	}
	if (bpf_map_update_elem(programs_fd(tracker->programs, "thread_sources"), &mapping->pid,
				&sources, BPF_ANY))
		report_no_room(tracker, mapping->pid);
}

/* NULL if it has no layouts. One that is new is queued. */
static struct inspected_file *find_file(struct layout_tracker *tracker,
					const struct mapped_file *mapped)
{
	if (!mapped || mapped->handle < 0 || mapped->is_vdso ||
	    map_get(&tracker->files, mapped->key) == HAS_NONE)
		return NULL;

	struct inspected_file *file = map_get_pointer(&tracker->files, mapped->key);

	if (file)
		return file;
	file = NEW(struct inspected_file);
	*file = (struct inspected_file){mapped->key, xstrdup(mapped->path),
					fcntl(mapped->handle, F_DUPFD_CLOEXEC, 0)};
	map_put_pointer(&tracker->files, file->key, file);
	pthread_mutex_lock(&tracker->lock);
	vec_push(&tracker->queue, file);
	pthread_mutex_unlock(&tracker->lock);
	pthread_cond_signal(&tracker->queued);
	return file;
}

void layout_tracker_expect(struct layout_tracker *tracker, const record_list *mappings)
{
	vec_for_each(record, mappings)
		find_file(tracker, ((const struct mapping_record *)*record)->file);
}

static void take_mapping(struct layout_tracker *tracker, const struct mapping_record *record)
{
	const struct inspected_file *file = find_file(tracker, record->file);
	struct open_mapping mapping = {
		file,	       record->header.pid,	    record->header.time,
		record->start, record->end - record->start, record->offset};

	if (file && file->is_ready)
		install(tracker, &mapping);
	else if (file)
		vec_push(&tracker->open, mapping);
}

static void take_fork(struct layout_tracker *tracker, const struct fork_record *fork)
{
	if (fork->header.pid == fork->parent_pid)
		return;
	vec_keep_if(mapping, &tracker->open, mapping->pid != fork->header.pid);
	for (size_t i = tracker->open.count; i--;) {
		if (tracker->open.items[i].pid == fork->parent_pid) {
			vec_push(&tracker->open, tracker->open.items[i]);
			vec_last(&tracker->open)->pid = fork->header.pid;
		}
	}
}

/* Any process may have run another program unseen. All are described again. */
static void take_gap(struct layout_tracker *tracker)
{
	auto_vec struct id_list pids = {0};

	list_targets(tracker->programs, &pids);
	vec_for_each(pid, &pids)
		forget_thread_sources(tracker->programs, *pid);
	tracker->open.count = 0;
}

static void take_record(struct layout_tracker *tracker, const struct record_header *record)
{
	if (record->kind == RECORD_MAPPING) {
		take_mapping(tracker, (const struct mapping_record *)record);
	} else if (record->kind == RECORD_FORK) {
		take_fork(tracker, (const struct fork_record *)record);
	} else if (record->kind == RECORD_EXEC || record->kind == RECORD_JOINED) {
		vec_keep_if(mapping, &tracker->open, mapping->pid != record->pid);
		forget_thread_sources(tracker->programs, record->pid);
	} else if (record->kind == RECORD_TASK_GAP) {
		take_gap(tracker);
	}
}

/* Of the readers that were late, the last speaks for all. */
static void report_limits(struct layout_tracker *tracker, const struct inspected_file *file,
			  u64 delay)
{
	const char *delayed = NULL;

	vec_for_each(detection, &file->detections.list) {
		const struct reader_wording *wording = &detection->reader->wording;

		if (detection->refusal)
			append_note(tracker->records, "%s%s%s, as %s", wording->refused[0],
				    file->path, wording->refused[1], detection->refusal);
		delayed = detection->layout.size ? wording->delayed : delayed;
	}
	if (!delayed || delay <= NOTABLE_DELAY)
		return;

	auto_free char *note = xasprintf("the first %s of %s %s", format_duration(delay).text,
					 file->path, delayed);

	append_loss(tracker->records, LOSS_UNFOLLOWED, 0, note);
}

static void take_file(struct layout_tracker *tracker, struct inspected_file *file)
{
	u64 now = monotonic_now(), since = now;

	file->is_ready = true;
	vec_for_each(mapping, &tracker->open) {
		if (mapping->file == file) {
			install(tracker, mapping);
			since = min_u64(since, max_u64(mapping->time, tracker->settled_at));
		}
	}
	vec_keep_if(mapping, &tracker->open, mapping->file != file);
	report_limits(tracker, file, now - since);
	if (!file->detections.segments.count) {
		map_put(&tracker->files, file->key, HAS_NONE);
		destroy_file(file);
	}
}

static void take_inspected(struct layout_tracker *tracker)
{
	eventfd_t count = 0;

	hold_lock(&tracker->lock);
	eventfd_read(tracker->done, &count);
	while (count--)
		take_file(tracker, tracker->queue.items[tracker->ready++]);
	if (tracker->ready == tracker->queue.count)
		tracker->queue.count = tracker->started = tracker->ready = 0;
}

/* A brief process may be gone before the pipeline comes to its samples. We look ever less often. */
static bool is_still_awaited(struct layout_tracker *tracker, struct awaited_process *awaited)
{
	u64 now = monotonic_now();

	if (now < awaited->due)
		return true;
	awaited->due = now + (now - awaited->since);
	return now <= awaited->since + PROCESS_WAITING_TIME &&
	       !awaited->reader->read_process(awaited->pid, tracker->records);
}

void layout_tracker_follow(struct layout_tracker *tracker, const record_list *records)
{
	vec_for_each(record, records)
		take_record(tracker, *record);
	if (tracker->queue.count)
		take_inspected(tracker);
	vec_keep_if(awaited, &tracker->awaited, is_still_awaited(tracker, awaited));
	if (!tracker->queue.count && tracker->files.count > MAX_KNOWN_FILES)
		forget_files(tracker);
}

void layout_tracker_settle(struct layout_tracker *tracker)
{
	struct pollfd answers = {tracker->done, POLLIN};
	u64 deadline = monotonic_now() + MAX_SETTLING_TIME;

	for (u64 now; tracker->queue.count && (now = monotonic_now()) < deadline;) {
		poll(&answers, 1, (int)((deadline - now) / NS_PER_MS) + 1);
		layout_tracker_follow(tracker, &(record_list){0});
	}
	tracker->settled_at = monotonic_now();
}
