#include "collect/label_watch.h"

#include <bpf/bpf.h>
#include <poll.h>

#include "base/units.h"
#include "collect/label_finder.h"
#include "collect/target_map.h"
#include "collect/task_records.h"

#define MAX_KNOWN_FILES 16384
#define MAX_SETTLING_TIME (2 * NS_PER_SECOND)
#define NOTABLE_DELAY (50 * NS_PER_MS)

/* In `files`, in place of a struct found_labels. */
enum { HAS_NONE = 1, IS_ASKED };

/* Of a file that has not been looked into yet. */
struct open_mapping {
	u64 file;
	u32 pid;
	u64 time, start, size, offset;
};

struct label_watch {
	struct programs *programs;
	struct label_finder *finder;
	struct buffer *records;
	struct map files; /* by key */
	size_t questions; /* without an answer */
	VEC(struct open_mapping) open;
	u64 settled_at;
};

struct label_watch *label_watch_create(struct programs *programs, u64 read_limit,
				       struct buffer *records, struct error *error)
{
	struct label_finder *finder = label_finder_create(read_limit, error);
	struct label_watch *watch = finder ? NEW(struct label_watch) : NULL;

	if (watch)
		*watch = (struct label_watch){programs, finder, records, .settled_at = UINT64_MAX};
	return watch;
}

static void forget_files(struct label_watch *watch)
{
	map_for_each(slot, &watch->files)
		if (slot->value > IS_ASKED)
			found_labels_destroy(map_slot_pointer(slot));
	map_deinit(&watch->files);
}

void label_watch_destroy(struct label_watch *watch)
{
	if (!watch)
		return;
	label_finder_destroy(watch->finder);
	forget_files(watch);
	vec_deinit(&watch->open);
	free(watch);
}

int label_watch_descriptor(const struct label_watch *watch)
{
	return label_finder_descriptor(watch->finder);
}

bool find_label_sources(const struct programs *programs, u32 pid, struct label_sources *sources)
{
	return !bpf_map_lookup_elem(programs_descriptors(programs)->label_sources, &pid, sources);
}

void forget_label_sources(struct programs *programs, u32 pid)
{
	bpf_map_delete_elem(programs_descriptors(programs)->label_sources, &pid);
}

static void add_source(struct label_sources *sources, struct label_source source)
{
	for (size_t i = 0; i < sources->count; i++)
		if (!memcmp(&sources->list[i], &source, sizeof(source)))
			return;
	/*
	 * So many come only from libraries that are loaded again and again. The first is the
	 * program's.
	 */
	if (sources->count == MAX_LABEL_SOURCES)
		memmove(sources->list + 1, sources->list + 2,
			(--sources->count - 1) * sizeof(source));
	sources->list[sources->count++] = source;
}

static void install(struct label_watch *watch, const struct file_labels *labels,
		    const struct open_mapping *mapping)
{
	struct label_sources sources = {.as_of = mapping->time};
	u64 address;

	if (!segments_address_of(&labels->segments, mapping->offset, mapping->size, &address))
		return;
	find_label_sources(watch->programs, mapping->pid, &sources);
	vec_for_each(in_file, &labels->sources) {
		struct label_source source = *in_file;

		source.location += source.model == TLS_FIXED ? 0 : mapping->start - address;
		add_source(&sources, source);
	}
	bpf_map_update_elem(programs_descriptors(watch->programs)->label_sources, &mapping->pid,
			    &sources, BPF_ANY);
}

static void take_mapping(struct label_watch *watch, const struct mapping_record *record)
{
	const struct mapped_file *file = record->file;

	if (!file || file->handle < 0 || file->is_vdso)
		return;

	struct open_mapping mapping = {
		file->key,     record->header.pid,	    record->header.time,
		record->start, record->end - record->start, record->offset};
	u64 known = map_get(&watch->files, file->key);

	if (!known) {
		label_finder_ask(watch->finder, file);
		map_put(&watch->files, file->key, known = IS_ASKED);
		watch->questions++;
	}
	if (known == IS_ASKED)
		vec_push(&watch->open, mapping);
	else if (known != HAS_NONE)
		install(watch, &((const struct found_labels *)(uintptr_t)known)->labels, &mapping);
}

static void forget_mappings(struct label_watch *watch, u32 pid)
{
	size_t kept = 0;

	vec_for_each(mapping, &watch->open)
		if (mapping->pid != pid)
			watch->open.items[kept++] = *mapping;
	watch->open.count = kept;
}

static void take_fork(struct label_watch *watch, const struct fork_record *fork)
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
static void take_gap(struct label_watch *watch)
{
	struct id_list pids = {0};

	list_targets(watch->programs, &pids);
	vec_for_each(pid, &pids)
		forget_label_sources(watch->programs, *pid);
	vec_deinit(&pids);
	watch->open.count = 0;
}

static void take_record(struct label_watch *watch, const struct record_header *record)
{
	if (record->kind == RECORD_MAPPING) {
		take_mapping(watch, (const struct mapping_record *)record);
	} else if (record->kind == RECORD_FORK) {
		take_fork(watch, (const struct fork_record *)record);
	} else if (record->kind == RECORD_EXEC || record->kind == RECORD_JOINED) {
		forget_mappings(watch, record->pid);
		forget_label_sources(watch->programs, record->pid);
	} else if (record->kind == RECORD_TASK_GAP) {
		take_gap(watch);
	}
}

static void take_answer(struct label_watch *watch, struct found_labels *found)
{
	u64 now = monotonic_now(), delay = 0;
	size_t kept = 0;

	vec_for_each(mapping, &watch->open) {
		if (mapping->file != found->key) {
			watch->open.items[kept++] = *mapping;
			continue;
		}
		install(watch, &found->labels, mapping);
		delay = max_u64(delay,
				now - min_u64(now, max_u64(mapping->time, watch->settled_at)));
	}
	watch->open.count = kept;
	watch->questions--;
	if (found->labels.refusal)
		append_note(watch->records, "the labels of %s are not read, as %s", found->path,
			    found->labels.refusal);
	if (found->labels.sources.count && delay > NOTABLE_DELAY)
		append_note(watch->records, "the first %s of %s count as unlabelled",
			    format_duration(delay).text, found->path);
	map_put(&watch->files, found->key,
		found->labels.sources.count ? (uintptr_t)found : HAS_NONE);
	if (!found->labels.sources.count)
		found_labels_destroy(found);
}

void label_watch_follow(struct label_watch *watch, const record_list *records)
{
	vec_for_each(record, records)
		take_record(watch, *record);
	for (struct found_labels *found;
	     watch->questions && (found = label_finder_answer(watch->finder));)
		take_answer(watch, found);
	if (!watch->questions && watch->files.count > MAX_KNOWN_FILES)
		forget_files(watch);
}

void label_watch_settle(struct label_watch *watch)
{
	struct pollfd answers = {label_watch_descriptor(watch), POLLIN};
	u64 deadline = monotonic_now() + MAX_SETTLING_TIME;

	for (u64 now; watch->questions && (now = monotonic_now()) < deadline;) {
		poll(&answers, 1, (int)((deadline - now) / NS_PER_MS) + 1);
		label_watch_follow(watch, &(record_list){0});
	}
	watch->settled_at = monotonic_now();
}
