#include "output/text/run.h"

#include "analysis/blind_spots.h"
#include "analysis/build_names.h"
#include "analysis/lower_bounds.h"
#include "analysis/rests.h"
#include "base/text.h"
#include "base/units.h"
#include "features/calls/text_calls.h"
#include "features/coroutines/sections.h"
#include "features/heap/text_heap.h"
#include "output/summary_formats.h"

#define FEW_SAMPLES 100
#define NOTABLE_UNNAMED_SHARE 0.1

static const char *duration_or_zero(struct label *storage, u64 ns)
{
	*storage = format_duration(ns);
	return ns ? storage->text : "0 s";
}

static void print_cpu_total(FILE *out, const struct summary *summary)
{
	const struct results *results = summary->results;
	const struct run *run = &results->run;
	struct weight total = results->cpu.total;
	u64 duration = run_duration(run);

	if (!profile_has_times(&results->cpu)) {
		fprintf(out, "%s sample%s, without times; -F HZ gives a folded file's rate\n",
			format_count(total.count).text, plural(total.count));
		return;
	}
	fprintf(out, "%s of CPU", total.count ? format_duration(total.amount).text : "0 s");
	if (duration)
		fprintf(out, " in %s (%.2f cores)", format_duration(duration).text,
			(double)total.amount / (double)duration);
	fprintf(out, ", from %s sample%s", format_count(total.count).text, plural(total.count));
	if (run->frequency_hz)
		fprintf(out, " at %u Hz", run->frequency_hz);
	fputc('\n', out);
	if (run->is_whole_host && duration)
		fprintf(out, "Idle, and not counted below: %.2f cores\n",
			(double)results->idle_ns / (double)duration);
}

static void print_wait_totals(FILE *out, const struct summary *summary)
{
	const struct results *results = summary->results;
	const struct profile *waits = results->waits.by_kind;
	struct label storage;

	fprintf(out, "Off the CPU, over all threads: %s blocked",
		duration_or_zero(&storage, waits[WAIT_BLOCKED].total.amount));
	fprintf(out, ", %s in the run queue",
		duration_or_zero(&storage, waits[WAIT_RUN_QUEUE].total.amount));
	if (waits[WAIT_THROTTLED].total.count)
		fprintf(out, ", %s throttled",
			format_duration(waits[WAIT_THROTTLED].total.amount).text);
	if (results->run.lacks_cpu && run_duration(&results->run))
		fprintf(out, ", in %s", format_duration(run_duration(&results->run)).text);
	fputc('\n', out);
}

static void print_call_totals(FILE *out, const struct summary *summary)
{
	const struct results *results = summary->results;
	const struct run *run = &results->run;
	u64 calls = calls_count(&results->calls, EVENT_CALL),
	    zones = calls_count(&results->calls, EVENT_ZONE);

	fputs("Traced", out);
	if (run->has_calls)
		fprintf(out, " %s call%s%s", format_count(calls).text, plural(calls),
			run->has_zones ? " and" : "");
	if (run->has_zones)
		fprintf(out, " %s zone%s", format_count(zones).text, plural(zones));
	if (!run_has_profile(run) && run_duration(run))
		fprintf(out, " in %s", format_duration(run_duration(run)).text);
	fputc('\n', out);
}

static void print_coroutine_totals(FILE *out, const struct summary *summary)
{
	const struct results *results = summary->results;
	u64 finished = 0, exec_ns = 0;
	struct label storage;

	vec_for_each(row, &results->coroutines.rows) {
		finished = add_saturating(finished, finished_of(row));
		exec_ns = add_saturating(exec_ns, row->sums[SUM_EXEC]);
	}
	fprintf(out, "Coroutines ran for %s%s, and %s finished\n",
		calls_are_estimated(&results->calls) ? "about " : "",
		duration_or_zero(&storage, exec_ns), format_count(finished).text);
}

void print_run_heading(FILE *out, const struct summary *summary)
{
	const struct results *results = summary->results;
	auto_free char *rests = describe_rests(&results->run);

	if (results->run.target) {
		text_print(out, catalog_string(&results->catalog, results->run.target));
		fputc('\n', out);
	}
	if (results->run.exit_status) {
		auto_free char *status = describe_exit_status(&results->run);

		fprintf(out, "The command ended with %s\n", status);
	}
	if (!results->run.lacks_cpu)
		print_cpu_total(out, summary);
	if (results->run.has_waits)
		print_wait_totals(out, summary);
	if (results->run.alloc_modes)
		print_heap_totals(out, results);
	if (results->run.has_coroutines)
		print_coroutine_totals(out, summary);
	if (results->run.has_calls || results->run.has_zones)
		print_call_totals(out, summary);
	if (totals_are_lower_bounds(results))
		fputs("These totals are lower bounds; see Lost, below\n", out);
	if (rests)
		fprintf(out, "Note: %s\n", rests);
	if (results->run.skipped_ns)
		fprintf(out, "Not kept, %s: %s\n",
			results->run.has_gaps ? "by --start-at or --keep-last"
					      : "as profbpf was suspended",
			format_duration(results->run.skipped_ns).text);
}

static void print_reasons(FILE *out, const u64 ends[STACK_END_LIMIT], struct label (*format)(u64))
{
	for (enum stack_end end = 0; end < STACK_END_LIMIT; end++)
		if (end != STACK_COMPLETE && ends[end])
			fprintf(out, "  %9s  %s\n", format(ends[end]).text,
				stack_end_name(end)->meaning);
}

static void print_stack_ends(FILE *out, const struct summary *summary)
{
	const struct results *results = summary->results;
	const u64 *ends = results->quality.stack_ends, *wait_ends = results->quality.wait_ends;
	u64 samples = results->cpu.total.count, waited = waits_total(&results->waits);
	u64 blocks = results->heap.stacks;

	if (ends[STACK_END_UNKNOWN] != samples) {
		fprintf(out, "Stacks: %s complete (%s of %s), %s unwound in BPF\n",
			format_share(ends[STACK_COMPLETE], samples).text,
			format_count(ends[STACK_COMPLETE]).text, format_count(samples).text,
			format_share(results->quality.unwound_in_bpf, samples).text);
		print_reasons(out, ends, format_count);
	}
	if (waited) {
		fprintf(out, "Stacks off the CPU: complete for %s of that time\n",
			format_share(wait_ends[STACK_COMPLETE], waited).text);
		print_reasons(out, wait_ends, format_duration);
	}
	if (blocks) {
		fprintf(out, "Stacks of allocations: %s complete\n",
			format_share(results->heap.stack_ends[STACK_COMPLETE], blocks).text);
		print_reasons(out, results->heap.stack_ends, format_count);
	}
}

/* An empty section is left out, unless it is the view. */
static bool is_on_show(const struct summary *summary, const struct blind_spot *spot)
{
	bool is_shown = false;

	for (const struct section *section = summary_sections; section->name; section++) {
		struct table table;

		if (!is_listed(spot->sections, section->name) ||
		    !summary_shows(summary, section, true))
			continue;
		summary_table(summary, section, &table);
		is_shown |= summary->options->view || table_rows(&table) ||
			    section->fill == fill_coroutines;
		table_deinit(&table);
	}
	return is_shown;
}

static void list_blind_spots(struct buffer *lines, const struct summary *summary)
{
	blind_spot_list spots = find_blind_spots(summary->results);

	vec_for_each(spot, &spots)
		if (is_on_show(summary, spot))
			buffer_format(lines, "  %9s  %s\n", format_blind_spot(spot).text,
				      spot->meaning);
	vec_deinit(&spots);
}

static void print_losses(FILE *out, const struct summary *summary)
{
	const struct results *results = summary->results;
	const struct run *run = &results->run;
	u64 broken = stacks_without_callers(results);
	auto_buffer struct buffer spots = {0};

	list_blind_spots(&spots, summary);
	if (!results_lost(results) && !spots.size && !broken && !run->truncated &&
	    !run->damaged_batches) {
		fputs(run->lacks_timeline ? "Lost: not known, as other tools' formats do not say\n"
					  : "Lost: nothing\n",
		      out);
		return;
	}
	fputs("Lost, so the marked figures may be too low:\n", out);
	for (enum loss_cause cause = 0; cause < LOSS_CAUSE_LIMIT; cause++)
		if (results->quality.lost[cause])
			fprintf(out, "  %9s  %s\n", format_count(results->quality.lost[cause]).text,
				loss_cause_name(cause)->meaning);
	if (broken)
		fprintf(out, "  %9s  " WITHOUT_CALLERS "\n", format_count(broken).text);
	fputs(buffer_string(&spots), out);
	if (run->damaged_batches)
		fprintf(out,
			"  %9s  damaged batch%s skipped; names defined there show as [unknown]\n",
			format_count(run->damaged_batches).text,
			run->damaged_batches == 1 ? "" : "es");
	if (run->truncated)
		fprintf(out, "  %9s  that came later, as the recording was cut short\n", "all");
}

static void print_unnamed(FILE *out, const struct summary *summary)
{
	const struct call_tree *tree = &summary->tree;
	u64 whole = tree->nodes.items[0].total.amount, most = 0;
	struct map by_module = {0};
	const char *worst = NULL;

	vec_for_each(function, &tree->functions) {
		if (!function->self.amount || !offset_in_name(function->name))
			continue;

		u64 key = (uintptr_t)function->module;
		u64 sum = add_saturating(map_get(&by_module, key), function->self.amount);

		map_put(&by_module, key, sum);
		worst = sum > most ? function->module : worst;
		most = max_u64(most, sum);
	}
	map_deinit(&by_module);
	if (!worst || (double)most < NOTABLE_UNNAMED_SHARE * (double)whole)
		return;
	fprintf(out, "Note: %s is in functions of ", format_share(most, whole).text);
	text_print(out, worst);
	fputs(" that have no names; record with its debug package installed, or with --debug-dir "
	      "or --debuginfod\n",
	      out);
}

static void print_notes(FILE *out, const struct summary *summary)
{
	const struct results *results = summary->results;
	u64 samples = results->cpu.total.count, late = results->quality.late;

	if (late)
		fprintf(out, "Note: %s sample%s arrived out of order; all are counted\n",
			format_count(late).text, plural(late));
	if (results->quality.largest_scaled_wait)
		fprintf(out,
			"Note: under load, waits shorter than %s were sampled, so their "
			"times are estimates\n",
			format_duration(results->quality.largest_scaled_wait).text);
	if (results->quality.missed_by_stream)
		fprintf(out, "Note: " MISSED_BY_STREAM "\n",
			format_count(results->quality.missed_by_stream).text);
	if (samples && samples < FEW_SAMPLES && !results->run.lacks_timeline)
		fputs("Note: so few samples give only rough shares; run longer, or raise -F\n",
		      out);
	print_unnamed(out, summary);
	vec_for_each(note, &results->quality.notes) {
		fputs("Note: ", out);
		text_print(out, catalog_string(&results->catalog, *note));
		fputc('\n', out);
	}
}

void print_run_quality(FILE *out, const struct summary *summary)
{
	print_stack_ends(out, summary);
	print_losses(out, summary);
	print_heap_quality(out, summary->results);
	print_probe_costs(out, summary->results);
	print_notes(out, summary);
}
