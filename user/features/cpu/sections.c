/* What the summary says of CPU time. Its tables are the core's, which follow --type. */
#include "analysis/lower_bounds.h"
#include "features/cpu/cpu.h"

/* Of all the host's CPUs together. */
static u64 cpu_idle_ns(const struct results *results)
{
	return *(const u64 *)results_state(results, &cpu_feature);
}

static void list_facts(const struct results *results, struct feature_facts *facts)
{
	bool is_known = profile_has_times(&results->samples) && !cpu_weight.missing(results);

	ADD_FACTS(&facts->totals, known_field("cpu_ns", results->samples.total.amount, is_known),
		  known_field("idle_ns", cpu_idle_ns(results), results->run.is_whole_host));
}

static void list_remarks(const struct results *results, struct remarks *remarks)
{
	struct buffer *out = &remarks->totals;
	const struct run *run = &results->run;
	struct weight total = results->samples.total;
	u64 duration = run_duration(run);

	if (!profile_has_times(&results->samples)) {
		buffer_format(out, "%s sample%s, without times; -F HZ gives a folded file's rate\n",
			      format_count(total.count).text, plural(total.count));
		return;
	}
	buffer_format(out, "%s of CPU", format_total_time(total.amount).text);
	if (duration)
		buffer_format(out, " in %s (%.2f cores)", format_duration(duration).text,
			      (double)total.amount / (double)duration);
	buffer_format(out, ", from %s sample%s%s\n", format_count(total.count).text,
		      plural(total.count), format_rate(run->frequency_hz).text);
	if (run->is_whole_host && duration)
		buffer_format(out, "Idle, and not counted below: %.2f cores\n",
			      (double)cpu_idle_ns(results) / (double)duration);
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
	add_task_profile(tasks, 0, &results->samples);
}

static void finish_task_columns(const struct results *results, struct table *table, size_t first)
{
	table->whole = profile_measure(&results->samples, results->samples.total);
	for (size_t i = 0; !run_has(&results->run, &cpu_feature) && task_columns[i].key; i++)
		table_forget_column(table, first + i);
}

const struct summarizer cpu_summarizer = {
	.list_facts = list_facts,
	.list_remarks = list_remarks,
	.stacks_without_callers = count_broken_stacks,
	.task_columns = task_columns,
	.sum_tasks = add_to_tasks,
	.finish_task_columns = finish_task_columns,
};
