/* The sections that divide the figures by process, by container and by label. */
#include <assert.h>

#include "analysis/summary.h"
#include "model/own_labels.h"
#include "model/place.h"

void add_task_profile(struct task_visitor *visitor, size_t weight, const struct profile *profile)
{
	vec_for_each(entry, &profile->entries)
		weight_add(&task_weights(visitor, entry->thread, entry->labels)[weight],
			   entry->weight);
}

void sum_tasks(struct task_visitor *visitor)
{
	for_each_summarizer(feature, summarizer) {
		if (!summarizer->task_columns)
			continue;

		size_t end = visitor->first;

		for (const struct column *column = summarizer->task_columns; column->key; column++)
			end += column->type != COLUMN_SAMPLES;
		assert(end <= MAX_TASK_WEIGHTS);
		summarizer->sum_tasks(visitor->results, visitor);
		visitor->first = end;
	}
}

/* To the features' columns, which begin at `first`. */
static void add_figures(const struct table *table, union cell *row, size_t first,
			const struct task_sums *sums)
{
	for (size_t i = first, next = 0; i < table->width; i++)
		cell_add(&row[i], table->columns[i].type == COLUMN_SAMPLES
					  ? sums->weights[next - 1].count
					  : sums->weights[next++].amount);
}

static void finish_figures(const struct results *results, struct table *table, size_t first)
{
	table_sort(table, first);
	for_each_summarizer(feature, summarizer) {
		if (!summarizer->task_columns)
			continue;
		summarizer->finish_task_columns(results, table, first);
		for (const struct column *column = summarizer->task_columns; column->key; column++)
			first++;
	}
}

static bool has_events(const struct task_sums *sums)
{
	for (size_t i = 0; i < MAX_TASK_WEIGHTS; i++)
		if (sums->weights[i].count)
			return true;
	return false;
}

static struct task_sums *find_process(struct task_visitor *visitor, u32 thread, u32 labels)
{
	struct task_sums *sums = visitor->context;

	return &sums[visitor->results->tasks.threads.items[thread].process];
}

/* One for each of the tasks' processes. The caller frees them. */
static struct task_sums *sum_processes(const struct results *results)
{
	struct task_sums *sums = xcalloc(results->tasks.processes.count, sizeof(*sums));

	sum_tasks(&(struct task_visitor){find_process, results, sums});
	return sums;
}

static bool has_containers(const struct summary *summary)
{
	return vec_find(
		process, &summary->results->tasks.processes,
		place_value(&summary->results->catalog, process->place, PLACE_CONTAINER_ID));
}

enum { PROCESS_PID, PROCESS_NAME, PROCESS_CONTAINER, PROCESS_FIGURES };

static const struct column process_columns[] = {
	[PROCESS_PID] = {"pid", "PID", COLUMN_ID},
	[PROCESS_NAME] = {"comm", "PROCESS", COLUMN_TEXT},
	[PROCESS_CONTAINER] = {"container", "CONTAINER", COLUMN_TEXT},
	{0},
};

/* A process that changed its name or its place has one row, under the last. */
static void fill_processes(const struct summary *summary, struct table *table)
{
	const struct results *results = summary->results;
	auto_free struct task_sums *sums = sum_processes(results);

	for (size_t i = 0; i < results->tasks.processes.count; i++) {
		const struct task_process *process = &results->tasks.processes.items[i];
		/* The daemon sees a process for the first time again after each pause. */
		u64 instance = results->run.has_series ? process->name : process->start_time;
		const u64 identity[] = {process->pid, instance};

		if (!has_events(&sums[i]) || (!process->pid && !process->name))
			continue;

		union cell *row = table_row_for(table, identity, sizeof(identity));

		row[PROCESS_PID].number = process->pid;
		if (process->name)
			row[PROCESS_NAME].text = catalog_string(&results->catalog, process->name);
		row[PROCESS_CONTAINER].text =
			place_text(&results->catalog, process->place, PLACE_CONTAINER);
		add_figures(table, row, PROCESS_FIGURES, &sums[i]);
	}
	if (!has_containers(summary))
		table->columns[PROCESS_CONTAINER].heading = NULL;
	finish_figures(results, table, PROCESS_FIGURES);
}

enum { CONTAINER_NAME, CONTAINER_POD, CONTAINER_NAMESPACE, CONTAINER_ID, CONTAINER_FIGURES };

static const struct column container_columns[] = {
	[CONTAINER_NAME] = {"name", "CONTAINER", COLUMN_TEXT},
	[CONTAINER_POD] = {"pod", "POD", COLUMN_TEXT},
	[CONTAINER_NAMESPACE] = {"namespace", "NAMESPACE", COLUMN_TEXT},
	[CONTAINER_ID] = {"id", NULL, COLUMN_TEXT},
	{0},
};

static void fill_containers(const struct summary *summary, struct table *table)
{
	const struct results *results = summary->results;
	const struct catalog *catalog = &results->catalog;
	auto_free struct task_sums *sums = sum_processes(results);
	bool has_pods = false;

	for (size_t i = 0; i < results->tasks.processes.count; i++) {
		u32 place = results->tasks.processes.items[i].place;
		u32 id = place_value(catalog, place, PLACE_CONTAINER_ID);

		if (!id || !has_events(&sums[i]))
			continue;

		union cell *row = table_row_for(table, &id, sizeof(id));

		row[CONTAINER_ID].text = catalog_string(catalog, id);
		row[CONTAINER_NAME].text = place_text(catalog, place, PLACE_CONTAINER);
		row[CONTAINER_POD].text = place_text(catalog, place, PLACE_POD);
		row[CONTAINER_NAMESPACE].text = place_text(catalog, place, PLACE_NAMESPACE);
		add_figures(table, row, CONTAINER_FIGURES, &sums[i]);
		has_pods |= row[CONTAINER_POD].text != NULL;
	}
	if (!has_pods)
		table->columns[CONTAINER_POD].heading =
			table->columns[CONTAINER_NAMESPACE].heading = NULL;
	finish_figures(results, table, CONTAINER_FIGURES);
}

enum { GROUP_KEY, GROUP_LABELS, GROUP_SHARE, GROUP_FIGURES };

static const struct column group_columns[] = {
	[GROUP_KEY] = {"key", "LABELS", COLUMN_TEXT},
	[GROUP_LABELS] = {"labels", NULL, COLUMN_LABELS},
	[GROUP_SHARE] = {"share", NULL, COLUMN_SHARE},
	{0},
};

static void fill_groups(const struct summary *summary, struct table *table)
{
	vec_for_each(group, &summary->groups.list) {
		union cell *row = table_add_row(table);

		row[GROUP_KEY].text = group->key;
		row[GROUP_LABELS].number = group - summary->groups.list.items;
		row[GROUP_SHARE].number =
			profile_measure(&summary->results->samples, group->sums.weights[0]);
		add_figures(table, row, GROUP_FIGURES, &group->sums);
	}
	finish_figures(summary->results, table, GROUP_FIGURES);
}

/* A single process is already named in the heading. */
static void drop_only_process(const struct summary *summary, struct table *table, size_t room)
{
	if (table_rows(table) == 1)
		table->cells.count = 0;
}

/* A runtime's own do not count. */
static bool has_labels(const struct summary *summary)
{
	return summary->options->group_by ||
	       vec_find(pair, &summary->groups.pairs, strcmp(pair->key, RUNTIME_KEY) != 0);
}

#define OF_TASKS .has_task_columns = true, .is_estimated = has_idle_intervals

const struct section task_sections[] = {
	{"processes", "Processes", process_columns, fill_processes, 10, OF_TASKS,
	 .thin = drop_only_process},
	{"containers", "Containers", container_columns, fill_containers, 10, OF_TASKS,
	 .applies = has_containers},
	{"labels", "Labels", group_columns, fill_groups, 15, AS_LABEL_GROUPS, OF_TASKS,
	 .applies = has_labels},
	{0},
};
