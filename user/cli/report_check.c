#include "cli/report_check.h"

#include "base/text.h"
#include "base/units.h"
#include "features/calls/calls.h"
#include "features/heap/check.h"
#include "features/heap/heap.h"
#include "features/zones/events.h"
#include "recording/archive.h"

static void print_contents(const struct results *results)
{
	u64 samples = results->samples.total.count;

	printf("%s sample%s", format_count(samples).text, plural(samples));
	for (enum event_kind kind = EVENT_CALL; kind <= EVENT_FRAME; kind++) {
		u64 count = calls_count(calls_of(results), kind);

		if (count)
			printf(", %s %s%s", format_count(count).text, event_types[kind].key,
			       plural(count));
	}
	if (run_alloc_modes(&results->run))
		printf(", %s allocation%s", format_count(heap_of(results)->stacks).text,
		       plural(heap_of(results)->stacks));
	if (run_duration(&results->run))
		printf(" in %s", format_duration(run_duration(&results->run)).text);
	putchar('\n');
}

static bool print_verdict(const char *path, const struct results *results, u64 stray_bytes)
{
	const struct run *run = &results->run;
	u64 damaged = results->quality.lost[LOSS_DAMAGED_BATCH];
	bool is_damaged =
		run->damaged_batches || stray_bytes || results->quality.lost[LOSS_STRAY_LINE];

	text_print(stdout, path);
	printf(": %s; ", is_damaged ? "damaged" : run->truncated ? "cut short" : "whole");
	print_contents(results);
	if (run->damaged_batches)
		printf("  %s damaged batch%s with %s event%s; names defined there show as "
		       "[unknown]\n",
		       format_count(run->damaged_batches).text,
		       run->damaged_batches == 1 ? "" : "es", format_count(damaged).text,
		       plural(damaged));
	if (run->truncated)
		printf("  all after %s is missing, as the recording was cut short\n",
		       format_utc(run->end_time).text);
	for (enum loss_cause cause = 0; cause < LOSS_CAUSE_LIMIT; cause++)
		if (results->quality.lost[cause] && cause != LOSS_DAMAGED_BATCH &&
		    cause != LOSS_STRAY_LINE)
			printf("  lost while recording, which is no fault of the file: %s %s\n",
			       format_count(results->quality.lost[cause]).text,
			       loss_cause_name(cause)->meaning);
	vec_for_each(note, &results->quality.notes) {
		fputs("  note: ", stdout);
		text_print(stdout, catalog_string(&results->catalog, *note));
		putchar('\n');
	}
	return !is_damaged && !run->truncated;
}

struct checking_sink {
	struct sink sink;
	struct heap_check check;
};

static bool check_event(struct sink *sink, const struct event *event, struct error *error)
{
	heap_check_take(&container_of(sink, struct checking_sink, sink)->check, event);
	return true;
}

static void destroy_check(struct sink *sink)
{
	heap_check_deinit(&container_of(sink, struct checking_sink, sink)->check);
}

static void print_caller(const char *before, const struct catalog *catalog, u32 stack)
{
	const struct frame *frame =
		innermost_frame_of(catalog, allocating_caller(catalog, stack, 0));

	fputs(before, stdout);
	text_print(stdout, frame_name(catalog, frame));
	if (frame->file) {
		fputs(" at ", stdout);
		text_print(stdout, catalog_string(catalog, frame->file));
		printf(":%u", frame->line);
	}
	putchar('\n');
}

/* Returns whether the heap is sound, as far as can be told. */
static bool print_faults(const struct results *results, const struct heap_check *check)
{
	bool is_unsure = results_doubt_leaks(results) || results_miss_frees(results);

	if (!check->faults.count)
		return true;
	printf("  %s double free%s, and %s overlapping block%s%s\n",
	       format_count(check->double_frees).text, plural(check->double_frees),
	       format_count(check->overlaps).text, plural(check->overlaps),
	       is_unsure ? "; events are missing, which can look the same" : "");
	vec_for_each(fault, &check->faults) {
		printf("  %s of 0x%" PRIx64 " at %.6f s, in thread %u of process %u\n",
		       fault->is_double_free ? "double free" : "overlap", fault->address,
		       (double)(fault->time - min_u64(fault->time, results->run.start_time)) / 1e9,
		       fault->tid, fault->pid);
		print_caller(fault->is_double_free ? "    freed again in " : "    allocated in ",
			     &results->catalog, fault->stack);
		print_caller(fault->is_double_free ? "    allocated in " : "    over a block from ",
			     &results->catalog, fault->other_stack);
	}
	return is_unsure;
}

static bool check_file(const char *path)
{
	static const struct selection everything;
	struct stream stream;
	struct error error;
	u64 stray_bytes = 0;
	struct replay_request request = {&path, 1, &everything, .stray_bytes = &stray_bytes};
	struct checking_sink checking = {{check_event, .destroy = destroy_check}};
	bool is_whole = false;

	stream_init(&stream);
	stream_add_sink(&stream, &checking.sink);
	if (load_request(request, &stream, &error)) {
		is_whole = print_verdict(path, &stream.results, stray_bytes);
		is_whole &= print_faults(&stream.results, &checking.check);
	} else {
		fail_with(&error);
	}
	stream_deinit(&stream);
	return is_whole;
}

static bool check_directory(const char *path)
{
	struct archive archive;
	bool all_whole = archive_init(&archive, path, NULL) && archive.files.count;

	for (size_t i = 0; i < archive.files.count; i++) {
		auto_free char *file = archive_path(&archive, i);

		all_whole &= check_file(file);
	}
	if (!archive.files.count)
		check_file(path); /* which says why */
	archive_deinit(&archive);
	return all_whole;
}

int check_files(const char *const *paths, size_t count)
{
	struct error error;
	bool all_whole = true;

	for (size_t i = 0; i < count; i++) {
		all_whole &= (is_directory(paths[i]) ? check_directory : check_file)(paths[i]);
		if (fflush(stdout)) {
			error_errno(&error, "cannot write standard output");
			return fail_with(&error);
		}
	}
	return all_whole ? EXIT_DONE : EXIT_FAILED;
}
