#include "cli/report_check.h"

#include "analysis/facts.h"
#include "base/text.h"
#include "base/units.h"
#include "recording/archive.h"

static void print_contents(const struct results *results)
{
	u64 samples = results->samples.total.count;
	struct remarks remarks;

	remarks_init(&remarks, results);
	printf("%s sample%s%s%s", format_count(samples).text, plural(samples),
	       buffer_string(&remarks.span_counts), buffer_string(&remarks.other_counts));
	remarks_deinit(&remarks);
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

static bool check_file(const char *path)
{
	static const struct selection everything;
	struct stream stream;
	struct error error;
	u64 stray_bytes = 0;
	struct replay_request request = {&path, 1, &everything, .stray_bytes = &stray_bytes};
	auto_buffer struct buffer faults = {0};
	bool is_whole = false;

	stream_init(&stream);
	for_each_feature(feature)
		if (feature->analyzer && feature->analyzer->create_checker)
			stream_add_sink(&stream, feature->analyzer->create_checker(&stream.results,
										   &faults));
	if (load_request(request, &stream, &error)) {
		is_whole = print_verdict(path, &stream.results, stray_bytes);
		is_whole &= stream_finish(&stream, &error);
		fputs(buffer_string(&faults), stdout);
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
