#include "collect/source_watch.h"

#include <bpf/bpf.h>
#include <poll.h>

#include "base/units.h"
#include "collect/source_finder.h"
#include "collect/target_map.h"
#include "collect/task_records.h"
#include "runtimes/otel/context.h"

#define MAX_KNOWN_FILES 16384
#define MAX_SETTLING_TIME (2 * NS_PER_SECOND)
#define NOTABLE_DELAY (50 * NS_PER_MS)
#define CONTEXT_WAITING_TIME (5 * NS_PER_SECOND)

/* In `files`, in place of a struct found_sources. */
enum { HAS_NONE = 1, IS_ASKED };

/* Of a file that has not been looked into yet. */
struct open_mapping {
	u64 file;
	u32 pid;
	u64 time, start, size, offset;
};

/* A process that is expected to publish OpenTelemetry's context. */
struct awaited_context {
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
	VEC(struct awaited_context) awaited;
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

static void add_source(struct thread_sources *sources, struct label_source source)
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

static void install(struct source_watch *watch, const struct file_sources *in_file,
		    const struct open_mapping *mapping)
{
	struct thread_sources sources = {.as_of = mapping->time};
	u64 address;

	if (!segments_address_of(&in_file->segments, mapping->offset, mapping->size, &address))
		return;
	find_thread_sources(watch->programs, mapping->pid, &sources);
	vec_for_each(label, &in_file->labels) {
		struct label_source source = *label;

		source.location += source.model == TLS_FIXED ? 0 : mapping->start - address;
		add_source(&sources, source);
		if (source.format == LABELS_OTEL)
			vec_push(&watch->awaited, {mapping->pid, monotonic_now()});
	}

	struct runtime_source *runtime = runtime_source_for(&sources, PYTHON_FRAMES);

	if (runtime && in_file->python.minor) {
		struct python_source *python = (void *)runtime->layout;

		runtime->kind = PYTHON_FRAMES;
		*python = in_file->python;
		python->first_interpreter += mapping->start - address;
		python->prologue.start += mapping->start - address;
	}
	if (bpf_map_update_elem(programs_descriptors(watch->programs)->thread_sources,
				&mapping->pid, &sources, BPF_ANY))
		append_loss(watch->records, LOSS_UNFOLLOWED, mapping->pid,
			    "some processes show no labels or Python frames, as the kernel had no "
			    "room to note where those are");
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
		install(watch, &((const struct found_sources *)(uintptr_t)known)->sources,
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

static void tell_of_delay(struct source_watch *watch, const struct found_sources *found, u64 delay)
{
	bool is_python = found->sources.python.minor;
	auto_free char *note =
		xasprintf("the first %s of %s %s", format_duration(delay).text, found->path,
			  is_python ? "have no Python frames" : "count as unlabelled");

	if (is_python || found->sources.labels.count)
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
		install(watch, &found->sources, mapping);
		delay = max_u64(delay,
				now - min_u64(now, max_u64(mapping->time, watch->settled_at)));
	}
	watch->open.count = kept;
	watch->questions--;
	if (found->sources.label_refusal)
		append_note(watch->records, "the labels of %s are not read, as %s", found->path,
			    found->sources.label_refusal);
	if (found->sources.python_refusal)
		append_note(watch->records, "%s shows only its native frames, as %s", found->path,
			    found->sources.python_refusal);
	if (delay > NOTABLE_DELAY)
		tell_of_delay(watch, found, delay);
	map_put(&watch->files, found->key,
		has_sources(&found->sources) ? (uintptr_t)found : HAS_NONE);
	if (!has_sources(&found->sources))
		found_sources_destroy(found);
}

static bool pass_context_on(struct source_watch *watch, u32 pid, u64 now)
{
	auto_buffer struct buffer message = {0};
	struct otel_context_record record = {{now, .pid = pid, .tid = pid}};

	if (!otel_context_read(pid, &message))
		return false;
	if (message.size && message.size <= sizeof(record.message)) {
		record.size = message.size;
		memcpy(record.message, message.data, message.size);
		append_record(watch->records, &record.header, RECORD_OTEL_CONTEXT, sizeof(record));
	}
	return true;
}

/* A brief process may be gone before the pipeline comes to its samples. We look ever less often. */
static void look_for_contexts(struct source_watch *watch)
{
	u64 now = monotonic_now();
	size_t kept = 0;

	vec_for_each(awaited, &watch->awaited) {
		if (now >= awaited->due) {
			if (now > awaited->since + CONTEXT_WAITING_TIME ||
			    pass_context_on(watch, awaited->pid, now))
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
	look_for_contexts(watch);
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
