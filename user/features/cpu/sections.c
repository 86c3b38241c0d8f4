/* What the summary says of CPU time. Its tables are the core's, which follow --type. */
#include "analysis/lower_bounds.h"

#define FEW_SAMPLES 100

static void list_facts(const struct results *results, struct facts *facts)
{
	const struct quality *quality = &results->quality;
	fact_list *groups = facts->groups;
	bool knows_ends = !quality->stack_ends[STACK_END_UNKNOWN];

	ADD_FACTS(&groups[FACTS_OF_SAMPLES], number_field("samples", results->cpu.total.count),
		  known_field("complete_stacks", quality->stack_ends[STACK_COMPLETE], knows_ends));
	ADD_FACTS(&groups[FACTS_OF_TOTALS],
		  known_field("cpu_ns", results->cpu.total.amount, results_know_cpu_time(results)),
		  known_field("idle_ns", results->idle_ns, results->run.is_whole_host));
	ADD_FACTS(&groups[FACTS_OF_QUALITY],
		  known_field("unwound_in_bpf", quality->unwound_in_bpf, knows_ends),
		  number_field("late_events", quality->late));
	add_stack_ends_fact(&groups[FACTS_OF_LOSSES], "incomplete_stacks", quality->stack_ends);
}

static void describe_total(struct buffer *out, const struct results *results)
{
	const struct run *run = &results->run;
	struct weight total = results->cpu.total;
	u64 duration = run_duration(run);

	if (!profile_has_times(&results->cpu)) {
		buffer_format(out, "%s sample%s, without times; -F HZ gives a folded file's rate\n",
			      format_count(total.count).text, plural(total.count));
		return;
	}
	buffer_format(out, "%s of CPU", total.count ? format_duration(total.amount).text : "0 s");
	if (duration)
		buffer_format(out, " in %s (%.2f cores)", format_duration(duration).text,
			      (double)total.amount / (double)duration);
	buffer_format(out, ", from %s sample%s", format_count(total.count).text,
		      plural(total.count));
	if (run->frequency_hz)
		buffer_format(out, " at %u Hz", run->frequency_hz);
	buffer_text(out, "\n");
	if (run->is_whole_host && duration)
		buffer_format(out, "Idle, and not counted below: %.2f cores\n",
			      (double)results->idle_ns / (double)duration);
}

static void list_remarks(const struct results *results, struct remarks *remarks)
{
	const u64 *ends = results->quality.stack_ends;
	u64 samples = results->cpu.total.count, late = results->quality.late;
	struct buffer *groups = remarks->groups;

	describe_total(&groups[REMARKS_ON_TOTALS], results);
	if (ends[STACK_END_UNKNOWN] != samples) {
		buffer_format(&groups[REMARKS_ON_STACKS],
			      "Stacks: %s complete (%s of %s), %s unwound in BPF\n",
			      format_share(ends[STACK_COMPLETE], samples).text,
			      format_count(ends[STACK_COMPLETE]).text, format_count(samples).text,
			      format_share(results->quality.unwound_in_bpf, samples).text);
		add_stack_ends_remarks(&groups[REMARKS_ON_STACKS], ends, format_count);
	}
	if (late)
		buffer_format(&groups[REMARKS_ON_SAMPLING],
			      "Note: %s sample%s arrived out of order; all are counted\n",
			      format_count(late).text, plural(late));
	if (samples && samples < FEW_SAMPLES && !results->run.lacks_timeline)
		buffer_text(
			&groups[REMARKS_OF_ADVICE],
			"Note: so few samples give only rough shares; run longer, or raise -F\n");
}

static u64 count_broken_stacks(const struct results *results)
{
	return count_without_callers(results->quality.stack_ends, false);
}

static const struct column task_columns[] = {
	{"cpu_ns", "CPU", COLUMN_TIME},
	{"samples", NULL, COLUMN_SAMPLES},
	{0},
};

static void add_to_tasks(const struct results *results, struct task_visitor *tasks)
{
	add_task_profile(tasks, 0, &results->cpu);
}

static void finish_task_columns(const struct results *results, struct table *table, size_t first)
{
	table->whole = profile_measure(&results->cpu, results->cpu.total);
	for (size_t i = 0; results->run.lacks_cpu && task_columns[i].key; i++)
		table_forget_column(table, first + i);
}

static bool is_recorded(const struct run *run)
{
	return !run->lacks_cpu;
}

const struct summarizer cpu_summarizer = {
	.list_facts = list_facts,
	.list_remarks = list_remarks,
	.stacks_without_callers = count_broken_stacks,
	.task_columns = task_columns,
	.sum_tasks = add_to_tasks,
	.finish_task_columns = finish_task_columns,
	.is_recorded = is_recorded,
};
