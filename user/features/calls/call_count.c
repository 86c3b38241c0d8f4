#include "features/calls/call_count.h"

#include "analysis/build_names.h"
#include "features/calls/analyzer.h"
#include "features/zones/events.h"
#include "model/pattern.h"

static bool is_of_work(const struct call_row *row)
{
	return row->kind >= EVENT_CALL && row->kind <= EVENT_FRAME;
}

/* One build may have only a clone of the function. */
static bool matches(const struct catalog *catalog, const struct call_row *row, const char *pattern)
{
	const struct frame *frame = catalog_frame(catalog, row->frame);
	const char *module = catalog_string(catalog, catalog_module(catalog, frame->module)->name);
	auto_buffer struct buffer stem = {0};

	append_function_stem(&stem, frame_name(catalog, frame));
	return pattern_matches_function(pattern, module, frame_name(catalog, frame)) ||
	       pattern_matches_function(pattern, module, buffer_string(&stem));
}

struct call_count count_calls_of(const struct results *results, const char *pattern)
{
	/* The daemon's rests leave out as much of the cost as of the calls. */
	struct call_count count = {.is_estimated =
					   results->probe_costs.off_ns > results->run.rested_ns};

	vec_for_each(row, &calls_of(results)->rows) {
		if (!is_of_work(row) || !matches(&results->catalog, row, pattern))
			continue;
		count.calls = add_saturating(count.calls,
					     add_saturating(row->seen.calls, row->unseen.calls));
		count.is_partial |= row->is_taken_off;
	}
	return count;
}

const char *costliest_call(const struct results *results)
{
	const struct call_row *costliest = NULL;

	vec_for_each(row, &calls_of(results)->rows)
		if (is_of_work(row) &&
		    (!costliest || row->seen.total_ns > costliest->seen.total_ns))
			costliest = row;
	return costliest ? frame_name(&results->catalog,
				      catalog_frame(&results->catalog, costliest->frame))
			 : NULL;
}
