#include "features/zones/zones.h"

#include <math.h>

#include "analysis/results.h"

static void take(void *state, struct results *results, const struct event *mark)
{
	mark_list *marks = state;
	const struct catalog *catalog = &results->catalog;
	const struct frame *frame = innermost_frame_of(catalog, mark->stack);
	bool is_plot = mark->kind == EVENT_PLOT;
	const u32 key[] = {mark->kind, is_plot ? frame->name : frame->file,
			   is_plot ? 0 : frame->line};
	struct mark_row *row = keyed_vec_get(
		marks, key,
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
	mark_list *marks = state;

	vec_for_each(row, marks)
		buffer_deinit(&row->last_text);
	keyed_vec_deinit(marks);
}

static bool is_empty(const void *marks)
{
	return !((const mark_list *)marks)->count;
}

/* Zones and frames are summed with the calls. */
const struct analyzer zones_analyzer = {
	sizeof(mark_list), KIND_BIT(EVENT_MESSAGE) | KIND_BIT(EVENT_PLOT), take, deinit, is_empty};
