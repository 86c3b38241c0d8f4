/* What the summary says of calls. Zones and stalls use its tables too. */
#include "analysis/lower_bounds.h"
#include "features/calls/calls.h"

#define MAX_CUT_SHARE 0.1
#define MAX_CUT_CALLS 0.02
#define NOTABLE_EXCESS 0.05 /* of the time that async calls ran */

enum {
	CALL_NAME,
	CALL_MODULE,
	CALL_COUNT,
	CALL_TOTAL,
	CALL_SELF,
	CALL_RUNNING,
	CALL_WAITING,
	CALL_EXCESS,
	CALL_P50,
	CALL_P90,
	CALL_P99,
	CALL_MAX,
	CALL_FILE,
	CALL_LINE,
	CALL_SEEN,
	CALL_UNWOUND_COUNT,
	CALL_UNFINISHED_COUNT,
	CALL_UNTIMED_COUNT,
	CALL_DETACHED,
	CALL_HISTOGRAM,
};

const struct column call_columns[] = {
	[CALL_NAME] = {"name", "FUNCTION", COLUMN_TEXT},
	[CALL_MODULE] = {"module", "MODULE", COLUMN_TEXT},
	[CALL_COUNT] = {"calls", "CALLS", COLUMN_COUNT},
	[CALL_TOTAL] = {"total_ns", "TOTAL", COLUMN_DURATION},
	[CALL_SELF] = {"self_ns", "SELF", COLUMN_DURATION},
	[CALL_RUNNING] = {"running_ns", NULL, COLUMN_DURATION},
	[CALL_WAITING] = {"waiting_ns", NULL, COLUMN_DURATION},
	[CALL_EXCESS] = {"excess_ns", NULL, COLUMN_DURATION},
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
	[CALL_DETACHED] = {"taken_off", NULL, COLUMN_FLAG},
	[CALL_HISTOGRAM] = {"histogram", NULL, COLUMN_HISTOGRAM},
	{0},
};

/* Windows see only a part of calls that are about as long as they are, and miss most. */
static bool outlasts_windows(const struct call_row *row)
{
	return (double)row->cut_ns > MAX_CUT_SHARE * (double)row->seen.total_ns;
}

static void set_figures(union cell *cells, const struct call_row *row, bool is_estimate)
{
	double calls = (double)row->seen.calls;
	bool is_whole = !row->is_detached;
	bool fits = is_whole && (!is_estimate || !outlasts_windows(row));
	/* One call that has waited for a CPU can take much of a window, but is still only one. */
	bool is_counted =
		fits || (is_whole && (double)row->outcomes[CALL_CUT] <= MAX_CUT_CALLS * calls);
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
	cells[CALL_UNWOUND_COUNT].number = if_known(is_whole, row->outcomes[CALL_UNWOUND]);
	cells[CALL_UNFINISHED_COUNT].number = if_known(
		is_whole, add_saturating(row->outcomes[CALL_UNFINISHED], row->outcomes[CALL_CUT]));
	cells[CALL_UNTIMED_COUNT].number = if_known(is_whole, row->outcomes[CALL_UNTIMED]);
	cells[CALL_DETACHED].number = row->is_detached;
	cells[CALL_HISTOGRAM] = is_whole ? (union cell){.histogram = &row->durations}
					 : (union cell){.number = UNKNOWN_NUMBER};
}

/* Its callees may overlap, so an async function has no time of its own. */
static void set_async_figures(struct table *table, union cell *cells, const struct call_row *row)
{
	u64 total_ns = cells[CALL_TOTAL].number;
	u64 running_ns =
		min_u64(total_ns, add_saturating(row->seen.running_ns, row->unseen.running_ns));
	u64 excess_ns = add_saturating(row->seen.excess_ns, row->unseen.excess_ns);
	bool is_known = row->is_async && total_ns != UNKNOWN_NUMBER;

	cells[CALL_RUNNING].number = if_known(is_known, running_ns);
	cells[CALL_WAITING].number = if_known(is_known, total_ns - running_ns);
	cells[CALL_EXCESS].number = if_known(is_known, excess_ns);
	if (!row->is_async)
		return;
	cells[CALL_SELF].number = UNKNOWN_NUMBER;
	table->columns[CALL_RUNNING].heading = "RUNNING";
	table->columns[CALL_WAITING].heading = "WAITING";
	if (!is_known && row->outcomes[CALL_CUT]) {
		table->columns[CALL_SEEN].heading = "SEEN";
		table->columns[CALL_UNFINISHED_COUNT].heading = "UNFINISHED";
	}
	if (is_known && (double)excess_ns > NOTABLE_EXCESS * (double)running_ns)
		table->columns[CALL_EXCESS].heading = "MAX EXCESS";
}

void fill_call_rows(const struct summary *summary, struct table *table, enum event_kind kind)
{
	const struct catalog *catalog = &summary->results->catalog;
	size_t ordinary_count = 0;

	vec_for_each(row, &calls_of(summary->results)->rows) {
		if (row->kind != kind ||
		    (!row->seen.calls && !row->unseen.calls && !row->is_detached))
			continue;

		const struct frame *frame = catalog_frame(catalog, row->frame);
		union cell *cells = table_add_row(table);

		cells[CALL_NAME].text = frame_name(catalog, frame);
		cells[CALL_MODULE].text = frame_module_name(catalog, frame);
		set_source_cells(cells + CALL_FILE, catalog, frame);
		set_figures(cells, row, probes_were_off(&summary->results->probe_costs));
		set_async_figures(table, cells, row);
		ordinary_count += !row->is_async;
		if (row->is_detached) {
			table->columns[CALL_DETACHED].heading = "TOO HOT";
			continue;
		}
		if (row->outcomes[CALL_UNWOUND])
			table->columns[CALL_UNWOUND_COUNT].heading = "UNWOUND";
		if (row->outcomes[CALL_UNFINISHED])
			table->columns[CALL_UNFINISHED_COUNT].heading = "UNFINISHED";
		if (row->outcomes[CALL_UNTIMED])
			table->columns[CALL_UNTIMED_COUNT].heading = "UNTIMED";
	}
	if (table_rows(table) && !ordinary_count)
		table->columns[CALL_SELF].heading = NULL;
	table_sort(table, CALL_TOTAL);
}

static void fill_calls(const struct summary *summary, struct table *table)
{
	fill_call_rows(summary, table, EVENT_CALL);
}

static void add_slow_call(struct table *table, const struct catalog *catalog,
			  const struct event *call)
{
	const struct frame *frame = innermost_frame_of(catalog, call->stack);
	union cell *cells = table_add_row(table);

	cells[ROW_NAME].text = frame_name(catalog, frame);
	cells[ROW_MODULE].text = frame_module_name(catalog, frame);
	cells[ROW_START].number = event_start(call);
	cells[ROW_DURATION].number = call->value;
	cells[ROW_OUTCOME].text = call_outcome_key(call_outcome_of(call));
	cells[ROW_PID].number = call->pid;
	cells[ROW_TID].number = call->tid;
	cells[ROW_LABELS].number = call->labels;
	cells[ROW_STACK].number = call_has_callers(call) ? call->stack : UNKNOWN_NUMBER;
	cells[ROW_DETAILS].event = call;
}

void fill_slowest(const struct summary *summary, struct table *table, enum event_kind kind)
{
	const struct calls *calls = calls_of(summary->results);

	vec_for_each(row, &calls->rows) {
		if (row->kind != kind || row->is_detached)
			continue;
		vec_sort(&row->slowest, compare_durations);
		for (size_t i = 0; i < min_u64(row->slowest.count, calls_slowest_wanted(calls));
		     i++)
			add_slow_call(table, &summary->results->catalog, &row->slowest.items[i]);
	}
	table_sort(table, ROW_DURATION);
}

static const struct column async_columns[] = {
	{"running_ns", NULL, COLUMN_DURATION},
	{"waiting_ns", NULL, COLUMN_DURATION},
	{"excess_ns", NULL, COLUMN_DURATION},
	{"await_line", NULL, COLUMN_ID},
	{0},
};

static void fill_slowest_calls(const struct summary *summary, struct table *table)
{
	table_add_columns(table, async_columns);
	fill_slowest(summary, table, EVENT_CALL);
	for (size_t row = 0; row < table_rows(table); row++) {
		const struct event *call = table_row(table, row)[ROW_DETAILS].event;
		union cell *cells = table_row(table, row) + EVENT_COLUMN_COUNT;
		struct details details;

		decode_details(call, &details);

		u64 running_ns = running_time_of(call, &details);
		bool is_async = is_async_call(&details);

		cells[0].number = if_known(is_async, running_ns);
		cells[1].number = if_known(is_async, call->value - running_ns);
		cells[2].number = if_known(is_async, detail_amount(&details, DETAIL_EXCESS_NS));
		cells[3].number = detail_amount(&details, DETAIL_AWAIT_LINE) ?: UNKNOWN_NUMBER;
	}
}

/* Counters that did not move are left out. */
static void describe_counter(struct buffer *lines, const struct details *details,
			     const struct detail_column *column)
{
	auto_buffer struct buffer text = {0};
	i64 number = details->numbers[column->detail];
	struct caption (*format)(u64) = column->form == FORM_DURATION ? format_duration
					: column->form == FORM_SIZE   ? format_size
								      : format_count;

	if (column->form == FORM_ADDRESS || column->form == FORM_TEXT) {
		buffer_text(lines, column->key);
		add_remark(lines, "=", detail_text(details, column->detail, &text));
	} else if (number) {
		buffer_format(lines, "%s=%s%s\n", column->key, number < 0 ? "-" : "",
			      format(number < 0 ? -(u64)number : (u64)number).text);
	}
}

static void describe_async_call(struct buffer *lines, const struct event *call,
				const struct details *details)
{
	u64 running_ns = running_time_of(call, details);
	u64 excess_ns = detail_amount(details, DETAIL_EXCESS_NS);
	u64 line = detail_amount(details, DETAIL_AWAIT_LINE);

	buffer_format(lines, "running=%s\nwaiting=%s\n", format_duration(running_ns).text,
		      format_duration(call->value - running_ns).text);
	if ((double)excess_ns > NOTABLE_EXCESS * (double)running_ns)
		buffer_format(lines, "max_excess=%s\n", format_duration(excess_ns).text);
	if (line)
		buffer_format(lines, "await_line=%" PRIu64 "\n", line);
}

const char *describe_slow_call(const struct event *call, struct buffer *storage,
			       struct buffer *lines)
{
	struct details details;

	decode_details(call, &details);
	if (is_async_call(&details))
		describe_async_call(lines, call, &details);
	if (has_detail(&details, DETAIL_VALUE))
		buffer_format(lines, "value=%" PRId64 "\n", details.numbers[DETAIL_VALUE]);
	add_remark(lines, "text=", detail_text(&details, DETAIL_TEXT, storage));
	for (const struct detail_column *column = detail_columns; column->key; column++)
		if (has_detail(&details, column->detail) && column->detail != DETAIL_STATEMENT)
			describe_counter(lines, &details, column);
	return detail_text(&details, DETAIL_STATEMENT, storage);
}

void keep_slowest_of_each(const struct summary *summary, struct table *table, size_t room)
{
	SCOPED(interner) names = {0};
	size_t kept = 0;

	if (table_rows(table) <= FEW_SLOWEST || results_slower_than(summary->results))
		return;
	for (size_t row = 0; row < table_rows(table); row++)
		if (interner_add(&names, table_row(table, row), ROW_START * sizeof(union cell)) ==
		    kept)
			memmove(table_row(table, kept++), table_row(table, row),
				table->width * sizeof(union cell));
	table->cells.count = kept * table->width;
}

static const struct section sections[] = {
	{"calls", "Calls", call_columns, fill_calls, 15, .is_main = true, .is_probed = true},
	{"slowest_calls", "Slowest calls", SLOWEST(fill_slowest_calls),
	 .thin = keep_slowest_of_each},
	{0},
};

static void list_facts(const struct results *results, struct feature_facts *facts)
{
	const struct catalog *catalog = &results->catalog;

	ADD_FACTS(&facts->probes, {"taken_off", FIELD_LIST});
	vec_for_each(row, &calls_of(results)->rows)
		if (row->is_detached)
			ADD_FACTS(&facts->probes,
				  text_field(NULL, frame_name(catalog,
							      catalog_frame(catalog, row->frame))));
	ADD_FACTS(&facts->probes, {NULL, FIELD_LIST_END});
}

void list_call_remarks(const struct results *results, struct remarks *remarks)
{
	struct buffer *out = &remarks->totals;
	const struct run *run = &results->run;
	u64 calls = calls_count(calls_of(results), EVENT_CALL),
	    zones = calls_count(calls_of(results), EVENT_ZONE);

	for (enum event_kind kind = EVENT_CALL; kind <= EVENT_FRAME; kind++) {
		u64 count = calls_count(calls_of(results), kind);

		if (count)
			buffer_format(&remarks->span_counts, ", %s %s%s", format_count(count).text,
				      event_types[kind].key, plural(count));
	}
	if (probes_were_off(&results->probe_costs) &&
	    vec_find(row, &calls_of(results)->rows, row->is_async && outlasts_windows(row)))
		buffer_text(&remarks->coverage,
			    "Async calls that outlast the probes' windows have no figures; raise "
			    "--max-overhead, or sample them with --awaits\n");
	buffer_text(out, "Traced");
	if (run_has(run, &calls_feature))
		buffer_format(out, " %s call%s%s", format_count(calls).text, plural(calls),
			      run_has(run, &zones_feature) ? " and" : "");
	if (run_has(run, &zones_feature))
		buffer_format(out, " %s zone%s", format_count(zones).text, plural(zones));
	if (!run_has_profile(run) && run_duration(run))
		buffer_format(out, " in %s", format_duration(run_duration(run)).text);
	buffer_text(out, "\n");
}

static void add_unlisted(blind_spot_list *spots, const struct results *results)
{
	static const struct list {
		enum event_kind kind;
		const char *what, *section, *cut_key, *summed_key;
		const char *with_sums; /* if they are more than that section */
	} lists[] = {
		{EVENT_CALL, "calls", "slowest_calls", "unlisted_calls", "summed_calls"},
		{EVENT_ZONE, "zones", "slowest_zones", "unlisted_zones", "summed_zones"},
		{EVENT_FRAME, "frames", "slowest_frames", "unlisted_frames", "summed_frames"},
		{EVENT_STALL, "runs", "stalls", "unlisted_stalls", "summed_stalls",
		 "stalls,stall_causes"},
	};
	const struct calls *calls = calls_of(results);

	for (const struct list *list = lists; list < lists + ARRAY_SIZE(lists); list++) {
		struct blind_spot cut = {list->cut_key, list->section},
				  summed = {list->summed_key, list->with_sums ?: list->section};

		vec_for_each(row, &calls->rows) {
			if (row->kind != list->kind || row->is_detached)
				continue;
			cut.amount += row->slow_count -
				      min_u64(row->slow_count, calls_slowest_wanted(calls));
			add_to(&summed.amount, row->summed_count);
		}
		add_blind_spot(spots, cut,
			       "slow %s, left out of the list for their number; raise "
			       "--slower-than, or export to SQLite",
			       list->what);
		add_blind_spot(spots, summed,
			       "%s or fewer that took %s, as the recording lists only those of "
			       "%s or more",
			       list->what, format_duration(calls->asked_ns).text,
			       format_duration(results->run.slower_than_ns).text);
	}
}

static void list_blind_spots(const struct results *results, blind_spot_list *spots)
{
	bool lists_all = results_slower_than(results);
	struct blind_spot hot = {"taken_off", "slowest_calls"};
	/* The other sections are estimated for that time. */
	struct blind_spot off = {"between_windows_ns", "stall_causes,awaits",
				 results->probe_costs.off_ns, true};

	add_unlisted(spots, results);
	vec_for_each(row, &calls_of(results)->rows)
		hot.amount += row->is_detached && lists_all;
	add_blind_spot(spots, hot,
		       "functions that were too hot to time, whose slow calls are not listed");
	if (lists_all)
		off.sections =
			"stall_causes,awaits,stalls,slowest_calls,slowest_zones,slowest_frames";
	if (lists_all || run_has(&results->run, &coroutines_feature))
		add_blind_spot(spots, off,
			       "in which the probes were out, "
			       "so its slow calls, stalls and waits are not listed");
}

const struct summarizer calls_summarizer = {
	.sections = sections,
	.list_facts = list_facts,
	.list_remarks = list_call_remarks,
	.list_blind_spots = list_blind_spots,
	.option = "--calls",
};
