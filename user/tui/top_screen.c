#include "tui/top_view.h"

#include <limits.h>

#include "analysis/lower_bounds.h"
#include "base/text.h"
#include "base/units.h"
#include "tui/terminal.h"

#define NOTABLE_INTERVAL (2 * NS_PER_SECOND)
#define GAP 2
#define MIN_NAME_WIDTH 8
#define WIDTH_FOR_TIMES 70 /* on a narrower screen, times are only shares */
#define ROWS_FOR_FRAME 7   /* on a lower one, the table gets all but a line */

struct screen {
	struct top_view *view;
	struct pane *pane;
	struct terminal_size size;
	int row; /* the next free one */
};

static const char *const help[][2] = {
	{"Tab, Left, Right, 1-9", "another section"},
	{"Up, Down, j, k", "select a row; also PgUp, PgDn, Home, End"},
	{"Enter, c", "the callers of the selected function"},
	{"Esc", "clear the filter, or go back from callers"},
	{"/", "filter as you type; Enter keeps the filter"},
	{"s, S", "sort by the next column; reverse the order"},
	{"w", "the last 10 seconds, or all since the start or a reset"},
	{"p, Space", "pause the view; sampling goes on"},
	{"r", "reset the figures"},
	{"q", "quit"},
};

static void put_line(struct screen *screen, enum style style, const char *text)
{
	terminal_put(screen->row++, 0, screen->size.width, style, text);
}

/* Returns the column after it. */
static int put_word(const struct screen *screen, int column, enum style style, const char *text)
{
	int width = terminal_measure(text);

	terminal_put(screen->row, column, width, style, text);
	return column + width;
}

static void draw_title(struct screen *screen)
{
	const struct top_view *view = screen->view;
	const struct results *results = view->activity->results;
	auto_free char *title =
		xasprintf("  %s%s", catalog_string(&results->catalog, results->run.target),
			  format_rate(results->run.frequency_hz).text);
	int column = put_word(screen, 0, STYLE_STRONG, "profbpf top");

	if (view->is_paused)
		column = put_word(screen, column + GAP, STYLE_SELECTED, " PAUSED ");
	column = put_word(screen, column, STYLE_PLAIN, title);
	if (!view->is_paused && view->interval >= NOTABLE_INTERVAL) {
		auto_free char *pace = xasprintf("updated every %.0f s, as the profile is large",
						 (double)view->interval / 1e9);

		put_word(screen, column + GAP, STYLE_FAINT, pace);
	}
	screen->row++;
}

static void draw_totals(struct screen *screen, bool has_losses)
{
	const struct top_view *view = screen->view;
	struct weight total = view->slice.samples.total;
	const struct probe_costs *costs = &view->slice.probe_costs;
	auto_free char *slowdown = describe_slowdown(costs);
	auto_free char *probes =
		xasprintf("; probes cost %.1f%%, so it is %s%s", 100 * probe_overhead(costs),
			  slowdown, probes_were_off(costs) ? ", figures are estimates" : "");
	auto_buffer struct buffer line = {0};

	buffer_format(&line, "%s %.1f s: %s", view->shows_all ? "All" : "Last",
		      (double)view->duration / 1e9, total.count ? "" : "no samples");
	if (total.count)
		buffer_format(&line, "%.2f cores, %s sample%s, %s of stacks complete",
			      (double)total.amount / (double)(view->duration ?: 1),
			      format_count(total.count).text, plural(total.count),
			      format_share(view->slice.complete_stacks, total.count).text);
	buffer_text(&line, has_losses ? "" : ", nothing lost");

	int column = put_word(screen, 0, STYLE_PLAIN, buffer_string(&line));

	if (costs->target_ns)
		put_word(screen, column, overhead_is_notable(costs) ? STYLE_WARNING : STYLE_PLAIN,
			 probes);
	screen->row++;
}

static void draw_tabs(struct screen *screen)
{
	const struct top_view *view = screen->view;

	if (!screen->pane->section) {
		auto_free char *line = xasprintf("Callers of %s", screen->pane->name);

		put_line(screen, STYLE_STRONG, line);
		return;
	}
	/* Starts further on until the current tab fits. */
	for (size_t first = 0, fits = false; !fits; first++) {
		terminal_put(screen->row, 0, screen->size.width, STYLE_PLAIN, "");
		for (size_t tab = first, column = 0; tab < view->tab_count; tab++) {
			auto_free char *name =
				xasprintf(" %zu %s ", tab + 1, view->tabs[tab].section->name);

			column = put_word(screen, (int)column,
					  tab == view->tab ? STYLE_SELECTED : STYLE_PLAIN, name);
			if (tab == view->tab)
				fits = (int)column <= screen->size.width || tab == first;
		}
	}
	screen->row++;
}

/* The innermost function first, as the end of a line is what gets cut. */
static char *path_text(const struct call_tree *tree, u32 node, size_t wanted_size)
{
	struct buffer text = {0};

	for (; node && text.size < wanted_size; node = tree->nodes.items[node].caller)
		buffer_format(&text, "%s%s", text.size ? " < " : "",
			      call_node_function(tree, node)->name);
	return buffer_string(&text);
}

/* The caller frees it. */
static char *cell_text(const struct screen *screen, size_t row, size_t column)
{
	const struct listing *listing = &screen->pane->listing;
	union cell cell = listing->rows.items[row].cells[column];
	enum column_type type = listing->table.columns[column].type;

	if (type == COLUMN_TEXT)
		return xstrdup(text_of_cell(&listing->table, column, cell));
	if (type == COLUMN_STACK)
		return path_text(listing->tree, cell.number, MB_LEN_MAX * screen->size.width);
	if (type != COLUMN_TIME || cell.number == UNKNOWN_NUMBER)
		return xstrdup(format_cell(&listing->table, column, cell).text);

	struct caption share = format_share(cell.number, listing->table.whole);

	return screen->size.width < WIDTH_FOR_TIMES
		       ? xasprintf("%6s", share.text)
		       : xasprintf("%6s %7s", share.text, listing->table.format(cell.number).text);
}

struct grid {
	size_t count;
	size_t indexes[MAX_COLUMNS];
	int widths[MAX_COLUMNS];
};

static char *heading_text(const struct listing *listing, size_t index)
{
	const struct column *column = &listing->table.columns[index];
	bool descends = is_figure(column) != listing->is_reversed;

	if (index != listing->sort_column)
		return xstrdup(column->heading);
	if (!terminal_can_show("▼▲"))
		return xasprintf("%s %s", column->heading, descends ? "v" : "^");
	return xasprintf("%s %s", column->heading, descends ? "▼" : "▲");
}

/* Names are shortened, the widest first, until the columns fit. */
static void fit_grid(struct grid *grid, const struct column *columns, int width)
{
	int used = 1 - GAP;

	for (size_t i = 0; i < grid->count; i++)
		used += grid->widths[i] + GAP;
	for (; used > width; used--) {
		int *widest = NULL;

		for (size_t i = 0; i < grid->count; i++)
			if (!is_figure(&columns[grid->indexes[i]]) &&
			    grid->widths[i] > (widest ? *widest : MIN_NAME_WIDTH))
				widest = &grid->widths[i];
		if (!widest)
			return;
		--*widest;
	}
}

static void measure_grid(struct grid *grid, const struct screen *screen, size_t first, size_t end)
{
	const struct column *columns = screen->pane->listing.table.columns;

	grid->count = shown_columns(columns, grid->indexes);
	for (size_t i = 0; i < grid->count; i++) {
		size_t width = strlen(columns[grid->indexes[i]].heading) + strlen(" v");

		for (size_t row = first; row < end; row++) {
			auto_free char *text = cell_text(screen, row, grid->indexes[i]);

			width = max_u64(width, terminal_measure(text));
		}
		grid->widths[i] = (int)min_u64(width, screen->size.width);
	}
	fit_grid(grid, columns, screen->size.width);
}

#define HEADINGS SIZE_MAX

static void draw_row(struct screen *screen, const struct grid *grid, size_t row)
{
	const struct listing *listing = &screen->pane->listing;
	enum style style = row == HEADINGS	      ? STYLE_HEADING
			   : row == listing->selected ? STYLE_SELECTED
						      : STYLE_PLAIN;
	int column = 1;

	terminal_put(screen->row, 0, screen->size.width, style, "");
	for (size_t i = 0; i < grid->count; i++) {
		size_t index = grid->indexes[i];
		auto_free char *text = row == HEADINGS ? heading_text(listing, index)
						       : cell_text(screen, row, index);
		bool is_number = is_figure(&listing->table.columns[index]);
		int indent = is_number ? grid->widths[i] - terminal_measure(text) : 0;

		/* A figure that is cut short would read as another. */
		if (is_number && (indent < 0 || column + grid->widths[i] > screen->size.width))
			break;
		terminal_put(screen->row, column + indent, grid->widths[i] - indent, style, text);
		column += grid->widths[i] + GAP;
	}
	screen->row++;
}

static const char *why_empty(const struct screen *screen)
{
	if (table_rows(&screen->pane->listing.table))
		return " Nothing matches the filter; Esc clears it";
	if (screen->pane->section &&
	    section_has_blind_spot(&screen->view->results, screen->pane->section->name))
		return " Nothing that profbpf can see";
	if (!screen->view->slice.samples.total.count)
		return " Waiting for the target to use the CPU";
	return screen->pane->section ? " Nothing in this time" : " No callers in this time";
}

static void draw_table(struct screen *screen, int end_row)
{
	struct pane *pane = screen->pane;
	size_t selected = pane->listing.selected, count = pane->listing.rows.count;
	bool has_headings = end_row - screen->row > 1;
	size_t room = end_row - screen->row - has_headings;
	struct grid grid;

	screen->view->page_rows = (int)room;
	pane->first_row = min_u64(pane->first_row, min_u64(selected, count - min_u64(count, room)));
	if (selected >= pane->first_row + room)
		pane->first_row = selected + 1 - room;

	size_t end = min_u64(count, pane->first_row + room);

	measure_grid(&grid, screen, pane->first_row, end);
	if (has_headings)
		draw_row(screen, &grid, HEADINGS);
	for (size_t row = pane->first_row; row < end; row++)
		draw_row(screen, &grid, row);
	if (!count)
		put_line(screen, STYLE_FAINT, why_empty(screen));
}

static void draw_help(struct screen *screen, int end_row)
{
	for (size_t i = 0; i < ARRAY_SIZE(help) && screen->row < end_row; i++, screen->row++) {
		put_word(screen, 1, STYLE_HEADING, help[i][0]);
		put_word(screen, 25, STYLE_PLAIN, help[i][1]);
	}
}

static void draw_footer(struct screen *screen)
{
	const struct top_view *view = screen->view;
	struct listing *listing = &screen->pane->listing;
	const char *keys =
		"q quit  ? help  / filter  s sort  Enter callers  w window  p pause  r reset";
	int column = 0;

	screen->row = screen->size.rows - 1;
	if (view->is_typing || listing->filter.size) {
		auto_free char *filter = xasprintf(
			"Filter: %s%s (%s of %s)  ", buffer_string(&listing->filter),
			view->is_typing ? "_" : "", format_count(listing->rows.count).text,
			format_count(table_rows(&listing->table)).text);

		column = put_word(screen, 0, STYLE_STRONG, filter);
		keys = view->is_typing ? "Enter keeps it  Esc clears it" : "Esc clears it  ? help";
	} else if (!screen->pane->section) {
		keys = "q quit  ? help  Esc back  Enter this function's callers";
	}
	put_word(screen, column, STYLE_FAINT, view->shows_help ? "Any key goes back" : keys);
}

/* NULL if the tab has none. The caller frees it. */
static char *describe_blind_spots(const struct screen *screen)
{
	auto_vec blind_spot_list spots = find_blind_spots(&screen->view->results);
	const struct section *section = screen->pane->section;
	struct buffer text = {0};

	vec_for_each(spot, &spots)
		if (section && is_listed(spot->sections, section->name))
			buffer_format(&text, "%s%s %s",
				      text.size ? "; " : "Lower bounds: ", spot->figure.text,
				      spot->meaning);
	return text.size ? buffer_string(&text) : NULL;
}

void top_screen_draw(struct top_view *view)
{
	struct screen screen = {view, top_view_pane(view), terminal_begin()};
	auto_free char *losses = summarize_losses(view->activity->results);
	auto_free char *unseen = describe_blind_spots(&screen);
	bool has_frame = screen.size.rows >= ROWS_FOR_FRAME;
	bool has_footer = has_frame || (view->is_typing && screen.size.rows > 2);

	if (has_frame)
		draw_title(&screen);
	if (has_frame || (!losses && screen.size.rows > 1))
		draw_totals(&screen, losses || unseen);
	if (losses && screen.size.rows > 1) {
		auto_free char *line =
			xasprintf("Since the start: %s, so times may be too low", losses);

		put_line(&screen, STYLE_WARNING, line);
	}
	if (has_frame)
		draw_tabs(&screen);
	if (has_frame && unseen)
		put_line(&screen, STYLE_WARNING, unseen);
	(view->shows_help ? draw_help : draw_table)(&screen, screen.size.rows - has_footer);
	if (has_footer)
		draw_footer(&screen);
	terminal_show();
}
