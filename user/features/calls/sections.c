#include "features/calls/sections.h"

#define MAX_CUT_SHARE 0.1
#define MAX_CUT_CALLS 0.02

const struct column call_columns[] = {
	[CALL_NAME] = {"name", "FUNCTION", COLUMN_TEXT},
	[CALL_MODULE] = {"module", "MODULE", COLUMN_TEXT},
	[CALL_COUNT] = {"calls", "CALLS", COLUMN_COUNT},
	[CALL_TOTAL] = {"total_ns", "TOTAL", COLUMN_DURATION},
	[CALL_SELF] = {"self_ns", "SELF", COLUMN_DURATION},
	[CALL_P50] = {"p50_ns", "P50", COLUMN_DURATION},
	[CALL_P90] = {"p90_ns", NULL, COLUMN_DURATION},
	[CALL_P99] = {"p99_ns", "P99", COLUMN_DURATION},
	[CALL_MAX] = {"max_ns", "MAX", COLUMN_DURATION},
	[CALL_FILE] = {"file", NULL, COLUMN_TEXT},
	[CALL_LINE] = {"line", NULL, COLUMN_ID},
	[CALL_SEEN] = {"seen", NULL, COLUMN_COUNT},
	[CALL_UNWOUND_COUNT] = {"unwound", NULL, COLUMN_COUNT},
	[CALL_UNFINISHED_COUNT] = {"unfinished", NULL, COLUMN_COUNT},
	[CALL_UNTIMED_COUNT] = {"untimed", NULL, COLUMN_COUNT},
	[CALL_TAKEN_OFF] = {"taken_off", NULL, COLUMN_FLAG},
	[CALL_HISTOGRAM] = {"histogram", NULL, COLUMN_HISTOGRAM},
	{0},
};

static u64 if_known(bool is_known, u64 number)
{
	return is_known ? number : UNKNOWN_NUMBER;
}

static void set_figures(union cell *cells, const struct call_row *row, bool is_estimate)
{
	/* Windows see only a part of calls that are about as long as they are, and miss most. */
	bool fits =
		!row->is_taken_off &&
		(!is_estimate || (double)row->cut_ns <= MAX_CUT_SHARE * (double)row->seen.total_ns);
	/* One call that has waited for a CPU can take much of a window, but is still only one. */
	bool is_counted =
		fits || (!row->is_taken_off && (double)row->outcomes[CALL_CUT] <=
						       MAX_CUT_CALLS * (double)row->seen.calls);
	bool is_timed = fits && row->outcomes[CALL_UNTIMED] < row->seen.calls;
	static const double shares[] = {0.5, 0.9, 0.99};

	cells[CALL_COUNT].number =
		if_known(is_counted, add_saturating(row->seen.calls, row->unseen.calls));
	cells[CALL_TOTAL].number =
		if_known(is_timed, add_saturating(row->seen.total_ns, row->unseen.total_ns));
	cells[CALL_SELF].number =
		if_known(is_timed, add_saturating(row->seen.self_ns, row->unseen.self_ns));
	cells[CALL_MAX].number = if_known(is_timed && !is_estimate, row->max_ns);
	for (size_t i = 0; i < ARRAY_SIZE(shares); i++)
		cells[CALL_P50 + i].number =
			fits && row->durations.count
				? histogram_quantile(&row->durations, shares[i])
				: UNKNOWN_NUMBER;
	cells[CALL_SEEN].number = row->seen.calls;
	cells[CALL_UNWOUND_COUNT].number = row->outcomes[CALL_UNWOUND];
	cells[CALL_UNFINISHED_COUNT].number =
		add_saturating(row->outcomes[CALL_UNFINISHED], row->outcomes[CALL_CUT]);
	cells[CALL_UNTIMED_COUNT].number = row->outcomes[CALL_UNTIMED];
	cells[CALL_HISTOGRAM].histogram = &row->durations;
	cells[CALL_TAKEN_OFF].number = row->is_taken_off;
	if (!row->is_taken_off)
		return;
	cells[CALL_UNWOUND_COUNT].number = cells[CALL_UNFINISHED_COUNT].number =
		cells[CALL_UNTIMED_COUNT].number = cells[CALL_HISTOGRAM].number = UNKNOWN_NUMBER;
}

static void fill_rows(const struct summary *summary, struct table *table, enum event_kind kind)
{
	const struct catalog *catalog = &summary->results->catalog;
	const struct calls *calls = &summary->results->calls;

	vec_for_each(row, &calls->rows) {
		if (row->kind != kind ||
		    (!row->seen.calls && !row->unseen.calls && !row->is_taken_off))
			continue;

		const struct frame *frame = catalog_frame(catalog, row->frame);
		union cell *cells = table_add_row(table);

		cells[CALL_NAME].text = frame_name(catalog, frame);
		cells[CALL_MODULE].text = frame_module_name(catalog, frame);
		cells[CALL_FILE].text = catalog_string_or_null(catalog, frame->file);
		cells[CALL_LINE].number = frame->line ?: UNKNOWN_NUMBER;
		set_figures(cells, row, calls_are_estimated(calls));
		if (row->is_taken_off) {
			table->columns[CALL_TAKEN_OFF].heading = "TOO HOT";
			continue;
		}
		if (row->outcomes[CALL_UNWOUND])
			table->columns[CALL_UNWOUND_COUNT].heading = "UNWOUND";
		if (row->outcomes[CALL_UNFINISHED])
			table->columns[CALL_UNFINISHED_COUNT].heading = "UNFINISHED";
		if (row->outcomes[CALL_UNTIMED])
			table->columns[CALL_UNTIMED_COUNT].heading = "UNTIMED";
	}
	table_sort(table, CALL_TOTAL);
}

void fill_calls(const struct summary *summary, struct table *table)
{
	fill_rows(summary, table, EVENT_CALL);
}

void fill_zones(const struct summary *summary, struct table *table)
{
	table->columns[CALL_NAME].heading = "ZONE";
	fill_rows(summary, table, EVENT_ZONE);
}

void fill_frames(const struct summary *summary, struct table *table)
{
	table->columns[CALL_NAME].heading = "NAME";
	table->columns[CALL_COUNT] = (struct column){"frames", "FRAMES", COLUMN_COUNT};
	table->columns[CALL_P90].heading = "P90";
	table->columns[CALL_SELF].heading = table->columns[CALL_MODULE].heading = NULL;
	fill_rows(summary, table, EVENT_FRAME);
}

const struct column slowest_columns[] = {SLOWEST_COLUMNS, {0}};

static void add_slow_call(struct table *table, const struct catalog *catalog,
			  const struct event *call)
{
	const struct frame *frame = innermost_frame_of(catalog, call->stack);
	union cell *cells = table_add_row(table);

	cells[SLOW_NAME].text = frame_name(catalog, frame);
	cells[SLOW_MODULE].text = frame_module_name(catalog, frame);
	cells[SLOW_TIME].number = event_start(call);
	cells[SLOW_DURATION].number = call->value;
	cells[SLOW_OUTCOME].text = call_outcome_key(call_outcome_of(call));
	cells[SLOW_PID].number = call->pid;
	cells[SLOW_TID].number = call->tid;
	cells[SLOW_LABELS].number = call->labels;
	cells[SLOW_STACK].number = call_has_callers(call) ? call->stack : UNKNOWN_NUMBER;
	cells[SLOW_DETAILS].event = call;
}

void fill_slowest(const struct summary *summary, struct table *table, enum event_kind kind)
{
	const struct results *results = summary->results;

	vec_for_each(row, &results->calls.rows) {
		if (row->kind != kind || row->is_taken_off)
			continue;
		vec_sort(&row->slowest, compare_durations);
		for (size_t i = 0;
		     i < min_u64(row->slowest.count, calls_slowest_wanted(&results->calls)); i++)
			add_slow_call(table, &results->catalog, &row->slowest.items[i]);
	}
	table_sort(table, SLOW_DURATION);
}

void fill_slowest_calls(const struct summary *summary, struct table *table)
{
	fill_slowest(summary, table, EVENT_CALL);
}

void fill_slowest_zones(const struct summary *summary, struct table *table)
{
	fill_slowest(summary, table, EVENT_ZONE);
}

void fill_slowest_frames(const struct summary *summary, struct table *table)
{
	fill_slowest(summary, table, EVENT_FRAME);
}

enum { MESSAGE_COUNT, MESSAGE_FILE, MESSAGE_LINE, MESSAGE_TEXT };

const struct column message_columns[] = {
	[MESSAGE_COUNT] = {"count", "COUNT", COLUMN_COUNT},
	[MESSAGE_FILE] = {"file", "FILE", COLUMN_TEXT},
	[MESSAGE_LINE] = {"line", "LINE", COLUMN_ID},
	[MESSAGE_TEXT] = {"last", "LAST", COLUMN_TEXT},
	{0},
};

void fill_messages(const struct summary *summary, struct table *table)
{
	const struct catalog *catalog = &summary->results->catalog;

	vec_for_each(row, &summary->results->marks.rows) {
		if (row->kind != EVENT_MESSAGE)
			continue;

		const struct frame *frame = catalog_frame(catalog, row->frame);
		union cell *cells = table_add_row(table);

		cells[MESSAGE_COUNT].number = row->count;
		cells[MESSAGE_FILE].text = catalog_string_or_null(catalog, frame->file);
		cells[MESSAGE_LINE].number = frame->line ?: UNKNOWN_NUMBER;
		cells[MESSAGE_TEXT].text = (const char *)row->last_text.data;
	}
	table_sort(table, MESSAGE_COUNT);
}

enum { PLOT_NAME, PLOT_COUNT, PLOT_LEAST, PLOT_MOST, PLOT_LAST };

const struct column plot_columns[] = {
	[PLOT_NAME] = {"name", "PLOT", COLUMN_TEXT},
	[PLOT_COUNT] = {"count", "POINTS", COLUMN_COUNT},
	[PLOT_LEAST] = {"min", "MIN", COLUMN_REAL},
	[PLOT_MOST] = {"max", "MAX", COLUMN_REAL},
	[PLOT_LAST] = {"last", "LAST", COLUMN_REAL},
	{0},
};

void fill_plots(const struct summary *summary, struct table *table)
{
	const struct catalog *catalog = &summary->results->catalog;

	vec_for_each(row, &summary->results->marks.rows) {
		if (row->kind != EVENT_PLOT)
			continue;

		union cell *cells = table_add_row(table);

		cells[PLOT_NAME].text = frame_name(catalog, catalog_frame(catalog, row->frame));
		cells[PLOT_COUNT].number = row->count;
		cells[PLOT_LEAST].real = row->least;
		cells[PLOT_MOST].real = row->most;
		cells[PLOT_LAST].real = row->last;
	}
	table_sort(table, PLOT_COUNT);
}
