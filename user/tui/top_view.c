#include "tui/top_view.h"

#include "analysis/function_views.h"
#include "os/clock.h"
#include "tui/terminal.h"

#define UPDATE_INTERVAL NS_PER_SECOND
#define FIRST_UPDATE_INTERVAL (250 * NS_PER_MS) /* while there is little to show */
/* However large the profile, updates take at most one part in this many of a core. */
#define INTERVAL_PER_UPDATE 20
#define MAX_FILTER_SIZE 200

/* The run's arrays move as they grow, so these pointers last only until it goes on. */
static void borrow_results(struct top_view *view)
{
	view->results = *view->activity->results;
	view->results.samples = view->slice.samples;
	view->results.weighed = view->slice.weighed;
	view->results.probe_costs = view->slice.probe_costs;
	for (size_t i = 0; i < MAX_FEATURES; i++)
		view->results.sums.of[i] = view->slice.sums.of[i] ?: view->results.sums.of[i];
}

static void fill_pane(struct top_view *view)
{
	struct pane *pane = top_view_pane(view);
	struct table table;

	borrow_results(view);
	if (pane->section)
		summary_table(&view->summary, pane->section, &table);
	else
		list_callers(&view->summary, pane->name, pane->module, &table);
	listing_fill(&pane->listing, table, &view->summary.tree);
}

static struct pane open_section(const struct section *section)
{
	size_t indexes[MAX_COLUMNS] = {0};
	struct table empty;

	section_init_table(section, &empty);
	shown_columns(empty.columns, indexes);
	return (struct pane){section, .listing.sort_column = indexes[0]};
}

/* A section gets its tab once there is something for it, and keeps it from then on. */
static void add_tabs(struct top_view *view)
{
	for_each_section(section) {
		size_t tab = 0;

		while (tab < view->tab_count && view->tabs[tab].section != section)
			tab++;
		if (tab == view->tab_count && tab < MAX_TABS && !section->is_final &&
		    summary_shows(&view->summary, section, true))
			view->tabs[view->tab_count++] = open_section(section);
	}
}

static void update(struct top_view *view)
{
	static const struct view_options everything;
	u64 began = monotonic_now();

	summary_deinit(&view->summary);
	time_slice_deinit(&view->slice);
	view->slice = activity_copy(view->activity, !view->shows_all);
	view->duration = view->activity->results->run.end_time - view->slice.start;
	borrow_results(view);
	summary_init(&view->summary, &view->results, &everything);
	add_tabs(view);
	fill_pane(view);
	view->interval =
		max_u64(view->duration < UPDATE_INTERVAL ? FIRST_UPDATE_INTERVAL : UPDATE_INTERVAL,
			(monotonic_now() - began) * INTERVAL_PER_UPDATE);
	view->next_update = began + view->interval;
}

static void close_callers(struct top_view *view, size_t kept)
{
	while (view->callers.count > kept)
		listing_deinit(&view->callers.items[--view->callers.count].listing);
}

void top_view_init(struct top_view *view, struct activity *activity)
{
	*view = (struct top_view){.activity = activity};
	update(view);
	top_screen_draw(view);
}

void top_view_deinit(struct top_view *view)
{
	close_callers(view, 0);
	vec_deinit(&view->callers);
	for (size_t tab = 0; tab < view->tab_count; tab++)
		listing_deinit(&view->tabs[tab].listing);
	summary_deinit(&view->summary);
	time_slice_deinit(&view->slice);
}

/* A row is about a function if it has a name and a module, or a stack that ends in one. */
static void open_callers(struct top_view *view)
{
	const struct listing *listing = &top_view_pane(view)->listing;
	struct pane callers = {.listing.sort_column = NEIGHBOUR_TIME};

	for (size_t i = 0; listing->rows.count && i < listing->table.width; i++) {
		const struct column *column = &listing->table.columns[i];
		union cell cell = listing->rows.items[listing->selected].cells[i];

		if (column->type == COLUMN_STACK) {
			callers.name = call_node_function(listing->tree, cell.number)->name;
			callers.module = call_node_function(listing->tree, cell.number)->module;
		} else if (!strcmp(column->key, "name")) {
			callers.name = cell.text;
		} else if (!strcmp(column->key, "module")) {
			callers.module = cell.text ?: "";
		}
	}
	/* Callers are weighed as the functions are, which would not fit a table of another kind. */
	if (callers.name && callers.module && view->tabs[view->tab].section->follows_type)
		vec_push(&view->callers, callers);
}

static void open_tab(struct top_view *view, size_t tab)
{
	if (tab >= view->tab_count)
		return;
	close_callers(view, 0);
	view->tab = tab;
}

static void sort_by_next_column(struct listing *listing)
{
	size_t indexes[MAX_COLUMNS] = {0}, at = 0;
	size_t count = shown_columns(listing->table.columns, indexes);

	while (at < count && indexes[at] != listing->sort_column)
		at++;
	listing->sort_column = indexes[at + 1 < count ? at + 1 : 0];
	listing->is_reversed = false;
}

static void type_filter(struct top_view *view, int key)
{
	struct listing *listing = &top_view_pane(view)->listing;
	struct buffer *filter = &listing->filter;

	if (key == PRESSED_ENTER || key == PRESSED_ESCAPE) {
		view->is_typing = false;
		filter->size = key == PRESSED_ENTER ? filter->size : 0;
	} else if (key == PRESSED_BACKSPACE) {
		/* A whole character of UTF-8. */
		while (filter->size && (filter->data[--filter->size] & 0xc0) == 0x80)
			;
	} else if (key >= ' ' && key <= UINT8_MAX && filter->size < MAX_FILTER_SIZE) {
		buffer_uint(filter, key, 1);
		listing->selected = 0;
	}
}

/* 0 if the key does not move the selection. */
static i64 rows_to_move(const struct top_view *view, int key)
{
	const int moves[][2] = {
		{PRESSED_UP, -1},  {PRESSED_PAGE_UP, -view->page_rows},	 {PRESSED_HOME, INT32_MIN},
		{PRESSED_DOWN, 1}, {PRESSED_PAGE_DOWN, view->page_rows}, {PRESSED_END, INT32_MAX},
	};

	if (!view->is_typing && (key == 'k' || key == 'j'))
		return key == 'k' ? -1 : 1;
	for (size_t i = 0; i < ARRAY_SIZE(moves); i++)
		if (key == moves[i][0])
			return moves[i][1];
	return 0;
}

static void run_command(struct top_view *view, int key)
{
	struct listing *listing = &top_view_pane(view)->listing;

	switch (key) {
	case PRESSED_RIGHT:
		open_tab(view, (view->tab + 1) % view->tab_count);
		break;
	case PRESSED_LEFT:
		open_tab(view, (view->tab ?: view->tab_count) - 1);
		break;
	case '1' ... '9':
		open_tab(view, key - '1');
		break;
	case PRESSED_ENTER:
	case 'c':
		open_callers(view);
		break;
	case PRESSED_ESCAPE:
	case PRESSED_BACKSPACE:
		if (listing->filter.size)
			listing->filter.size = 0;
		else if (view->callers.count)
			close_callers(view, view->callers.count - 1);
		break;
	case '/':
		view->is_typing = true;
		break;
	case 's':
		sort_by_next_column(listing);
		break;
	case 'S':
		listing->is_reversed = !listing->is_reversed;
		break;
	case 'p':
	case ' ':
		view->is_paused = !view->is_paused;
		break;
	case 'w':
		view->shows_all = !view->shows_all;
		update(view);
		break;
	case 'r':
		activity_reset(view->activity);
		view->is_paused = false;
		update(view);
		break;
	case '?':
	case 'h':
		view->shows_help = true;
		break;
	}
}

static void take_key(struct top_view *view, int key)
{
	i64 rows = rows_to_move(view, key);

	if (view->shows_help) {
		view->shows_help = false;
	} else if (rows) {
		listing_move(&top_view_pane(view)->listing, rows);
	} else {
		(view->is_typing ? type_filter : run_command)(view, key);
		fill_pane(view);
	}
}

bool top_view_step(struct top_view *view)
{
	bool has_changed = false;

	for (int key; (key = terminal_read_key()) != PRESSED_NOTHING; has_changed = true) {
		if (key == 'q' && !view->is_typing)
			return false;
		if (key != PRESSED_OTHER)
			take_key(view, key);
	}
	if (!view->is_paused && monotonic_now() >= view->next_update) {
		update(view);
		has_changed = true;
	}
	if (has_changed)
		top_screen_draw(view);
	return true;
}
