/* A table as the user browses it: filtered, sorted by any column, and with one row selected. */
#pragma once

#include "analysis/call_tree.h"
#include "analysis/table.h"

/* A zeroed one is empty. */
struct listing {
	struct table table;
	const struct call_tree *tree; /* that its stacks are nodes of */
	VEC(struct listed_row {
		const union cell *cells;
		u64 identity; /* what the row is about, whatever its figures */
	}) rows;
	struct buffer filter;
	size_t sort_column;
	bool is_reversed; /* figures usually go from the largest, and names from A */
	size_t selected;
};

/*
 * Takes over the table, and lists the rows whose names hold the filter in any case. Unless it was
 * on the first row, the selection stays with the same thing, wherever that has moved.
 */
void listing_fill(struct listing *listing, struct table table, const struct call_tree *tree);
void listing_deinit(struct listing *listing);
/* As far as there are rows. */
void listing_move(struct listing *listing, i64 rows);
