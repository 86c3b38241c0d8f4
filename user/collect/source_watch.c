#include "collect/source_watch.h"

#include <bpf/bpf.h>
#include <poll.h>

#include "base/units.h"
#include "collect/source_finder.h"
#include "collect/target_map.h"
#include "collect/task_records.h"

#define MAX_KNOWN_FILES 16384
#define MAX_SETTLING_TIME (2 * NS_PER_SECOND)
#define NOTABLE_DELAY (50 * NS_PER_MS)
#define PROCESS_WAITING_TIME (5 * NS_PER_SECOND)

/* In `files`, in place of a struct found_sources. */
enum { HAS_NONE = 1, IS_ASKED };

/* Of a file that has not been looked into yet. */
struct open_mapping {
	u64 file;
	u32 pid;
	u64 time, start, size, offset;
};

/* A process that has yet to set up what a reader needs. */
struct awaited_process {
	const struct thread_reader *reader;
	u32 pid;
	u64 since, due;
};

struct source_watch {
	struct programs *programs;
	struct source_finder *finder;
	struct buffer *records;
	struct map files; /* by key */
	size_t questions; /* without an answer */
	VEC(struct open_mapping) open;
	VEC(struct awaited_process) awaited;
	u64 settled_at;
};

struct source_watch *source_watch_create(struct programs *programs, u64 read_limit,
					 struct buffer *records, struct error *error)
{
	struct source_finder *finder = source_finder_create(read_limit, error);
	struct source_watch *watch = finder ? NEW(struct source_watch) : NULL;

	if (watch)
		*watch = (struct source_watch){programs, finder, records, .settled_at = UINT64_MAX};
	return watch;
}

static void forget_files(struct source_watch *watch)
{
	map_for_each(slot, &watch->files)
		if (slot->value > IS_ASKED)
			found_sources_destroy(map_slot_pointer(slot));
	map_deinit(&watch->files);
}

void source_watch_destroy(struct source_watch *watch)
{
	if (!watch)
		return;
	source_finder_destroy(watch->finder);
	forget_files(watch);
	vec_deinit(&watch->open);
	vec_deinit(&watch->awaited);
	free(watch);
}

int source_watch_descriptor(const struct source_watch *watch)
{
	return source_finder_descriptor(watch->finder);
}

bool find_thread_sources(const struct programs *programs, u32 pid, struct thread_sources *sources)
{
	return !bpf_map_lookup_elem(programs_descriptors(programs)->thread_sources, &pid, sources);
}

void forget_thread_sources(struct programs *programs, u32 pid)
{
	bpf_map_delete_elem(programs_descriptors(programs)->thread_sources, &pid);
}

static void report_no_room(struct source_watch *watch, u32 pid)
{
	auto_buffer struct buffer note = {0};

	for_each_thread_reader(reader) buffer_format(
		&note, "%s %s", note.size ? " or" : "some processes show no", reader->wording.what);
	buffer_text(&note, ", as the kernel had no room to note where those are");
	append_loss(watch->records, LOSS_UNFOLLOWED, pid, buffer_string(&note));
}

static void install(struct source_watch *watch, const struct detections *in_file,
		    const struct open_mapping *mapping)
{
	struct thread_sources sources = {.as_of = mapping->time};
	u64 address;

	if (!segments_address_of(&in_file->segments, mapping->offset, mapping->size, &address))
		return;
	find_thread_sources(watch->programs, mapping->pid, &sources);
	vec_for_each(detection, &in_file->list) {
		if (detection->layout.size)
			detection->reader->install(&sources, buffer_bytes(&detection->layout),
						   mapping->start - address);
		if (detection->needs_process)
			vec_push(&watch->awaited,
				 {detection->reader, mapping->pid, monotonic_now()});
	}
	if (bpf_map_update_elem(programs_descriptors(watch->programs)->thread_sources,
				&mapping->pid, &sources, BPF_ANY))
		report_no_room(watch, mapping->pid);
}

static u64 look_into(struct source_watch *watch, const struct mapped_file *file)
{
	if (!file || file->handle < 0 || file->is_vdso)
		return HAS_NONE;

	u64 known = map_get(&watch->files, file->key);

	if (known)
		return known;
	source_finder_ask(watch->finder, file);
	map_put(&watch->files, file->key, IS_ASKED);
	watch->questions++;
	return IS_ASKED;
}

void source_watch_expect(struct source_watch *watch, const record_list *mappings)
{
	vec_for_each(record, mappings)
		look_into(watch, ((const struct mapping_record *)*record)->file);
}

static void take_mapping(struct source_watch *watch, const struct mapping_record *record)
{
	const struct mapped_file *file = record->file;
	u64 known = look_into(watch, file);

	if (known == HAS_NONE)
		return;

	struct open_mapping mapping = {
		file->key,     record->header.pid,	    record->header.time,
		record->start, record->end - record->start, record->offset};

	if (known == IS_ASKED)
		vec_push(&watch->open, mapping);
	else
		install(watch, &((const struct found_sources *)(uintptr_t)known)->detections,
			&mapping);
}

static void forget_mappings(struct source_watch *watch, u32 pid)
{
	size_t kept = 0;

	vec_for_each(mapping, &watch->open)
		if (mapping->pid != pid)
			watch->open.items[kept++] = *mapping;
	watch->open.count = kept;
}

static void take_fork(struct source_watch *watch, const struct fork_record *fork)
{
	if (fork->header.pid == fork->parent_pid)
		return;
	forget_mappings(watch, fork->header.pid);
	for (size_t i = watch->open.count; i--;) {
		if (watch->open.items[i].pid == fork->parent_pid) {
			vec_push(&watch->open, watch->open.items[i]);
			vec_last(&watch->open)->pid = fork->header.pid;
		}
	}
}

/* Any process may have run another program unseen. All are described again. */
static void take_gap(struct source_watch *watch)
{
	struct id_list pids = {0};

	list_targets(watch->programs, &pids);
	vec_for_each(pid, &pids)
		forget_thread_sources(watch->programs, *pid);
	vec_deinit(&pids);
	watch->open.count = 0;
}

static void take_record(struct source_watch *watch, const struct record_header *record)
{
	if (record->kind == RECORD_MAPPING) {
		take_mapping(watch, (const struct mapping_record *)record);
	} else if (record->kind == RECORD_FORK) {
		take_fork(watch, (const struct fork_record *)record);
	} else if (record->kind == RECORD_EXEC || record->kind == RECORD_JOINED) {
		forget_mappings(watch, record->pid);
		forget_thread_sources(watch->programs, record->pid);
	} else if (record->kind == RECORD_TASK_GAP) {
		take_gap(watch);
	}
}

/* Of the readers that were late, the last speaks for all. */
static void report_limits(struct source_watch *watch, const struct found_sources *found, u64 delay)
{
	const char *delayed = NULL;

	vec_for_each(detection, &found->detections.list) {
		const struct reader_wording *wording = &detection->reader->wording;

		if (detection->refusal)
			append_note(watch->records, "%s%s%s, as %s", wording->refused[0],
				    found->path, wording->refused[1], detection->refusal);
		delayed = detection->layout.size ? wording->delayed : delayed;
	}
	if (!delayed || delay <= NOTABLE_DELAY)
		return;

	auto_free char *note = xasprintf("the first %s of %s %s", format_duration(delay).text,
					 found->path, delayed);

	append_loss(watch->records, LOSS_UNFOLLOWED, 0, note);
}

static void take_answer(struct source_watch *watch, struct found_sources *found)
{
	u64 now = monotonic_now(), delay = 0;
	size_t kept = 0;

	vec_for_each(mapping, &watch->open) {
		if (mapping->file != found->key) {
			watch->open.items[kept++] = *mapping;
			continue;
		}
		install(watch, &found->detections, mapping);
		delay = max_u64(delay,
				now - min_u64(now, max_u64(mapping->time, watch->settled_at)));
	}
	watch->open.count = kept;
	watch->questions--;
	report_limits(watch, found, delay);
	map_put(&watch->files, found->key,
		found->detections.segments.count ? (uintptr_t)found : HAS_NONE);
	if (!found->detections.segments.count)
		found_sources_destroy(found);
}

/* A brief process may be gone before the pipeline comes to its samples. We look ever less often. */
static void read_awaited(struct source_watch *watch)
{
	u64 now = monotonic_now();
	size_t kept = 0;

	vec_for_each(awaited, &watch->awaited) {
		if (now >= awaited->due) {
			if (now > awaited->since + PROCESS_WAITING_TIME ||
			    awaited->reader->read_process(awaited->pid, watch->records))
				continue;
			awaited->due = now + (now - awaited->since);
		}
		watch->awaited.items[kept++] = *awaited;
	}
	watch->awaited.count = kept;
}

void source_watch_follow(struct source_watch *watch, const record_list *records)
{
	vec_for_each(record, records)
		take_record(watch, *record);
	for (struct found_sources *found;
	     watch->questions && (found = source_finder_answer(watch->finder));)
		take_answer(watch, found);
	read_awaited(watch);
	if (!watch->questions && watch->files.count > MAX_KNOWN_FILES)
		forget_files(watch);
}

void source_watch_settle(struct source_watch *watch)
{
	struct pollfd answers = {source_watch_descriptor(watch), POLLIN};
	u64 deadline = monotonic_now() + MAX_SETTLING_TIME;

	for (u64 now; watch->questions && (now = monotonic_now()) < deadline;) {
		poll(&answers, 1, (int)((deadline - now) / NS_PER_MS) + 1);
		source_watch_follow(watch, &(record_list){0});
	}
	watch->settled_at = monotonic_now();
}
