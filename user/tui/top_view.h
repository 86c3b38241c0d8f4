/* The state of the live view, and what the keys do to it. top_screen.c draws it. */
#pragma once

#include "analysis/summary.h"
#include "tui/activity.h"
#include "tui/listing.h"

#define MAX_TABS 32

/* A section's rows, or a function's callers. */
struct pane {
	const struct section *section; /* NULL for callers */
	const char *name, *module;     /* of the function that is called */
	struct listing listing;
	size_t first_row; /* on the screen */
};

struct top_view {
	struct activity *activity;

	/* The moment that is shown. `results` is the run's, but for its samples. */
	struct time_slice slice;
	struct results results;
	struct summary summary;
	u64 duration;
	u64 interval;
	u64 next_update; /* monotonic */

	struct pane tabs[MAX_TABS];
	size_t tab_count, tab;
	VEC(struct pane) callers; /* opened on top of the tab, each from the one before */

	bool shows_all; /* rather than what is recent */
	bool is_paused, is_typing, shows_help;
	int page_rows; /* as last drawn */
};

/* The terminal must be open. The view must not move. */
void top_view_init(struct top_view *view, struct activity *activity);
void top_view_deinit(struct top_view *view);
/* Takes the keys that were pressed, and draws if anything is new. False once the user quits. */
bool top_view_step(struct top_view *view);
void top_screen_draw(struct top_view *view);

static inline struct pane *top_view_pane(struct top_view *view)
{
	return view->callers.count ? vec_last(&view->callers) : &view->tabs[view->tab];
}
