#include "tui/listing.h"

#include <xxhash.h>

#include "base/units.h"

struct description {
	u64 identity;
	bool matches;
};

static void add_name(struct description *description, const char *name, const char *filter)
{
	description->identity = XXH3_64bits_withSeed(name, strlen(name), description->identity);
	description->matches = description->matches || strcasestr(name, filter);
}

/* Every path in one pass, as paths share their callers. The caller frees them. */
static struct description *describe_paths(const struct call_tree *tree, const char *filter)
{
	struct description *paths = xcalloc(tree->nodes.count, sizeof(*paths));

	for (u32 node = 1; node < tree->nodes.count; node++) {
		paths[node] = paths[tree->nodes.items[node].caller];
		add_name(&paths[node], call_node_function(tree, node)->name, filter);
	}
	return paths;
}

static void list_rows(struct listing *listing)
{
	const char *filter = buffer_string(&listing->filter);
	const struct table *table = &listing->table;
	auto_free struct description *paths = NULL;

	listing->rows.count = 0;
	for (size_t row = 0; row < table_rows(table); row++) {
		const union cell *cells = table_row(table, row);
		struct description whole = {.matches = !*filter};

		for (size_t i = 0; i < table->width; i++) {
			if (table->columns[i].type == COLUMN_TEXT) {
				add_name(&whole, cells[i].text ?: "", filter);
			} else if (table->columns[i].type == COLUMN_ID) {
				add_name(&whole, format_caption("%" PRIu64, cells[i].number).text,
					 filter);
			} else if (table->columns[i].type == COLUMN_STACK) {
				paths = paths ?: describe_paths(listing->tree, filter);
				whole.identity ^= paths[cells[i].number].identity;
				whole.matches |= paths[cells[i].number].matches;
			}
		}
		if (whole.matches)
			vec_push(&listing->rows, {cells, whole.identity});
	}
}

static int compare_cells(const struct listing *listing, union cell a, union cell b)
{
	switch (listing->table.columns[listing->sort_column].type) {
	case COLUMN_TEXT:
		return strcasecmp(a.text ?: "", b.text ?: "");
	case COLUMN_STACK:
		return strcasecmp(call_node_function(listing->tree, a.number)->name,
				  call_node_function(listing->tree, b.number)->name);
	case COLUMN_ID:
		return COMPARE(a.number, b.number);
	default:
		/* UNKNOWN_NUMBER wraps around, and so goes last. */
		return COMPARE(b.number + 1, a.number + 1);
	}
}

static int compare_rows(const void *left, const void *right, void *context)
{
	const struct listing *listing = context;
	const struct listed_row *a = left, *b = right;
	size_t column = listing->sort_column;
	int order = compare_cells(listing, a->cells[column], b->cells[column]);

	/* Ties keep the section's own order. */
	return (listing->is_reversed ? -order : order) ?: COMPARE(a->cells, b->cells);
}

void listing_fill(struct listing *listing, struct table table, const struct call_tree *tree)
{
	u64 followed = listing->selected ? listing->rows.items[listing->selected].identity : 0;

	table_deinit(&listing->table);
	listing->table = table;
	listing->tree = tree;
	list_rows(listing);
	if (listing->rows.count)
		qsort_r(listing->rows.items, listing->rows.count, vec_item_size(&listing->rows),
			compare_rows, listing);
	for (size_t row = listing->rows.count; followed && row--;)
		if (listing->rows.items[row].identity == followed)
			listing->selected = row;
	listing_move(listing, 0);
}

void listing_move(struct listing *listing, i64 rows)
{
	i64 wanted = (i64)listing->selected + rows;

	listing->selected = wanted < 0 ? 0 : min_u64(wanted, (listing->rows.count ?: 1) - 1);
}

void listing_deinit(struct listing *listing)
{
	table_deinit(&listing->table);
	vec_deinit(&listing->rows);
	buffer_deinit(&listing->filter);
}
