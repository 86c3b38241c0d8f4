/* The rows of one section of the summary, apart from how they are printed. */
#pragma once

#include "base/histogram.h"
#include "base/interner.h"
#include "base/units.h"
#include "model/catalog.h"
#include "model/event.h"

#define MAX_COLUMNS 20
#define UNLABELLED "(unlabelled)" /* how people see the group of labels whose key is "" */

enum column_type {
	COLUMN_TEXT,
	COLUMN_ID, /* a number that is a name, such as a PID or a line */
	COLUMN_COUNT,
	COLUMN_TIME,	 /* in the table's unit, and shown with its share of the table's whole */
	COLUMN_DURATION, /* in ns, but no part of that whole */
	COLUMN_SIZE,	 /* in bytes */
	COLUMN_FLAG,
	COLUMN_STACK,	/* a node of the summary's call tree */
	COLUMN_SAMPLES, /* a count, which is shown in place of the time where there are no times */
	COLUMN_SHARE,	/* of the table's whole; printed from 0 to 1 */
	COLUMN_LABELS,	/* an index in the summary's label groups */
	COLUMN_REAL,
	COLUMN_HISTOGRAM, /* of durations */
	COLUMN_LABEL_SET, /* in the catalog */
	COLUMN_FRAMES,	  /* a stack in the catalog */
	COLUMN_LINES,	  /* the same, as the file and line of each frame */
	COLUMN_IDS,	  /* text: numbers that spaces separate */
	COLUMN_DETAILS,	  /* of a traced event */
};

struct column {
	const char *key;     /* in JSON and CSV */
	const char *heading; /* NULL to leave it out of a terminal's table */
	enum column_type type;
};

/* Text is not owned. A cell that cannot be known is NULL text, or UNKNOWN_NUMBER. */
union cell {
	const char *text;
	u64 number;
	double real;
	const struct histogram *histogram;
	const struct event *event;
};

#define UNKNOWN_NUMBER UINT64_MAX

struct table {
	struct column columns[MAX_COLUMNS + 1]; /* ended by one without a key */
	size_t width, sorted_by;
	u64 whole;			      /* what shares are shares of, by profile_measure() */
	struct caption (*format)(u64 amount); /* for a COLUMN_TIME */
	VEC(union cell) cells;
	struct interner texts; /* of table_add_text() */
	struct interner keys;  /* of table_row_for(), numbered as the rows are */
};

void table_init(struct table *table, const struct column *columns);
/* Before the first row. */
void table_add_columns(struct table *table, const struct column *columns);
/* The index of the column with that key, or the table's width if there is none. */
size_t table_column(const struct table *table, const char *key);
void table_deinit(struct table *table);
/* Returns the new row's cells, zeroed, which are valid until the next is added. */
union cell *table_add_row(struct table *table);
/* The row for a key, which is added if it is new. Only until the table is sorted. */
union cell *table_row_for(struct table *table, const void *key, size_t size);
/* A copy for a cell, which lasts as long as the table. */
const char *table_add_text(struct table *table, const char *text);
/* The largest first. Ties go by the other columns, so that the order is always the same. */
void table_sort(struct table *table, size_t column);
/* Those that have this text in the column. */
void table_drop_rows(struct table *table, size_t column, const char *text);
/* Sets two cells: the frame's file, and its line. */
void set_source_cells(union cell *cells, const struct catalog *catalog, const struct frame *frame);
/* "FILE:LINE", or NULL unless both are known. The caller frees it. */
char *describe_line(const struct catalog *catalog, const struct frame *frame);
/* These give a cell as people read it: one of text, and one that holds a number. */
const char *text_of_cell(const struct table *table, size_t column, union cell cell);
struct caption format_cell(const struct table *table, size_t column, union cell cell);

/* Makes every cell of a column unknown, and keeps it out of terminals. */
void table_forget_column(struct table *table, size_t column);

/* For a profile without times: the nth column of samples is shown in place of the nth of times. */
void table_forget_times(struct table *table);

static inline size_t table_rows(const struct table *table)
{
	return table->cells.count / table->width;
}

static inline union cell *table_row(const struct table *table, size_t row)
{
	return &table->cells.items[row * table->width];
}

static inline union cell table_cell(const struct table *table, size_t row, const char *key)
{
	return table_row(table, row)[table_column(table, key)];
}

static inline u64 if_known(bool is_known, u64 number)
{
	return is_known ? number : UNKNOWN_NUMBER;
}

static inline void cell_add(union cell *cell, u64 more)
{
	add_to(&cell->number, more);
}

/* Writes the columns that have a heading, figures before names, and returns how many there are. */
size_t shown_columns(const struct column *columns, size_t indexes[MAX_COLUMNS]);

static inline bool is_figure(const struct column *column)
{
	return column->type != COLUMN_TEXT && column->type != COLUMN_ID &&
	       column->type != COLUMN_STACK;
}
