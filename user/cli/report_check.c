#include "cli/report_check.h"

#include "base/text.h"
#include "base/units.h"

static void print_contents(const struct results *results)
{
	u64 samples = results->cpu.total.count;

	printf("%s sample%s", format_count(samples).text, plural(samples));
	for (enum event_kind kind = EVENT_CALL; kind <= EVENT_FRAME; kind++) {
		u64 count = calls_count(&results->calls, kind);

		if (count)
			printf(", %s %s%s", format_count(count).text, event_kind_key(kind),
			       plural(count));
	}
	if (run_duration(&results->run))
		printf(" in %s", format_duration(run_duration(&results->run)).text);
	putchar('\n');
}

static bool print_verdict(const char *path, const struct results *results, u64 stray_bytes)
{
	const struct run *run = &results->run;
	u64 damaged = results->quality.lost[LOSS_DAMAGED_BATCH];
	u64 dropped = results_lost(results) - damaged;
	bool is_damaged = run->damaged_batches || stray_bytes;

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
	if (dropped)
		printf("  %s event%s lost while recording, which is no fault of the file\n",
		       format_count(dropped).text, dropped == 1 ? " was" : "s were");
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
	bool is_whole = false;

	stream_init(&stream);
	if (load_request(request, &stream, &error))
		is_whole = print_verdict(path, &stream.results, stray_bytes);
	else
		fail_with(&error);
	stream_deinit(&stream);
	return is_whole;
}

int check_files(const char *const *paths, size_t count)
{
	struct error error;
	bool all_whole = true;

	for (size_t i = 0; i < count; i++) {
		all_whole &= check_file(paths[i]);
		if (fflush(stdout)) {
			error_errno(&error, "cannot write standard output");
			return fail_with(&error);
		}
	}
	return all_whole ? EXIT_DONE : EXIT_FAILED;
}
