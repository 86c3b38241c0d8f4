#include "output/plain_table.h"

#include "base/text.h"
#include "base/units.h"

#define GAP 2
#define TIME_WIDTH 7
#define MIN_TEXT_WIDTH 12
#define MAX_PADDED_WIDTH 60 /* one long name should not push every row's next column away */

struct laid_column {
	size_t width;
	bool is_text;
};

static char *cell_text(struct buffer *storage, const struct table *table, size_t row, size_t column)
{
	union cell cell = table_row(table, row)[column];
	enum column_type type = table->columns[column].type;

	storage->size = 0;
	if (type == COLUMN_TEXT) {
		text_append_printable(storage, text_of_cell(table, column, cell));
	} else if (type == COLUMN_FLAG && cell.number != UNKNOWN_NUMBER) {
		buffer_text(storage, cell.number ? "yes" : "no");
	} else if ((type == COLUMN_TIME || type == COLUMN_SAMPLES) &&
		   cell.number != UNKNOWN_NUMBER) {
		int width = type == COLUMN_TIME ? TIME_WIDTH
						: (int)strlen(format_count(table->whole).text);

		buffer_format(storage, "%s %*s", format_share(cell.number, table->whole).text,
			      width, format_cell(table, column, cell).text);
	} else {
		buffer_text(storage, format_cell(table, column, cell).text);
	}
	return buffer_string(storage);
}

static void fit_columns(struct laid_column *columns, size_t count, size_t width)
{
	for (;;) {
		struct laid_column *widest = NULL;
		size_t used = 0;

		for (size_t i = 0; i < count; i++) {
			used += GAP + columns[i].width;
			if (columns[i].is_text && (!widest || columns[i].width > widest->width))
				widest = &columns[i];
		}
		if (!widest || widest->width <= (width ? MIN_TEXT_WIDTH : MAX_PADDED_WIDTH) ||
		    (width && used < width))
			return;
		widest->width--;
	}
}

static void print_cell(FILE *out, const char *text, const struct laid_column *column, bool is_last)
{
	int padding = (int)(column->width - min_u64(text_length(text), column->width));

	fprintf(out, "%*s%s", GAP + (column->is_text ? 0 : padding), "", text);
	if (is_last)
		fputc('\n', out);
	else if (column->is_text)
		fprintf(out, "%*s", padding, "");
}

void print_text_table(FILE *out, const struct table *table, struct text_layout layout)
{
	auto_buffer struct buffer storage = {0};
	struct laid_column columns[MAX_COLUMNS];
	size_t indexes[MAX_COLUMNS], count = shown_columns(table->columns, indexes);
	size_t rows = min_u64(layout.rows, table_rows(table));

	for (size_t i = 0; i < count; i++) {
		const struct column *column = &table->columns[indexes[i]];
		size_t width = strlen(column->heading);

		for (size_t row = 0; row < rows; row++)
			width = max_u64(width,
					text_length(cell_text(&storage, table, row, indexes[i])));
		columns[i] = (struct laid_column){width, column->type == COLUMN_TEXT};
	}
	fit_columns(columns, count, layout.width);
	for (size_t i = 0; i < count; i++)
		print_cell(out, table->columns[indexes[i]].heading, &columns[i], i + 1 == count);
	for (size_t row = 0; row < rows; row++) {
		for (size_t i = 0; i < count; i++) {
			char *text = cell_text(&storage, table, row, indexes[i]);

			if (layout.width && columns[i].is_text)
				text_shorten(text, max_u64(columns[i].width, MIN_TEXT_WIDTH));
			print_cell(out, text, &columns[i], i + 1 == count);
		}
	}
}
