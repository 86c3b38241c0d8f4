#include "features/zones/zones.h"

#include <math.h>

#include "analysis/results.h"

static void take(void *state, struct results *results, const struct event *mark)
{
	struct marks *marks = state;
	const struct catalog *catalog = &results->catalog;
	const struct frame *frame = innermost_frame_of(catalog, mark->stack);
	bool is_plot = mark->kind == EVENT_PLOT;
	const u32 key[] = {mark->kind, is_plot ? frame->name : frame->file,
			   is_plot ? 0 : frame->line};
	struct mark_row *row = keyed_vec_get(
		&marks->rows, key,
		{mark->kind, catalog_stack(catalog, mark->stack).frame, .least = NAN, .most = NAN});
	struct details details;

	row->count++;
	if (is_plot) {
		row->last = plot_value(mark);
		if (!isnan(row->last)) {
			row->least = fmin(row->least, row->last);
			row->most = fmax(row->most, row->last);
		}
	} else {
		decode_details(mark, &details);
		detail_text(&details, DETAIL_TEXT, &row->last_text);
	}
}

static void deinit(void *state)
{
	struct marks *marks = state;

	vec_for_each(row, &marks->rows)
		buffer_deinit(&row->last_text);
	keyed_vec_deinit(&marks->rows);
}

static bool is_empty(const void *marks)
{
	return !((const struct marks *)marks)->rows.count;
}

/* Zones and frames are summed with the calls. */
const struct analyzer zones_analyzer = {sizeof(struct marks),
					KIND_BIT(EVENT_MESSAGE) | KIND_BIT(EVENT_PLOT), take,
					deinit, is_empty};
