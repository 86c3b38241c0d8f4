/* What the summary says of where tasks wait: measured by probes if they saw all, or else sampled.
 */
#include <string.h>

#include "analysis/facts.h"
#include "analysis/lower_bounds.h"
#include "analysis/summary.h"
#include "base/text.h"
#include "features/awaits/awaits.h"
#include "features/coroutines/coroutines.h"
#include "model/own_code.h"

#define NEGLIGIBLE_TASKS 0.005 /* at a time */
#define NOTABLE_UNREAD_DIVISOR 100

enum { NAME, HANDLER, REASON, FUNCTION, FILE_NAME, LINE, TIME, WAITS, TASKS, STACK, LINES };

static const struct column await_columns[] = {
	[NAME] = {"name", NULL, COLUMN_TEXT},
	[HANDLER] = {"handler", "HANDLER", COLUMN_TEXT},
	[REASON] = {"reason", "FOR", COLUMN_TEXT},
	[FUNCTION] = {"function", "IN", COLUMN_TEXT},
	[FILE_NAME] = {"file", NULL, COLUMN_TEXT},
	[LINE] = {"line", "LINE", COLUMN_ID},
	[TIME] = {"wait_ns", "WAITED", COLUMN_DURATION},
	[WAITS] = {"waits", "WAITS", COLUMN_COUNT},
	[TASKS] = {"mean_tasks", NULL, COLUMN_REAL},
	[STACK] = {"stack", NULL, COLUMN_FRAMES},
	[LINES] = {"lines", NULL, COLUMN_LINES},
	{0},
};

static bool is_measured(const struct results *results)
{
	return run_has(&results->run, &coroutines_feature) &&
	       !probes_were_off(&results->probe_costs);
}

static bool is_sampled(const struct results *results)
{
	return !is_measured(results) || has_idle_intervals(results);
}

/* Of those that differ only within libraries, the row shows the one that came first. */
static void add_await(const struct results *results, struct table *table, struct await_row await)
{
	const struct catalog *catalog = &results->catalog;
	const struct frame *site = catalog_frame(catalog, await.site);
	u32 name = catalog_frame(catalog, await.location)->name,
	    entry = own_entry(catalog, first_branch(catalog, await.chain));
	const u64 key[] = {pair_key(name, await.reason), pair_key(site->name, site->line),
			   hash_own_frames(catalog, await.chain)};
	union cell *cells = table_row_for(table, key, sizeof(key));

	if (!cells[NAME].text) {
		cells[NAME].text = frame_name(catalog, catalog_frame(catalog, await.location));
		cells[HANDLER].text =
			entry ? frame_name(catalog, innermost_frame_of(catalog, entry)) : NULL;
		cells[REASON].text = catalog_string_or_null(catalog, await.reason);
		set_place(cells + FUNCTION, catalog, site);
		cells[STACK].number = cells[LINES].number = await.chain ?: UNKNOWN_NUMBER;
	}
	cell_add(&cells[TIME], await.wait_ns);
	cell_add(&cells[WAITS], await.count);
	cells[TASKS].real = (double)cells[TIME].number / (double)run_duration(&results->run);
}

static int compare_waits(const void *left, const void *right)
{
	return COMPARE(((const struct await_row *)right)->wait_ns,
		       ((const struct await_row *)left)->wait_ns);
}

static void fill_awaits(const struct summary *summary, struct table *table)
{
	const struct results *results = summary->results;
	auto_vec VEC(struct await_row) awaits = {0};

	if (is_measured(results))
		vec_for_each(await, &coroutines_of(results)->awaits)
			vec_push(&awaits, *await);
	vec_for_each(place, &task_times_of(results)->places)
		if (!is_measured(results) || place->flags & TASK_IS_BLOCKED)
			vec_push(&awaits,
				 {place->location, wait_site_in(&results->catalog, place->stack),
				  place->reason, place->stack, UNKNOWN_NUMBER,
				  place->weight.amount});
	vec_sort(&awaits, compare_waits);
	vec_for_each(await, &awaits)
		add_await(results, table, *await);
	if (!is_measured(results))
		table->columns[WAITS].heading = NULL;
	table_sort(table, TIME);
}

void describe_task(struct buffer *lines, const char *name, const char *reason)
{
	text_append_printable(lines, name);
	if (reason) {
		buffer_text(lines, ": ");
		text_append_printable(lines, reason);
	}
}

void describe_spawner(struct buffer *lines, const char *function, const char *place)
{
	if (!function && !place)
		return;
	buffer_text(lines, function ? "spawned by " : "spawned");
	text_append_printable(lines, function ?: "");
	add_remark(lines, place ? " at " : "", place ?: "");
}

static void describe_await(const struct summary *summary, const union cell *cells,
			   struct buffer *lines)
{
	describe_task(lines, cells[HANDLER].text ?: cells[NAME].text, cells[REASON].text);
	if (cells[WAITS].number != UNKNOWN_NUMBER)
		buffer_format(lines, ", %s wait%s", format_count(cells[WAITS].number).text,
			      plural(cells[WAITS].number));
	if (run_duration(&summary->results->run))
		buffer_format(lines, ", %.*f at a time", cells[TASKS].real < 10 ? 2 : 0,
			      cells[TASKS].real);
	buffer_text(lines, "\n");
	if (cells[STACK].number == UNKNOWN_NUMBER)
		add_remark(lines, "in ", cells[FUNCTION].text);
}

/* A server's idle connections and its own loops would fill the few rows. */
static void prefer_own_code(const struct summary *summary, struct table *table, size_t room)
{
	size_t kept = 0;

	while (table_rows(table) > 1 &&
	       table_row(table, table_rows(table) - 1)[TASKS].real < NEGLIGIBLE_TASKS)
		table->cells.count -= table->width;
	for (size_t row = 0; table_rows(table) > room && row < table_rows(table); row++)
		if (table_row(table, row)[HANDLER].text)
			memmove(table_row(table, kept++), table_row(table, row),
				table->width * sizeof(union cell));
	if (kept)
		table->cells.count = kept * table->width;
}

static const char *why_empty(const struct results *results)
{
	return task_times_of(results)->wall.total.count || coroutines_of(results)->rows.count
		       ? NULL
		       : "no task ran in a runtime that profbpf knows";
}

static bool is_always(const struct results *results)
{
	return true;
}

static const struct section sections[] = {
	{"awaits", "Where tasks wait", await_columns, fill_awaits, 8, AS_TRACEBACKS,
	 .other_feature = &coroutines_feature, .is_main = true, .is_estimated = is_sampled,
	 .thin = prefer_own_code, .describe_row = describe_await, .why_empty = why_empty},
	{"task_leaks", "Leaks: where ever more tasks are parked", task_leak_columns,
	 fill_task_leaks, 5, AS_TRACEBACKS, .other_feature = &coroutines_feature, .is_final = true,
	 .is_estimated = is_always, .describe_row = describe_task_leak, .why_empty = why_empty},
	{0},
};

static void list_facts(const struct results *results, struct feature_facts *facts)
{
	const struct task_times *times = task_times_of(results);

	if (run_has(&results->run, &awaits_feature))
		ADD_FACTS(&facts->totals, number_field("task_wall_ns", times->wall.total.amount),
			  number_field("task_sample_ns", (u64)task_sample_ns(results)),
			  number_field("unread_tasks_ns", times->unread_ns));
}

static void list_remarks(const struct results *results, struct remarks *remarks)
{
	const struct task_times *times = task_times_of(results);
	struct weight total = times->wall.total;
	u64 duration = run_duration(&results->run);

	if (!total.count) {
		buffer_text(&remarks->totals,
			    "No task was seen; --awaits reads those of " READ_RUNTIMES "\n");
		return;
	}
	buffer_format(&remarks->totals, "Tasks spent %s, running or parked",
		      format_duration(total.amount).text);
	if (duration)
		buffer_format(&remarks->totals, " (%.1f at a time)",
			      (double)total.amount / (double)duration);
	buffer_format(&remarks->totals, ", from %s sample%s\n", format_count(total.count).text,
		      plural(total.count));
	buffer_format(&remarks->progress, "%s of tasks' time", format_duration(total.amount).text);
	if (times->unread_ns)
		buffer_format(&remarks->stacks,
			      "Tasks that kept moving, or could not be read: %s of their time\n",
			      format_share(times->unread_ns, total.amount).text);
}

static void list_blind_spots(const struct results *results, blind_spot_list *spots)
{
	const struct task_times *times = task_times_of(results);

	if (!is_measured(results) &&
	    times->unread_ns > times->wall.total.amount / NOTABLE_UNREAD_DIVISOR)
		add_blind_spot(spots,
			       (struct blind_spot){"unread_tasks_ns", "awaits", times->unread_ns,
						   true, true},
			       "of tasks that kept moving, or whose memory could not be read");
}

/* By self time, nearly all of it is in the marks that end its stacks. */
static bool replaces_functions(const struct results *results)
{
	return results_weight(results) == &task_wall_weight;
}

const struct summarizer awaits_summarizer = {
	.replaces_functions = replaces_functions,
	.sections = sections,
	.option = "--awaits or --coro",
	.list_facts = list_facts,
	.list_remarks = list_remarks,
	.list_blind_spots = list_blind_spots,
};
