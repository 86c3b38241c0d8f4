#include "features/zones/marks.h"

#include <math.h>

void marks_take(struct marks *marks, const struct catalog *catalog, const struct event *mark)
{
	const struct frame *frame = innermost_frame_of(catalog, mark->stack);
	bool is_plot = mark->kind == EVENT_PLOT;
	const u32 key[] = {mark->kind, is_plot ? frame->name : frame->file,
			   is_plot ? 0 : frame->line};
	u32 index = interner_add(&marks->keys, key, sizeof(key));
	struct details details;

	if (index == marks->rows.count)
		vec_push(&marks->rows, {mark->kind, catalog_stack(catalog, mark->stack).frame,
					.least = NAN, .most = NAN});

	struct mark_row *row = &marks->rows.items[index];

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

void marks_deinit(struct marks *marks)
{
	vec_for_each(row, &marks->rows)
		buffer_deinit(&row->last_text);
	vec_deinit(&marks->rows);
	interner_deinit(&marks->keys);
}
