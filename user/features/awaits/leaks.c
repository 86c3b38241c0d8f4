/* Finds the places at which the number of parked tasks keeps growing. */
#include <math.h>

#include "analysis/summary.h"
#include "features/awaits/awaits.h"
#include "model/own_code.h"

#define PARTS 4 /* of the run, each of which must have more than the one before */
#define LEAST_GROWTH 6
#define LEAST_STEP_SHARE 0.1 /* of all growth: one that has levelled off is no leak */
#define DEVIATIONS 2	     /* of sampling noise, that each step must exceed */

enum {
	NAME,
	REASON,
	FUNCTION,
	FILE_NAME,
	LINE,
	SPAWNER,
	SPAWNED_AT,
	PID,
	LIVE,
	GROWTH,
	RATE,
	STACK,
	LINES
};

const struct column task_leak_columns[] = {
	[NAME] = {"name", "TASK", COLUMN_TEXT},
	[REASON] = {"reason", "FOR", COLUMN_TEXT},
	[FUNCTION] = {"function", "IN", COLUMN_TEXT},
	[FILE_NAME] = {"file", NULL, COLUMN_TEXT},
	[LINE] = {"line", "LINE", COLUMN_ID},
	[SPAWNER] = {"spawner", "SPAWNED BY", COLUMN_TEXT},
	[SPAWNED_AT] = {"spawned_at", NULL, COLUMN_TEXT},
	[PID] = {"pid", NULL, COLUMN_ID},
	[LIVE] = {"live", "LIVE", COLUMN_COUNT},
	[GROWTH] = {"growth", "GROWTH", COLUMN_COUNT},
	[RATE] = {"per_second", "A SECOND", COLUMN_REAL},
	[STACK] = {"stack", NULL, COLUMN_FRAMES},
	[LINES] = {"lines", NULL, COLUMN_LINES},
	{0},
};

/* How many tasks there were on average, and by how much sampling may have missed that. */
struct level {
	double tasks, variance;
};

/* Those that were spawned before the attach have no known spawner, but are the same leak. */
struct place_curve {
	struct task_curve curve;
	u32 spawner;
};

static struct level level_in(const struct task_curve *curve, size_t first, size_t count, u64 bin_ns)
{
	struct weight sum = {0};

	for (size_t i = first; i < first + count; i++)
		weight_add(&sum, curve->bins[i]);

	double tasks = (double)sum.amount / (double)(count * bin_ns);

	return (struct level){tasks, tasks * tasks / (double)(sum.count ?: 1)};
}

/* In tasks for each part; 0 unless it has grown throughout. */
static double steady_growth(const struct level *levels)
{
	double growth = levels[PARTS - 1].tasks - levels[0].tasks;

	for (size_t i = 1; i < PARTS; i++) {
		double step = levels[i].tasks - levels[i - 1].tasks;

		if (step < LEAST_STEP_SHARE * growth ||
		    step <= DEVIATIONS * sqrt(levels[i].variance + levels[i - 1].variance))
			return 0;
	}
	return growth < LEAST_GROWTH ? 0 : growth / (PARTS - 1);
}

static void add_if_leak(const struct results *results, struct table *table,
			const struct place_curve *found)
{
	const struct catalog *catalog = &results->catalog;
	const struct task_times *times = task_times_of(results);
	const struct task_place *place = &times->places.items[found->curve.place];
	size_t bins = (times->last - times->start) / times->bin_ns, width = bins / PARTS;
	struct level levels[PARTS];

	if (!width)
		return;
	for (size_t i = 0; i < PARTS; i++)
		levels[i] =
			level_in(&found->curve, bins - (PARTS - i) * width, width, times->bin_ns);

	double step = steady_growth(levels);

	if (!step)
		return;

	double rate = step / (double)(width * times->bin_ns),
	       live = levels[PARTS - 1].tasks + step / 2 +
		      rate * (double)((times->last - times->start) % times->bin_ns);
	const struct frame *site = catalog_frame(catalog, wait_site_in(catalog, place->stack)),
			   *spawner = catalog_frame(catalog, found->spawner);
	auto_free char *spawned_at = describe_line(catalog, spawner);
	union cell *cells = table_add_row(table);

	cells[NAME].text = frame_name(catalog, catalog_frame(catalog, place->location));
	cells[REASON].text = catalog_string_or_null(catalog, place->reason);
	cells[FUNCTION].text = frame_name(catalog, site);
	set_source_cells(cells + FILE_NAME, catalog, site);
	cells[SPAWNER].text = catalog_string_or_null(catalog, spawner->name);
	cells[SPAWNED_AT].text = table_add_text(table, spawned_at);
	cells[PID].number = found->curve.pid;
	cells[LIVE].number = llround(live);
	cells[GROWTH].number =
		min_u64(scaled_amount(times->last - times->start, rate), cells[LIVE].number);
	cells[RATE].real = rate * NS_PER_SECOND;
	cells[STACK].number = cells[LINES].number = place->stack;
}

void fill_task_leaks(const struct summary *summary, struct table *table)
{
	const struct task_times *times = task_times_of(summary->results);
	KEYED_VEC(struct place_curve) merged = {0};

	vec_for_each(curve, &times->curves) {
		const struct task_place *place = &times->places.items[curve->place];
		const u32 key[] = {curve->pid, place->stack, place->reason};
		struct place_curve *sum = keyed_vec_get(&merged, key, {{curve->pid, curve->place}});

		for (size_t i = 0; i < CURVE_BINS; i++)
			weight_add(&sum->curve.bins[i], curve->bins[i]);
		if (place->spawner &&
		    (!sum->spawner ||
		     place->weight.amount > times->places.items[sum->curve.place].weight.amount)) {
			sum->spawner = place->spawner;
			sum->curve.place = curve->place;
		}
	}
	vec_for_each(found, &merged)
		add_if_leak(summary->results, table, found);
	keyed_vec_deinit(&merged);
	table_sort(table, GROWTH);
}

void describe_task_leak(const struct summary *summary, const union cell *cells,
			struct buffer *lines)
{
	buffer_format(lines, "more (%.1f a second, now about %s) of ", cells[RATE].real,
		      format_count(cells[LIVE].number).text);
	describe_task(lines, cells[NAME].text, cells[REASON].text);
	buffer_text(lines, "\n");
	describe_spawner(lines, cells[SPAWNER].text, cells[SPAWNED_AT].text);
}
