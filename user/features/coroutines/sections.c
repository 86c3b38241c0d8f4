#include "features/coroutines/sections.h"

#include "features/coroutines/runtime_facts.h"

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

const struct column coroutine_columns[] = {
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
	const struct runtime_facts *facts = runtime_facts_named(cells[RUNTIME].text);

	cells[CALLS].number = finished_of(row);
	cells[STILLBORN].number = life[LIFE_STILLBORN];
	cells[FAILED].number = facts->tells_failures ? life[LIFE_FAILED] : UNKNOWN_NUMBER;
	cells[CANCELLED].number = life[LIFE_CANCELLED];
	cells[LIVE].number = row->is_counted ? row->live : UNKNOWN_NUMBER;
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
	cells[WAKE_DELAY].number = facts->tells_wakes || row->sums[SUM_WAKE_DELAY]
					   ? row->sums[SUM_WAKE_DELAY]
					   : UNKNOWN_NUMBER;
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

void fill_coroutines(const struct summary *summary, struct table *table)
{
	/* Each window starts afresh, and so knows no coroutine's past. */
	static const size_t unknown_to_windows[] = {
		LIVE, ADOPTED, EXEC_MAX, RUN_MAX, CHILDREN_EXEC, EXEC_WITH_CHILDREN, WALL};
	const struct results *results = summary->results;
	const struct catalog *catalog = &results->catalog;

	vec_for_each(row, &results->coroutines.rows) {
		const struct frame *frame = catalog_frame(catalog, row->frame);
		const u64 *sums = row->sums;

		if (!sums[SUM_RUNS] && !sums[SUM_CHILDREN_EXEC] && !finished_of(row) &&
		    !row->live && !sums[SUM_LIFE + LIFE_STILLBORN])
			continue;

		union cell *cells = table_add_row(table);

		cells[NAME].text = frame_name(catalog, frame);
		cells[FILE_NAME].text = catalog_string_or_null(catalog, frame->file);
		cells[LINE].number = frame->line ?: UNKNOWN_NUMBER;
		cells[RUNTIME].text = catalog_string_or_null(catalog, row->runtime);
		set_figures(cells, row);
	}
	for (size_t i = 0;
	     calls_are_estimated(&results->calls) && i < ARRAY_SIZE(unknown_to_windows); i++)
		table_forget_column(table, unknown_to_windows[i]);
	hide_if_empty(table, FAILED);
	hide_if_empty(table, CANCELLED);
	hide_if_empty(table, WAKE_DELAY);
	table_sort(table, EXEC);
}

enum { AWAIT_NAME, AWAIT_REASON, AWAIT_FUNCTION, AWAIT_FILE, AWAIT_LINE, AWAIT_TIME, AWAIT_COUNT };

const struct column await_columns[] = {
	[AWAIT_NAME] = {"name", "COROUTINE", COLUMN_TEXT},
	[AWAIT_REASON] = {"reason", "FOR", COLUMN_TEXT},
	[AWAIT_FUNCTION] = {"function", "IN", COLUMN_TEXT},
	[AWAIT_FILE] = {"file", NULL, COLUMN_TEXT},
	[AWAIT_LINE] = {"line", "LINE", COLUMN_ID},
	[AWAIT_TIME] = {"wait_ns", "WAITED", COLUMN_DURATION},
	[AWAIT_COUNT] = {"waits", "WAITS", COLUMN_COUNT},
	{0},
};

void set_place(union cell *cells, const struct catalog *catalog, const struct frame *frame)
{
	cells[0].text = catalog_string_or_null(catalog, frame->name);
	cells[1].text = catalog_string_or_null(catalog, frame->file);
	cells[2].number = frame->line ?: UNKNOWN_NUMBER;
}

void fill_awaits(const struct summary *summary, struct table *table)
{
	const struct catalog *catalog = &summary->results->catalog;
	struct interner rows = {0};

	if (calls_are_estimated(&summary->results->calls))
		return;
	vec_for_each(await, &summary->results->coroutines.awaits) {
		union cell key[AWAIT_TIME] = {
			{frame_name(catalog, catalog_frame(catalog, await->location))},
			{catalog_string_or_null(catalog, await->reason)}};

		set_place(key + AWAIT_FUNCTION, catalog, catalog_frame(catalog, await->site));

		union cell *cells = table_row_for(table, &rows, key, sizeof(key));

		memcpy(cells, key, sizeof(key));
		cell_add(&cells[AWAIT_TIME], await->wait_ns);
		cell_add(&cells[AWAIT_COUNT], await->count);
	}
	interner_deinit(&rows);
	table_sort(table, AWAIT_TIME);
}
