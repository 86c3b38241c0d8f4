#include "analysis/build_names.h"
#include "analysis/lower_bounds.h"
#include "base/text.h"

#define AMOUNT_LINE "  %9s  %s\n"
#define NAMES_UNKNOWN " skipped; names defined there show as [unknown]"
#define FEW_SAMPLES 100
#define NOTABLE_UNNAMED_SHARE 0.1

void add_remark(struct buffer *lines, const char *words, const char *text)
{
	if (!text)
		return;
	buffer_text(lines, words);
	text_append_printable(lines, text);
	buffer_text(lines, "\n");
}

void add_stack_ends_remarks(struct buffer *lines, const u64 ends[STACK_END_LIMIT],
			    struct caption (*format)(u64))
{
	for (enum stack_end end = 0; end < STACK_END_LIMIT; end++)
		if (end != STACK_COMPLETE && ends[end])
			buffer_format(lines, AMOUNT_LINE, format(ends[end]).text,
				      stack_end_name(end)->meaning);
}

void remarks_init(struct remarks *remarks, const struct results *results)
{
	*remarks = (struct remarks){0};
	for_each_summarizer(feature, summarizer)
		if (summarizer->list_remarks && run_has(&results->run, feature))
			summarizer->list_remarks(results, remarks);
}

void remarks_deinit(struct remarks *remarks)
{
	for (size_t at = 0; at < offsetof(struct remarks, expects_windows);
	     at += sizeof(struct buffer))
		buffer_deinit((struct buffer *)((char *)remarks + at));
}

static void describe_heading(struct buffer *out, const struct results *results, const char *totals)
{
	const struct run *run = &results->run;
	auto_free char *status = run->exit_status ? describe_exit_status(run) : NULL;
	auto_free char *scaling = describe_idle_intervals(run);

	add_remark(out, "", catalog_string_or_null(&results->catalog, run->target));
	add_remark(out, "The command ended with ", status);
	buffer_text(out, totals);
	if (totals_are_lower_bounds(results))
		buffer_text(out, "These totals are lower bounds; see Lost, below\n");
	add_remark(out, "Note: ", scaling);
	if (run->skipped_ns)
		buffer_format(out, "Not kept, %s: %s\n",
			      run->has_gaps ? "by --start-at or --keep-last"
					    : "as profbpf was suspended",
			      format_duration(run->skipped_ns).text);
}

static void describe_sampled_stacks(struct buffer *out, const struct results *results)
{
	const u64 *ends = results->quality.stack_ends;
	u64 samples = results->samples.total.count;

	if (ends[STACK_END_UNKNOWN] == samples)
		return;
	buffer_format(out, "Stacks: %s complete (%s of %s), %s unwound in BPF\n",
		      format_share(ends[STACK_COMPLETE], samples).text,
		      format_count(ends[STACK_COMPLETE]).text, format_count(samples).text,
		      format_share(results->quality.unwound_in_bpf, samples).text);
	add_stack_ends_remarks(out, ends, format_count);
}

/* An empty section is left out, unless it is the view. */
static bool is_spot_shown(const struct summary *summary, const struct blind_spot *spot)
{
	for_each_section(section) {
		SCOPED(table) table = {0};

		if (!is_listed(spot->sections, section->name) ||
		    !summary_shows(summary, section, true))
			continue;
		summary_table(summary, section, &table);
		if (summary->options->view || table_rows(&table) || spot->is_shown_when_empty)
			return true;
	}
	return false;
}

static void add_count(struct buffer *lines, u64 count, const char *meaning)
{
	if (count)
		buffer_format(lines, AMOUNT_LINE, format_count(count).text, meaning);
}

static void describe_losses(struct buffer *out, const struct summary *summary)
{
	const struct results *results = summary->results;
	const struct run *run = &results->run;
	auto_vec blind_spot_list spots = find_blind_spots(results);
	auto_buffer struct buffer lines = {0};

	for (enum loss_cause cause = 0; cause < LOSS_CAUSE_LIMIT; cause++)
		add_count(&lines, results->quality.lost[cause], loss_cause_name(cause)->meaning);
	add_count(&lines, stacks_without_callers(results),
		  "stacks' outer frames, for the reasons above");
	vec_for_each(spot, &spots)
		if (is_spot_shown(summary, spot))
			buffer_format(&lines, AMOUNT_LINE, spot->figure.text, spot->meaning);
	add_count(&lines, run->damaged_batches,
		  run->damaged_batches == 1 ? "damaged batch" NAMES_UNKNOWN
					    : "damaged batches" NAMES_UNKNOWN);
	if (run->truncated)
		buffer_format(&lines, AMOUNT_LINE, "all",
			      "that came later, as the recording was cut short");
	if (lines.size)
		buffer_format(out, "Lost, so the marked figures may be too low:\n%s",
			      buffer_string(&lines));
	else
		add_remark(out, "Lost: ",
			   run->lacks_timeline ? "not known, as other tools' formats do not say"
					       : "nothing");
}

static void describe_unnamed(struct buffer *out, const struct summary *summary)
{
	const struct call_tree *tree = &summary->tree;
	u64 whole = tree->nodes.items[0].total.amount, most = 0;
	auto_map struct map by_module = {0};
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
	if (!worst || (double)most < NOTABLE_UNNAMED_SHARE * (double)whole)
		return;
	buffer_format(out, "Note: %s is in functions of ", format_share(most, whole).text);
	text_append_printable(out, worst);
	buffer_text(out, " that have no names; record with its debug package installed, or with "
			 "--debug-dir or --debuginfod\n");
}

static void describe_probe_costs(struct buffer *out, const struct results *results)
{
	const struct probe_costs *costs = &results->probe_costs;

	if (!costs->on_ns && !costs->off_ns)
		return;

	auto_free char *slowdown = describe_slowdown(costs);
	auto_free char *warning = describe_overhead(results, costs);
	struct caption share =
		format_share(min_u64(costs->cost_ns, costs->target_ns), costs->target_ns);
	struct caption on = format_share(costs->on_ns, add_saturating(costs->on_ns, costs->off_ns));

	if (costs->cost_ns)
		buffer_format(out,
			      "Probes: %s hit%s made the target %s: they took %s, %s of its time "
			      "on a CPU\n",
			      format_count(costs->hits).text, plural(costs->hits), slowdown,
			      format_duration(costs->cost_ns).text, share.text);
	else
		buffer_text(out,
			    "Probes: the target reached none, so they took none of its time\n");
	if (overhead_is_notable(costs))
		add_remark(out, "Warning: ", warning);
	if (probes_were_off(costs))
		buffer_format(out,
			      "Note: the probes were in for %s of the time, so their figures are "
			      "estimates\n",
			      on.text);
}

static void describe_stream(struct buffer *out, const struct results *results)
{
	if (results->quality.missed_by_stream)
		buffer_format(out,
			      "Note: the stream's reader was slow or went away, and missed %s of "
			      "the events\n",
			      format_count(results->quality.missed_by_stream).text);
}

static void describe_notes(struct buffer *out, const struct results *results)
{
	vec_for_each(note, &results->quality.notes)
		add_remark(out, "Note: ", catalog_string(&results->catalog, *note));
}

void describe_whole_run(const struct summary *summary, struct buffer *above, struct buffer *below)
{
	const struct results *results = summary->results;
	u64 samples = results->samples.total.count, late = results->quality.late;
	SCOPED(remarks) remarks;

	remarks_init(&remarks, results);
	describe_heading(above, results, buffer_string(&remarks.totals));
	describe_sampled_stacks(below, results);
	buffer_text(below, buffer_string(&remarks.stacks));
	describe_losses(below, summary);
	buffer_text(below, buffer_string(&remarks.coverage));
	describe_probe_costs(below, results);
	if (late)
		buffer_format(below, "Note: %s sample%s arrived out of order; all are counted\n",
			      format_count(late).text, plural(late));
	buffer_text(below, buffer_string(&remarks.sampling));
	describe_stream(below, results);
	if (samples && samples < FEW_SAMPLES && !results->run.lacks_timeline)
		add_remark(below, "Note: ",
			   "so few samples give only rough shares; run longer, or raise -F");
	describe_unnamed(below, summary);
	describe_notes(below, results);
}

char *describe_run_briefly(const struct results *results)
{
	auto_free char *scaling = describe_idle_intervals(&results->run);
	auto_free char *losses = summarize_losses(results);
	struct buffer out = {0};
	SCOPED(remarks) remarks;

	remarks_init(&remarks, results);
	add_remark(&out, "Note: ", scaling);
	add_remark(&out, "The figures are lower bounds: ", losses);
	buffer_text(&out, buffer_string(&remarks.brief_sampling));
	if (probes_were_off(&results->probe_costs))
		add_remark(&out, "Note: ",
			   "the probes were in only at times, so their figures are estimates");
	buffer_text(&out, buffer_string(&remarks.brief_coverage));
	describe_stream(&out, results);
	describe_notes(&out, results);
	return buffer_string(&out);
}
