#include "analysis/blind_spots.h"

#include <stdarg.h>

#include "base/text.h"
#include "features/coroutines/runtime_facts.h"

static PRINTF_LIKE(3, 4) void add(blind_spot_list *spots, struct blind_spot spot,
				  const char *meaning, ...)
{
	va_list args;

	if (!spot.amount)
		return;
	va_start(args, meaning);
	vsnprintf(spot.meaning, sizeof(spot.meaning), meaning, args);
	va_end(args);
	vec_push(spots, spot);
}

static void add_unread_waits(blind_spot_list *spots, const struct results *results)
{
	u64 pauses = 0;

	vec_for_each(row, &results->coroutines.rows) {
		u64 runs = row->sums[SUM_RUNS];

		if (!runtime_facts_named(catalog_string(&results->catalog, row->runtime))
			     ->tells_waits)
			pauses = add_saturating(pauses, runs - min_u64(runs, finished_of(row)));
	}
	add(spots, (struct blind_spot){"unread_awaits", "awaits", pauses},
	    "pauses of coroutines, as profbpf reads where they wait only in Go");
}

static void add_parked(blind_spot_list *spots, const struct results *results)
{
	if (results->run.has_coroutines && !results->run.is_command)
		add(spots,
		    (struct blind_spot){"parked_coroutines", "coroutines,awaits",
					results->tasks.process_by_pid.count ?: 1},
		    "processes whose coroutines are not seen while they stay parked from before "
		    "the start");
}

static void add_unlisted(blind_spot_list *spots, const struct results *results)
{
	static const struct list {
		enum event_kind kind;
		const char *what, *section, *with_sums, *cut_key, *summed_key;
	} lists[] = {
		{EVENT_CALL, "calls", "slowest_calls", "slowest_calls", "unlisted_calls",
		 "summed_calls"},
		{EVENT_ZONE, "zones", "slowest_zones", "slowest_zones", "unlisted_zones",
		 "summed_zones"},
		{EVENT_FRAME, "frames", "slowest_frames", "slowest_frames", "unlisted_frames",
		 "summed_frames"},
		{EVENT_STALL, "runs", "stalls", "stalls,stall_causes", "unlisted_stalls",
		 "summed_stalls"},
	};
	const struct calls *calls = &results->calls;

	for (const struct list *list = lists; list < lists + ARRAY_SIZE(lists); list++) {
		struct blind_spot cut = {list->cut_key, list->section},
				  summed = {list->summed_key, list->with_sums};

		vec_for_each(row, &calls->rows) {
			if (row->kind != list->kind || row->is_taken_off)
				continue;
			cut.amount += row->slow_count -
				      min_u64(row->slow_count, calls_slowest_wanted(calls));
			summed.amount = add_saturating(summed.amount, row->summed_count);
		}
		add(spots, cut,
		    "slow %s, left out of the list for their number; raise --slower-than, or "
		    "export to SQLite",
		    list->what);
		add(spots, summed,
		    "%s or fewer that took %s, as the recording lists only those of %s or more",
		    list->what, format_duration(calls->asked_ns).text,
		    format_duration(results->run.slower_than_ns).text);
	}
}

static void add_taken_off(blind_spot_list *spots, const struct results *results)
{
	struct blind_spot spot = {"taken_off", "slowest_calls"};

	vec_for_each(row, &results->calls.rows)
		spot.amount += row->is_taken_off && results_slower_than(results);
	add(spots, spot, "functions that were too hot to time, whose slow calls are not listed");
}

/* The other sections are estimated for that time. */
static void add_time_between_windows(blind_spot_list *spots, const struct results *results)
{
	bool lists_all = results_slower_than(results);

	if (lists_all || results->run.has_coroutines)
		add(spots,
		    (struct blind_spot){"between_windows_ns",
					lists_all ? "stall_causes,awaits,stalls,slowest_calls,"
						    "slowest_zones,slowest_frames"
						  : "stall_causes,awaits",
					results->calls.costs.off_ns, true},
		    "in which the probes were out, so its slow calls, stalls and waits are not "
		    "listed");
}

blind_spot_list find_blind_spots(const struct results *results)
{
	blind_spot_list spots = {0};

	add_unread_waits(&spots, results);
	add_parked(&spots, results);
	add_unlisted(&spots, results);
	add_taken_off(&spots, results);
	add_time_between_windows(&spots, results);
	return spots;
}

bool section_has_blind_spot(const struct results *results, const char *section)
{
	blind_spot_list spots = find_blind_spots(results);
	bool has_one = false;

	vec_for_each(spot, &spots)
		has_one |= is_listed(spot->sections, section);
	vec_deinit(&spots);
	return has_one;
}
