/* What the summary says of coroutines. */
#include "analysis/lower_bounds.h"
#include "features/awaits/awaits.h"
#include "features/calls/calls.h"
#include "features/coroutines/coroutines.h"
#include "features/coroutines/hooks.h"

enum {
	NAME,
	FILE_NAME,
	LINE,
	RUNTIME,
	CALLS,
	STILLBORN,
	FAILED,
	CANCELLED,
	LIVE,
	ADOPTED,
	EXEC,
	EXEC_MAX,
	RUN_MAX,
	CHILDREN_EXEC,
	EXEC_WITH_CHILDREN,
	WALL,
	WAKE_DELAY,
	RUNS,
};

static const struct column coroutine_columns[] = {
	[NAME] = {"name", "COROUTINE", COLUMN_TEXT},
	[FILE_NAME] = {"file", NULL, COLUMN_TEXT},
	[LINE] = {"line", NULL, COLUMN_ID},
	[RUNTIME] = {"runtime", NULL, COLUMN_TEXT},
	[CALLS] = {"calls", "DONE", COLUMN_COUNT},
	[STILLBORN] = {"stillborn", NULL, COLUMN_COUNT},
	[FAILED] = {"failed", "FAILED", COLUMN_COUNT},
	[CANCELLED] = {"cancelled", "CANCELLED", COLUMN_COUNT},
	[LIVE] = {"live", "LIVE", COLUMN_COUNT},
	[ADOPTED] = {"adopted", NULL, COLUMN_COUNT},
	[EXEC] = {"exec_ns", "EXEC", COLUMN_DURATION},
	[EXEC_MAX] = {"exec_max_ns", NULL, COLUMN_DURATION},
	[RUN_MAX] = {"run_max_ns", "LONGEST RUN", COLUMN_DURATION},
	[CHILDREN_EXEC] = {"children_exec_ns", "CHILDREN", COLUMN_DURATION},
	[EXEC_WITH_CHILDREN] = {"exec_with_children_ns", NULL, COLUMN_DURATION},
	[WALL] = {"wall_ns", "WALL", COLUMN_DURATION},
	[WAKE_DELAY] = {"wake_delay_ns", "WAKE DELAY", COLUMN_DURATION},
	[RUNS] = {"runs", NULL, COLUMN_COUNT},
	{0},
};

static void set_figures(union cell *cells, const struct coroutine_row *row)
{
	const u64 *life = row->sums + SUM_LIFE;
	const struct coroutine_hooks *facts = coroutine_hooks_named(cells[RUNTIME].text);

	cells[CALLS].number = finished_of(row);
	cells[STILLBORN].number = life[LIFE_STILLBORN];
	cells[FAILED].number = if_known(!facts->hides_failures, life[LIFE_FAILED]);
	cells[CANCELLED].number = life[LIFE_CANCELLED];
	cells[LIVE].number = if_known(row->is_counted, row->live);
	cells[ADOPTED].number = life[LIFE_ADOPTED];
	cells[EXEC].number = row->sums[SUM_EXEC];
	cells[EXEC_MAX].number = row->exec_max_ns;
	cells[RUN_MAX].number = row->run_max_ns;
	cells[CHILDREN_EXEC].number = row->sums[SUM_CHILDREN_EXEC];
	cells[EXEC_WITH_CHILDREN].number =
		add_saturating(row->sums[SUM_EXEC], row->sums[SUM_CHILDREN_EXEC]);
	if (facts->hides_parents)
		cells[CHILDREN_EXEC].number = cells[EXEC_WITH_CHILDREN].number = UNKNOWN_NUMBER;
	cells[WALL].number = row->sums[SUM_WALL];
	cells[WAKE_DELAY].number = if_known(facts->reports_wakes || row->sums[SUM_WAKE_DELAY],
					    row->sums[SUM_WAKE_DELAY]);
	cells[RUNS].number = row->sums[SUM_RUNS];
}

static void hide_if_empty(struct table *table, size_t column)
{
	for (size_t row = 0; row < table_rows(table); row++)
		if (table_row(table, row)[column].number &&
		    table_row(table, row)[column].number != UNKNOWN_NUMBER)
			return;
	table->columns[column].heading = NULL;
}

static void fill_coroutines(const struct summary *summary, struct table *table)
{
	/* Each window starts afresh, and so knows no coroutine's past. */
	static const size_t unknown_to_windows[] = {
		LIVE, ADOPTED, EXEC_MAX, RUN_MAX, CHILDREN_EXEC, EXEC_WITH_CHILDREN, WALL};
	const struct results *results = summary->results;
	const struct catalog *catalog = &results->catalog;

	vec_for_each(row, &coroutines_of(results)->rows) {
		const struct frame *frame = catalog_frame(catalog, row->frame);
		const u64 *sums = row->sums;

		if (!sums[SUM_RUNS] && !sums[SUM_CHILDREN_EXEC] && !finished_of(row) &&
		    !row->live && !sums[SUM_LIFE + LIFE_STILLBORN])
			continue;

		union cell *cells = table_add_row(table);

		cells[NAME].text = frame_name(catalog, frame);
		set_source_cells(cells + FILE_NAME, catalog, frame);
		cells[RUNTIME].text = catalog_string_or_null(catalog, row->runtime);
		set_figures(cells, row);
	}
	if (probes_were_off(&results->probe_costs))
		for (size_t i = 0; i < ARRAY_SIZE(unknown_to_windows); i++)
			table_forget_column(table, unknown_to_windows[i]);
	hide_if_empty(table, FAILED);
	hide_if_empty(table, CANCELLED);
	hide_if_empty(table, WAKE_DELAY);
	table_sort(table, EXEC);
}

/* A program can have coroutines of its own making, which nothing gives away. */
static const char *why_empty(const struct results *results)
{
	return coroutines_of(results)->rows.count ? NULL
						  : "no task ran in a runtime that profbpf knows";
}

static struct caption name_threshold(const struct results *results)
{
	return format_caption(": runs of %s or more",
			      format_duration(stall_threshold(results)).text);
}

static const struct section sections[] = {
	{"coroutines", "Coroutines", coroutine_columns, fill_coroutines, 15, .is_main = true,
	 .is_probed = true, .why_empty = why_empty},
	{"stall_causes", "Stalls by cause", stall_cause_columns, fill_stall_causes, 10,
	 .title_suffix = name_threshold, .why_empty = why_empty},
	{"stalls", "Longest runs", SLOWEST(fill_stalls), .thin = keep_slowest_of_each,
	 .why_empty = why_empty},

	{0},
};

static void list_remarks(const struct results *results, struct remarks *remarks)
{
	u64 finished = 0, exec_ns = 0;

	vec_for_each(row, &coroutines_of(results)->rows) {
		add_to(&finished, finished_of(row));
		add_to(&exec_ns, row->sums[SUM_EXEC]);
	}
	buffer_format(&remarks->totals, "Coroutines ran for %s%s, and %s finished\n",
		      probes_were_off(&results->probe_costs) ? "about " : "",
		      format_total_time(exec_ns).text, format_count(finished).text);
}

static void list_blind_spots(const struct results *results, blind_spot_list *spots)
{
	const struct coroutines *coroutines = coroutines_of(results);
	struct blind_spot parked = {"parked_coroutines", "coroutines,awaits",
				    results->tasks.process_by_pid.count ?: 1,
				    .is_shown_when_empty = true};
	auto_map struct map with_waits = {0};
	bool has_older = coroutines->rows.count;
	u64 pauses = 0;

	vec_for_each(await, &coroutines->awaits)
		map_put(&with_waits, catalog_frame(&results->catalog, await->location)->name, true);
	vec_for_each(row, &coroutines->rows) {
		const char *runtime = catalog_string(&results->catalog, row->runtime);
		u64 runs = row->sums[SUM_RUNS];

		if (!coroutine_hooks_named(runtime)->preempts &&
		    !map_get(&with_waits, catalog_frame(&results->catalog, row->frame)->name))
			add_to(&pauses, runs - min_u64(runs, finished_of(row)));
		has_older &= !row->is_counted || (row->has_older && is_read_runtime(runtime));
	}
	if (!probes_were_off(&results->probe_costs))
		add_blind_spot(spots, (struct blind_spot){"unread_awaits", "awaits", pauses},
			       "pauses of coroutines whose await chains could not be read");
	if (run_has(&results->run, &coroutines_feature) && !results->run.is_command && !has_older)
		add_blind_spot(spots, parked,
			       "processes whose coroutines are not seen while they stay parked "
			       "from before the start");
}

static const struct metric metrics[] = {
	{"coroutine_exec_seconds_total", "Time that coroutines occupied a thread.", "exec_ns"},
	{"coroutine_exec_with_children_seconds_total", "The same, with that of their descendants.",
	 "exec_with_children_ns"},
	{"coroutine_wall_seconds_total", "Time from creation to finish, of those that finished.",
	 "wall_ns"},
	{"coroutine_calls_total", "Coroutines that finished.", "calls"},
	{"coroutine_run_max_seconds", "The longest single run in the last window.", "run_max_ns"},
	{"coroutine_exec_max_seconds",
	 "The largest total of one coroutine that ran in the last window.", "exec_max_ns"},
	{0},
};

static const struct column panel_columns[] = {
	{"total_ns", "Total"}, {"stalls", "Stalls"},
	{"max_ns", "Longest"}, {"function", "Mostly in"},
	{"file", "At"},	       {"handler", "Handler"},
	{"name", "Coroutine"}, {0},
};

const struct summarizer coroutines_summarizer = {
	.sections = sections,
	.panel = &(const struct panel){"stall_causes", "stalls", NULL, panel_columns,
				       "(not sampled)"},
	.list_remarks = list_remarks,
	.list_blind_spots = list_blind_spots,
	.shares_losses_of = &awaits_feature,
	.metrics = metrics,
	.option = "--coro",
};
