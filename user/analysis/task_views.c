#include "analysis/task_views.h"

#include "model/place.h"

/* Each of these tables has the same columns of figures, after those that name its rows. */
enum {
	FIGURE_CPU,
	FIGURE_SAMPLES,
	FIGURE_WAITS,
	FIGURE_ALLOCATED = FIGURE_WAITS + WAIT_KIND_LIMIT,
	FIGURE_LIVE
};

// clang-format off
#define FIGURE_COLUMNS \
	{"cpu_ns", "CPU", COLUMN_TIME}, {"samples", NULL, COLUMN_SAMPLES}, \
	{"blocked_ns", "BLOCKED", COLUMN_DURATION}, {"runqueue_ns", "RUN QUEUE", COLUMN_DURATION}, \
	{"throttled_ns", "THROTTLED", COLUMN_DURATION}, \
	{"alloc_bytes", "ALLOCATED", COLUMN_SIZE}, {"live_bytes", "LIVE", COLUMN_SIZE}
// clang-format on

static void add_figures(union cell *figures, const struct time_sums *sums)
{
	cell_add(&figures[FIGURE_CPU], sums->cpu.amount);
	cell_add(&figures[FIGURE_SAMPLES], sums->cpu.count);
	for (enum wait_kind kind = 0; kind < WAIT_KIND_LIMIT; kind++)
		cell_add(&figures[FIGURE_WAITS + kind], sums->waits[kind].amount);
	cell_add(&figures[FIGURE_ALLOCATED], sums->allocated.amount);
	cell_add(&figures[FIGURE_LIVE], sums->live.amount);
}

/* What was not recorded is unknown, and not 0. */
static void finish_figures(const struct results *results, struct table *table, size_t first)
{
	table->whole = profile_measure(&results->cpu, results->cpu.total);
	table_sort(table, first + FIGURE_CPU);
	for (size_t figure = 0; figure < FIGURE_ALLOCATED; figure++)
		if (figure < FIGURE_WAITS ? results->run.lacks_cpu : !results->run.has_waits)
			table_forget_column(table, first + figure);
	if (!results->run.alloc_modes)
		table_forget_column(table, first + FIGURE_ALLOCATED);
	if (!results_know_heap(results))
		table_forget_column(table, first + FIGURE_LIVE);
	if (!results->waits.by_kind[WAIT_THROTTLED].total.count)
		table->columns[first + FIGURE_WAITS + WAIT_THROTTLED].heading = NULL;
}

static bool has_time(const struct time_sums *sums)
{
	u64 events = sums->cpu.count | sums->allocated.count;

	for (enum wait_kind kind = 0; kind < WAIT_KIND_LIMIT; kind++)
		events |= sums->waits[kind].count;
	return events;
}

/* One for each of the tasks' processes. The caller frees them. */
static struct time_sums *sum_processes(const struct results *results)
{
	const struct task_thread *threads = results->tasks.threads.items;
	struct time_sums *sums = xcalloc(results->tasks.processes.count, sizeof(*sums));

	vec_for_each(entry, &results->cpu.entries)
		weight_add(&sums[threads[entry->thread].process].cpu, entry->weight);
	for (enum wait_kind kind = 0; kind < WAIT_KIND_LIMIT; kind++)
		vec_for_each(entry, &results->waits.by_kind[kind].entries)
			weight_add(&sums[threads[entry->thread].process].waits[kind],
				   entry->weight);
	vec_for_each(entry, &results->heap.entries)
		add_heap_entry(&sums[threads[entry->thread].process], entry);
	return sums;
}

bool has_containers(const struct summary *summary)
{
	vec_for_each(process, &summary->results->tasks.processes)
		if (place_value(&summary->results->catalog, process->place, PLACE_CONTAINER_ID))
			return true;
	return false;
}

enum { PROCESS_PID, PROCESS_NAME, PROCESS_CONTAINER, PROCESS_FIGURES };

const struct column process_columns[] = {
	[PROCESS_PID] = {"pid", "PID", COLUMN_ID},
	[PROCESS_NAME] = {"comm", "PROCESS", COLUMN_TEXT},
	[PROCESS_CONTAINER] = {"container", "CONTAINER", COLUMN_TEXT},
	FIGURE_COLUMNS,
	{0},
};

/* A process that changed its name or its place has one row, under the last. */
void fill_processes(const struct summary *summary, struct table *table)
{
	const struct results *results = summary->results;
	auto_free struct time_sums *sums = sum_processes(results);
	struct interner rows = {0};

	for (size_t i = 0; i < results->tasks.processes.count; i++) {
		const struct task_process *process = &results->tasks.processes.items[i];
		/* The daemon sees a process for the first time again after each pause. */
		const u64 identity[] = {process->pid, results->run.has_series
							      ? process->name
							      : process->start_time};

		if (!has_time(&sums[i]) || (!process->pid && !process->name))
			continue;

		union cell *row = table_row_for(table, &rows, identity, sizeof(identity));

		row[PROCESS_PID].number = process->pid;
		if (process->name)
			row[PROCESS_NAME].text = catalog_string(&results->catalog, process->name);
		row[PROCESS_CONTAINER].text =
			place_text(&results->catalog, process->place, PLACE_CONTAINER);
		add_figures(row + PROCESS_FIGURES, &sums[i]);
	}
	interner_deinit(&rows);
	if (!has_containers(summary))
		table->columns[PROCESS_CONTAINER].heading = NULL;
	finish_figures(results, table, PROCESS_FIGURES);
}

enum { CONTAINER_NAME, CONTAINER_POD, CONTAINER_NAMESPACE, CONTAINER_ID, CONTAINER_FIGURES };

const struct column container_columns[] = {
	[CONTAINER_NAME] = {"name", "CONTAINER", COLUMN_TEXT},
	[CONTAINER_POD] = {"pod", "POD", COLUMN_TEXT},
	[CONTAINER_NAMESPACE] = {"namespace", "NAMESPACE", COLUMN_TEXT},
	[CONTAINER_ID] = {"id", NULL, COLUMN_TEXT},
	FIGURE_COLUMNS,
	{0},
};

void fill_containers(const struct summary *summary, struct table *table)
{
	const struct results *results = summary->results;
	const struct catalog *catalog = &results->catalog;
	auto_free struct time_sums *sums = sum_processes(results);
	struct interner rows = {0};
	bool has_pods = false;

	for (size_t i = 0; i < results->tasks.processes.count; i++) {
		u32 place = results->tasks.processes.items[i].place;
		u32 id = place_value(catalog, place, PLACE_CONTAINER_ID);

		if (!id || !has_time(&sums[i]))
			continue;

		union cell *row = table_row_for(table, &rows, &id, sizeof(id));

		row[CONTAINER_ID].text = catalog_string(catalog, id);
		row[CONTAINER_NAME].text = place_text(catalog, place, PLACE_CONTAINER);
		row[CONTAINER_POD].text = place_text(catalog, place, PLACE_POD);
		row[CONTAINER_NAMESPACE].text = place_text(catalog, place, PLACE_NAMESPACE);
		add_figures(row + CONTAINER_FIGURES, &sums[i]);
		has_pods |= row[CONTAINER_POD].text != NULL;
	}
	interner_deinit(&rows);
	if (!has_pods)
		table->columns[CONTAINER_POD].heading =
			table->columns[CONTAINER_NAMESPACE].heading = NULL;
	finish_figures(results, table, CONTAINER_FIGURES);
}

enum { GROUP_KEY, GROUP_LABELS, GROUP_SHARE, GROUP_FIGURES };

const struct column group_columns[] = {
	[GROUP_KEY] = {"key", "LABELS", COLUMN_TEXT},
	[GROUP_LABELS] = {"labels", NULL, COLUMN_LABELS},
	[GROUP_SHARE] = {"share", NULL, COLUMN_SHARE},
	FIGURE_COLUMNS,
	{0},
};

void fill_groups(const struct summary *summary, struct table *table)
{
	vec_for_each(group, &summary->groups.list) {
		union cell *row = table_add_row(table);

		row[GROUP_KEY].text = group->key;
		row[GROUP_LABELS].number = group - summary->groups.list.items;
		row[GROUP_SHARE].number = profile_measure(&summary->results->cpu, group->sums.cpu);
		add_figures(row + GROUP_FIGURES, &group->sums);
	}
	finish_figures(summary->results, table, GROUP_FIGURES);
}
