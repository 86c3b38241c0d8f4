#include "pipeline/replay.h"

#include <malloc.h>
#include <sys/stat.h>

#include "os/input_file.h"
#include "os/procfs.h"
#include "recording/archive.h"
#include "recording/reader.h"

#define PROGRESS_EVENTS 4096  /* between two reports of progress */
#define OWN_MEMORY (20 * MIB) /* the program, its libraries, and the batches that are open */
#define LEAST_ROOM (2 * MIB)
#define ROOM_PERCENT 84
#define DIFF_ROOM_PERCENT 28 /* both sides are copied into one catalog, and into two trees each */
#define LARGE_ALLOCATION (256 * KIB)

struct replay {
	const struct replay_request *request;
	struct stream *stream;
	struct reader *reader;
	size_t recording_count;
	VEC(struct import) imports;
	VEC(struct run) runs;
	struct interner identities; /* of the files: device and inode */
	bool is_narrowed;
	struct filter filter;
	const char *timeless_path; /* a file whose samples have no times of their own */
	bool has_times, lacks_times;
	u64 from, to; /* the range of time */
	u64 reached;
	u64 earliest;	/* start of the files that were left unopened, or UINT64_MAX */
	u64 unreadable; /* files in directories */
	struct error first_unreadable;
};

static bool is_repeated(struct replay *replay, int fd)
{
	size_t known = replay->identities.entries.count;
	struct stat status;

	/* The copy of a pipe has no name, and once it is closed its inode may be used again. */
	return !fstat(fd, &status) && status.st_nlink &&
	       interner_add(&replay->identities, (u64[]){status.st_dev, status.st_ino},
			    2 * sizeof(u64)) < known;
}

static bool add_import(struct replay *replay, int fd, enum input_kind kind, struct error *error)
{
	const struct replay_request *request = replay->request;

	vec_push(&replay->imports, {.catalog = &replay->stream->results.catalog,
				    .progress = request->progress,
				    .frequency_hz = request->selection->folded_frequency_hz});

	struct import *import = vec_last(&replay->imports);

	if (!import_file(import, fd, kind, error))
		return false;
	if (import->is_rescaled && request->path_count > 1)
		return error_set(error,
				 "its counts are small fractions, which cannot be merged with "
				 "other files; scale them to whole numbers");
	vec_push(&replay->runs, import->run);
	return true;
}

static bool add_file(struct replay *replay, const char *path, struct error *error)
{
	auto_close int fd = input_file_open(path, error);
	enum input_kind kind;

	if (fd < 0)
		return false;
	if (is_repeated(replay, fd))
		return error_set(error, "%s is given twice, and would count double", path);
	if (!identify_input(fd, &kind, error))
		return error_prefix(error, "%s", path);
	if (kind == INPUT_RECORDING) {
		if (!reader_add(replay->reader, take_fd(&fd), path, error))
			return false;
		vec_push(&replay->runs, reader_file_run(replay->reader, replay->recording_count++));
	} else if (!add_import(replay, fd, kind, error)) {
		return error_prefix(error, "%s", path);
	}
	if (vec_last(&replay->runs)->lacks_timeline)
		replay->timeless_path = path;
	return true;
}

static void add_archived(struct replay *replay, const struct archive *archive, size_t index)
{
	auto_free char *path = archive_path(archive, index);
	struct error error;

	/* Retention may just have deleted it. */
	if (!add_file(replay, path, &error) && !access(path, F_OK) && !replay->unreadable++)
		replay->first_unreadable = error;
}

/* Only the files that can reach into the range are opened. */
static bool add_directory(struct replay *replay, const char *path, struct error *error)
{
	const struct selection *selection = replay->request->selection;
	SCOPED(archive) archive;
	size_t before = replay->runs.count;
	bool is_listed = archive_init(&archive, path, error);
	bool is_alone = replay->request->path_count == 1;
	/* It is 0 unless all files are the daemon's. */
	u64 start = archive.files.count ? archive.files.items->start : 0;
	u64 from = start || selection->from.kind == MOMENT_UNIX
			   ? moment_time(selection->from, is_alone ? start : 0, 0)
			   : 0;
	u64 to = start || selection->to.kind == MOMENT_UNIX
			 ? moment_time(selection->to, start, UINT64_MAX)
			 : UINT64_MAX;

	replay->earliest = min_u64(replay->earliest, start ?: UINT64_MAX);
	for (size_t i = 0; i < archive.files.count; i++)
		if (archive.files.items[i].size &&
		    archive_may_cover(&archive, i, from, add_saturating(to, MAX_EVENT_SPAN)))
			add_archived(replay, &archive, i);
	/* So that the error can say what time there is. */
	for (size_t i = 0;
	     replay->runs.count == before && !replay->unreadable && i < archive.files.count; i++)
		add_archived(replay, &archive, i);
	if (!is_listed || replay->runs.count > before)
		return is_listed;
	return replay->unreadable
		       ? error_set(error, "%s", replay->first_unreadable.message)
		       : error_set(error, "%s is a directory with no .pbpf recordings in it", path);
}

static bool select_times(struct replay *replay, struct error *error)
{
	const struct selection *selection = replay->request->selection;
	struct run all = runs_merged(replay->runs.items, replay->runs.count, 0, UINT64_MAX);
	u64 start = min_u64(all.start_time, replay->earliest);
	u64 from = moment_time(selection->from, start, 0);
	u64 to = moment_time(selection->to, start, UINT64_MAX);
	bool has_range = selection->from.kind || selection->to.kind;

	if (has_range && replay->timeless_path)
		return error_set(error,
				 "%s does not say when each sample was taken, so no range of "
				 "time can be selected from it",
				 replay->timeless_path);
	if (from >= to && selection->from.kind)
		return error_set(error,
				 "the range of time is empty: it starts at %s and ends at %s",
				 format_utc(from).text, format_utc(to).text);
	/* A file from another time says nothing of how the range was recorded. */
	if (has_range)
		vec_keep_if(run, &replay->runs,
			    !run->series || (run->end_time > from && run->start_time < to));
	if (!replay->runs.count && from <= all.end_time && to > start)
		return error_set(
			error,
			"nothing was recorded from %s to %s; the daemon was stopped or paused",
			format_utc(from).text, format_utc(min_u64(to, all.end_time)).text);
	if (from > all.end_time || to <= start || !replay->runs.count)
		return error_set(error,
				 "nothing was recorded in that range of time; the recording "
				 "runs for %s, from %s to %s",
				 format_duration(all.end_time - start).text, format_utc(start).text,
				 format_utc(all.end_time).text);
	replay->stream->results.run = runs_merged(replay->runs.items, replay->runs.count, from, to);
	replay->reached = replay->stream->results.run.start_time;
	replay->from = from;
	replay->to = to;

	/* An event that ends after the range may reach back into it. */
	reader_seek(replay->reader, from,
		    add_saturating(to, run_reaches_back(&all) ? MAX_EVENT_SPAN : 0));
	return results_check_type(&replay->stream->results, error);
}

static void pass_on(struct replay *replay, const struct event *event)
{
	if (event_is(event, IS_SAMPLE)) {
		replay->has_times |= event->value != 0;
		replay->lacks_times |= !event->value && event->count;
	}
	replay->reached = max_u64(replay->reached, min_u64(event->time, replay->to));
	if (!replay->is_narrowed) {
		stream_deliver(replay->stream, event);
		return;
	}

	struct event clipped = *event;

	if (event_clip(&clipped, replay->from, replay->to) || event_names_task(event))
		filter_take(&replay->filter, &clipped);
}

/* Passes on the imports from `*next` on that start by `time`. */
static void pass_on_imports(struct replay *replay, size_t *next, u64 time)
{
	for (; *next < replay->imports.count && replay->imports.items[*next].run.start_time <= time;
	     ++*next) {
		const struct import *import = &replay->imports.items[*next];

		vec_for_each(event, &import->events) {
			event->time = max_u64(import->run.start_time, replay->reached);
			event->source = replay->recording_count + *next;
			pass_on(replay, event);
		}
	}
}

/* It goes by no measurement, as a pusher that starts again must get the same samples. */
static void set_room(struct replay *replay)
{
	u64 cap = replay->request->selection->max_memory;
	u64 taken = OWN_MEMORY + reader_progress(replay->reader).deferred_size;
	u64 percent = replay->request->is_side_of_diff ? DIFF_ROOM_PERCENT : ROOM_PERCENT;

	if (cap)
		replay->stream->trimmer.room =
			max_u64((cap - min_u64(cap, taken)) / 100 * percent, LEAST_ROOM);
}

static bool holds_cap(const struct replay *replay, struct error *error)
{
	u64 cap = replay->request->selection->max_memory;
	u64 to_come = footprint_of_outputs(results_footprint(&replay->stream->results)) *
		      (replay->request->is_side_of_diff ? ROOM_PERCENT / DIFF_ROOM_PERCENT : 1);

	return !cap || resident_size() + to_come <= cap ||
	       error_set(error, "this takes more than --max-memory, even with stacks trimmed; "
				"raise that, or read a shorter range of time");
}

/* Its stack joins the catalog only if it is selected, and only as far as there is room. */
static void pass_on_deferred(struct replay *replay, struct event event)
{
	struct catalog *catalog = &replay->stream->results.catalog;
	bool has_stacks = event_has_thread(&event);

	catalog_begin_pending(catalog);
	event.stack = has_stacks ? reader_stack(replay->reader, event.stack) : 0;
	if (event.peer_stack)
		event.peer_stack = has_stacks ? reader_stack(replay->reader, event.peer_stack) : 0;
	pass_on(replay, &event);
	catalog_drop_pending(catalog);
}

static bool can_continue(const struct replay *replay, struct error *error)
{
	if (replay->has_times && replay->lacks_times)
		return error_set(error,
				 "samples without times cannot be added to samples with times; "
				 "give the folded file's rate with -F HZ");
	return import_has_room(&replay->stream->results.catalog, error) && holds_cap(replay, error);
}

static int compare_starts(const void *left, const void *right)
{
	const struct import *a = left, *b = right;

	return COMPARE(a->run.start_time, b->run.start_time);
}

static bool pass_on_all(struct replay *replay, struct error *error)
{
	u64 cap = replay->request->selection->max_memory, count = 0;
	size_t next_import = 0;

	if (cap) {
		/* Or glibc would keep the memory of the tables that have doubled. */
		mallopt(M_MMAP_THRESHOLD, LARGE_ALLOCATION);
		replay->stream->results.max_memory = cap;
		reader_defer_stacks(replay->reader);
		set_room(replay);
	}
	vec_sort(&replay->imports, compare_starts);
	for (const struct event *event; (event = reader_next(replay->reader));) {
		pass_on_imports(replay, &next_import, event->time);
		if (cap)
			pass_on_deferred(replay, *event);
		else
			pass_on(replay, event);
		if (++count % PROGRESS_EVENTS)
			continue;

		struct reader_progress progress = reader_progress(replay->reader);

		progress_report(replay->request->progress, progress.bytes_done,
				progress.bytes_total);
		set_room(replay);
		if (!can_continue(replay, error))
			return false;
	}
	pass_on_imports(replay, &next_import, UINT64_MAX);
	return can_continue(replay, error);
}

PRINTF_LIKE(2, 3) static void add_note(struct replay *replay, const char *format, ...)
{
	struct event note = {replay->reached, .kind = EVENT_NOTE};
	char text[2 * MAX_STRING_SIZE]; /* the catalog cuts it at a whole character */

	FORMAT_INTO(text, format);
	note.text = catalog_add_string(&replay->stream->results.catalog, text);
	stream_deliver(replay->stream, &note);
}

static bool runs_record_alike(const struct replay *replay)
{
	const struct run *merged = &replay->stream->results.run;

	vec_for_each(run, &replay->runs)
		for_each_feature(feature)
			if (run->is_whole_host != merged->is_whole_host ||
			    run_modes(run, feature) != run_modes(merged, feature))
				return false;
	return true;
}

static void note_what_was_left_out(struct replay *replay)
{
	struct reader_progress progress = reader_progress(replay->reader);
	auto_free char *conditions = selection_describe(replay->request->selection);

	if (!runs_record_alike(replay))
		add_note(replay, "not all of the files recorded the same things, so some "
				 "figures cover only part of the time");
	if (replay->unreadable)
		add_note(replay, "skipped %s file%s that cannot be read, such as %s",
			 format_count(replay->unreadable).text, plural(replay->unreadable),
			 replay->first_unreadable.message);
	if (progress.unknown_events)
		add_note(replay, "skipped %s event%s of a kind that only a newer profbpf knows",
			 format_count(progress.unknown_events).text,
			 plural(progress.unknown_events));
	if (progress.stray_bytes)
		add_note(replay,
			 "skipped %s byte%s that belong to no batch; recordings are "
			 "merged by naming each, not by joining them",
			 format_count(progress.stray_bytes).text, plural(progress.stray_bytes));
	if (*conditions && !replay->filter.samples_seen)
		add_note(replay, "selected by %s", conditions);
	else if (*conditions)
		add_note(replay, "selected %s of %s samples, by %s",
			 format_count(replay->stream->results.samples.total.count).text,
			 format_count(replay->filter.samples_seen).text, conditions);
}

static bool run_replay(struct replay *replay, struct error *error)
{
	const struct replay_request *request = replay->request;

	if (request->path_count > MAX_MERGED_FILES)
		return error_set(error, "at most %u files can be read at once", MAX_MERGED_FILES);
	for (size_t i = 0; i < request->path_count; i++)
		if (!(is_directory(request->paths[i]) ? add_directory
						      : add_file)(replay, request->paths[i], error))
			return false;
	if (!select_times(replay, error) || !pass_on_all(replay, error) ||
	    !results_check_type(&replay->stream->results, error))
		return false;
	scale_for_idle_intervals(&replay->stream->results);
	note_what_was_left_out(replay);
	if (request->stray_bytes)
		*request->stray_bytes = reader_progress(replay->reader).stray_bytes;
	return true;
}

bool replay(const struct replay_request *request, struct stream *stream, struct error *error)
{
	const struct selection *selection = request->selection;
	struct replay state = {
		.request = request,
		.stream = stream,
		.reader = reader_create(&stream->results.catalog),
		.is_narrowed = selection_narrows(selection),
		.filter = {selection, stream},
		.earliest = UINT64_MAX,
	};
	bool succeeded = run_replay(&state, error);

	reader_destroy(state.reader);
	vec_for_each(import, &state.imports)
		vec_deinit(&import->events);
	vec_deinit(&state.imports);
	vec_deinit(&state.runs);
	interner_deinit(&state.identities);
	filter_deinit(&state.filter);
	return succeeded;
}
