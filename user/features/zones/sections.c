/* What the summary says of zones and the other marks. */
#include "analysis/summary.h"
#include "features/calls/calls.h"
#include "features/zones/zones.h"

static void set_heading(struct table *table, const char *key, const char *heading)
{
	table->columns[table_column(table, key)].heading = heading;
}

static void fill_zones(const struct summary *summary, struct table *table)
{
	set_heading(table, "name", "ZONE");
	fill_call_rows(summary, table, EVENT_ZONE);
}

static void fill_frames(const struct summary *summary, struct table *table)
{
	table->columns[table_column(table, "calls")] =
		(struct column){"frames", "FRAMES", COLUMN_COUNT};
	set_heading(table, "name", "NAME");
	set_heading(table, "p90_ns", "P90");
	set_heading(table, "self_ns", NULL);
	set_heading(table, "module", NULL);
	fill_call_rows(summary, table, EVENT_FRAME);
}

static void fill_slowest_zones(const struct summary *summary, struct table *table)
{
	fill_slowest(summary, table, EVENT_ZONE);
}

static void fill_slowest_frames(const struct summary *summary, struct table *table)
{
	fill_slowest(summary, table, EVENT_FRAME);
}

enum { MESSAGE_COUNT, MESSAGE_FILE, MESSAGE_LINE, MESSAGE_TEXT };

static const struct column message_columns[] = {
	[MESSAGE_COUNT] = {"count", "COUNT", COLUMN_COUNT},
	[MESSAGE_FILE] = {"file", "FILE", COLUMN_TEXT},
	[MESSAGE_LINE] = {"line", "LINE", COLUMN_ID},
	[MESSAGE_TEXT] = {"last", "LAST", COLUMN_TEXT},
	{0},
};

static void fill_messages(const struct summary *summary, struct table *table)
{
	const struct catalog *catalog = &summary->results->catalog;

	vec_for_each(row, marks_of(summary->results)) {
		if (row->kind != EVENT_MESSAGE)
			continue;

		union cell *cells = table_add_row(table);

		cells[MESSAGE_COUNT].number = row->count;
		set_source_cells(cells + MESSAGE_FILE, catalog, catalog_frame(catalog, row->frame));
		cells[MESSAGE_TEXT].text = (const char *)row->last_text.data;
	}
	table_sort(table, MESSAGE_COUNT);
}

enum { PLOT_NAME, PLOT_COUNT, PLOT_LEAST, PLOT_MOST, PLOT_LAST };

static const struct column plot_columns[] = {
	[PLOT_NAME] = {"name", "PLOT", COLUMN_TEXT},
	[PLOT_COUNT] = {"count", "POINTS", COLUMN_COUNT},
	[PLOT_LEAST] = {"min", "MIN", COLUMN_REAL},
	[PLOT_MOST] = {"max", "MAX", COLUMN_REAL},
	[PLOT_LAST] = {"last", "LAST", COLUMN_REAL},
	{0},
};

static void fill_plots(const struct summary *summary, struct table *table)
{
	const struct catalog *catalog = &summary->results->catalog;

	vec_for_each(row, marks_of(summary->results)) {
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

static const struct section sections[] = {
	{"zones", "Zones", call_columns, fill_zones, 15, .is_main = true, .is_probed = true},
	{"slowest_zones", "Slowest zones", SLOWEST(fill_slowest_zones),
	 .thin = keep_slowest_of_each},
	{"frames", "Frames", call_columns, fill_frames, 10, .is_probed = true},
	{"slowest_frames", "Slowest frames", SLOWEST(fill_slowest_frames)},
	{"messages", "Messages", message_columns, fill_messages, 5, .is_final = true},
	{"plots", "Plots", plot_columns, fill_plots, 10, .is_final = true},
	{0},
};

static void list_remarks(const struct results *results, struct remarks *remarks)
{
	if (!run_has(&results->run, &calls_feature))
		list_call_remarks(results, remarks);
}

const struct summarizer zones_summarizer = {
	.sections = sections,
	.list_remarks = list_remarks,
	.shares_losses_of = &calls_feature,
	.option = "--zones",
};
