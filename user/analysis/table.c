#include "analysis/table.h"

void table_init(struct table *table, const struct column *columns)
{
	*table = (struct table){.format = format_duration};
	table_add_columns(table, columns);
}

void table_add_columns(struct table *table, const struct column *columns)
{
	do
		table->columns[table->width++] = *columns;
	while ((++columns)->key && table->width < MAX_COLUMNS);
}

size_t table_column(const struct table *table, const char *key)
{
	size_t column = 0;

	while (column < table->width && strcmp(table->columns[column].key, key) != 0)
		column++;
	return column;
}

void table_deinit(struct table *table)
{
	vec_deinit(&table->cells);
	interner_deinit(&table->keys);
	interner_deinit(&table->texts);
}

union cell *table_add_row(struct table *table)
{
	vec_reserve(&table->cells, table->cells.count + table->width);
	table->cells.count += table->width;
	return memset(table_row(table, table_rows(table) - 1), 0,
		      table->width * sizeof(union cell));
}

union cell *table_row_for(struct table *table, const void *key, size_t size)
{
	u32 index = interner_add(&table->keys, key, size);

	return index < table_rows(table) ? table_row(table, index) : table_add_row(table);
}

const char *table_add_text(struct table *table, const char *text)
{
	return text ? interner_data(&table->texts, interner_add(&table->texts, text, strlen(text)))
		    : NULL;
}

static int compare_rows(const void *left, const void *right, void *context)
{
	const struct table *table = context;
	const struct column *columns = table->columns;
	const union cell *a = left, *b = right;
	/* UNKNOWN_NUMBER wraps around, and so goes last. */
	int order = COMPARE(b[table->sorted_by].number + 1, a[table->sorted_by].number + 1);

	for (size_t i = 0; columns[i].key && !order; i++)
		if (columns[i].type == COLUMN_TIME || columns[i].type == COLUMN_COUNT ||
		    columns[i].type == COLUMN_SAMPLES || columns[i].type == COLUMN_DURATION ||
		    columns[i].type == COLUMN_SIZE)
			order = COMPARE(b[i].number, a[i].number);
	for (size_t i = 0; columns[i].key && !order; i++)
		order = columns[i].type == COLUMN_TEXT || columns[i].type == COLUMN_IDS
				? strcmp(a[i].text ?: "", b[i].text ?: "")
				: COMPARE(a[i].number, b[i].number);
	return order;
}

void table_sort(struct table *table, size_t column)
{
	table->sorted_by = column;
	if (table_rows(table) > 1)
		qsort_r(table->cells.items, table_rows(table), table->width * sizeof(union cell),
			compare_rows, table);
}

void table_drop_rows(struct table *table, size_t column, const char *text)
{
	size_t kept = 0;

	for (size_t row = 0; row < table_rows(table); row++)
		if (strcmp(table_row(table, row)[column].text ?: "", text) != 0)
			memmove(table_row(table, kept++), table_row(table, row),
				table->width * sizeof(union cell));
	table->cells.count = kept * table->width;
}

void table_forget_column(struct table *table, size_t column)
{
	table->columns[column].heading = NULL;
	for (size_t row = 0; row < table_rows(table); row++)
		table_row(table, row)[column].number = UNKNOWN_NUMBER;
}

void set_source_cells(union cell *cells, const struct catalog *catalog, const struct frame *frame)
{
	cells[0].text = catalog_string_or_null(catalog, frame->file);
	cells[1].number = frame->line ?: UNKNOWN_NUMBER;
}

char *describe_line(const struct catalog *catalog, const struct frame *frame)
{
	return frame->file && frame->line
		       ? xasprintf("%s:%u", catalog_string(catalog, frame->file), frame->line)
		       : NULL;
}

struct caption format_cell(const struct table *table, size_t column, union cell cell)
{
	enum column_type type = table->columns[column].type;

	if (type == COLUMN_REAL)
		return format_caption("%.6g", cell.real);
	if (cell.number == UNKNOWN_NUMBER)
		return (struct caption){"-"};
	if (type == COLUMN_ID)
		return format_caption("%" PRIu64, cell.number);
	if (type == COLUMN_TIME)
		return table->format(cell.number);
	if (type == COLUMN_DURATION)
		return format_duration(cell.number);
	return type == COLUMN_SIZE ? format_size(cell.number) : format_count(cell.number);
}

size_t shown_columns(const struct column *columns, size_t indexes[MAX_COLUMNS])
{
	size_t count = 0;

	for (int figures = 1; figures >= 0; figures--)
		for (size_t i = 0; columns[i].key; i++)
			if (columns[i].heading && is_figure(&columns[i]) == figures)
				indexes[count++] = i;
	return count;
}

const char *text_of_cell(const struct table *table, size_t column, union cell cell)
{
	bool is_group = table->columns[column + 1].type == COLUMN_LABELS;

	return !cell.text ? "-" : is_group && !*cell.text ? UNLABELLED : cell.text;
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
