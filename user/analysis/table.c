#include "analysis/table.h"

#include <string.h>

void table_init(struct table *table, const struct column *columns)
{
	*table = (struct table){.columns = columns, .width = 1};
	while (columns[table->width].key)
		table->width++;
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

struct sorting {
	const struct table *table;
	size_t column;
};

static int compare_rows(const void *left, const void *right, void *context)
{
	const struct sorting *sorting = context;
	const struct column *columns = sorting->table->columns;
	const union cell *a = left, *b = right;
	int order = COMPARE(b[sorting->column].number, a[sorting->column].number);

	for (size_t i = 0; columns[i].key && !order; i++)
		if (columns[i].type == COLUMN_TIME || columns[i].type == COLUMN_COUNT)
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
