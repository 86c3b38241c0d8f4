#include "analysis/table.h"

#include <string.h>

void table_init(struct table *table, const struct column *columns)
{
	*table = (struct table){.format = format_duration};
	do
		table->columns[table->width] = columns[table->width];
	while (columns[++table->width].key);
}

void table_deinit(struct table *table)
{
	vec_deinit(&table->cells);
}

union cell *table_add_row(struct table *table)
{
	vec_reserve(&table->cells, table->cells.count + table->width);
	table->cells.count += table->width;
	return memset(table_row(table, table_rows(table) - 1), 0,
		      table->width * sizeof(union cell));
}

union cell *table_row_for(struct table *table, struct interner *keys, const void *key, size_t size)
{
	u32 index = interner_add(keys, key, size);

	return index < table_rows(table) ? table_row(table, index) : table_add_row(table);
}

struct sorting {
	const struct table *table;
	size_t column;
};

static int compare_rows(const void *left, const void *right, void *context)
{
	const struct sorting *sorting = context;
	const struct column *columns = sorting->table->columns;
	const union cell *a = left, *b = right;
	int order = COMPARE(b[sorting->column].number + 1,
			    a[sorting->column].number + 1); /* unknown last */

	for (size_t i = 0; columns[i].key && !order; i++)
		if (columns[i].type == COLUMN_TIME || columns[i].type == COLUMN_COUNT ||
		    columns[i].type == COLUMN_SAMPLES || columns[i].type == COLUMN_DURATION ||
		    columns[i].type == COLUMN_SIZE)
			order = COMPARE(b[i].number, a[i].number);
	for (size_t i = 0; columns[i].key && !order; i++)
		order = columns[i].type == COLUMN_TEXT ? strcmp(a[i].text ?: "", b[i].text ?: "")
						       : COMPARE(a[i].number, b[i].number);
	return order;
}

void table_sort(struct table *table, size_t column)
{
	if (table_rows(table) > 1)
		qsort_r(table->cells.items, table_rows(table), table->width * sizeof(union cell),
			compare_rows, &(struct sorting){table, column});
}

void table_forget_column(struct table *table, size_t column)
{
	table->columns[column].heading = NULL;
	for (size_t row = 0; row < table_rows(table); row++)
		table_row(table, row)[column].number = UNKNOWN_NUMBER;
}

void table_forget_times(struct table *table)
{
	struct column *samples = table->columns;

	for (size_t i = 0; i < table->width; i++) {
		struct column *time = &table->columns[i];

		if (time->type != COLUMN_TIME)
			continue;
		while (samples->key && samples->type != COLUMN_SAMPLES)
			samples++;
		if (samples->key)
			samples++->heading =
				strcmp(time->heading, "CPU") ? time->heading : "SAMPLES";
		table_forget_column(table, i);
	}
}
