#include "output/text/table.h"

#include "analysis/label_groups.h"
#include "base/text.h"
#include "base/units.h"

#define GAP 2
#define TIME_WIDTH 7
#define MIN_TEXT_WIDTH 12
#define MAX_PADDED_WIDTH 60 /* one long name should not push every row's next column away */

struct laid_column {
	size_t index; /* in the table */
	size_t width;
	bool is_text;
};

static char *cell_text(struct buffer *storage, const struct table *table, size_t row, size_t column)
{
	union cell cell = table_row(table, row)[column];
	enum column_type type = table->columns[column].type;

	storage->size = 0;
	if (type == COLUMN_TEXT) {
		bool is_group = table->columns[column + 1].type == COLUMN_LABELS;

		text_append_printable(storage, !cell.text		 ? "-"
					       : is_group && !*cell.text ? UNLABELLED
									 : cell.text);
		return buffer_string(storage);
	}
	if (type == COLUMN_FLAG && cell.number != UNKNOWN_NUMBER) {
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

static size_t choose_columns(const struct table *table, struct laid_column *columns)
{
	size_t count = 0;

	for (int names = 0; names <= 1; names++) {
		for (size_t i = 0; i < table->width; i++) {
			const struct column *column = &table->columns[i];
			bool is_name = column->type == COLUMN_TEXT || column->type == COLUMN_ID;

			if (column->heading && is_name == names)
				columns[count++] = (struct laid_column){
					i, strlen(column->heading), column->type == COLUMN_TEXT};
		}
	}
	return count;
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
	size_t count = choose_columns(table, columns),
	       rows = min_u64(layout.rows, table_rows(table));

	for (size_t row = 0; row < rows; row++)
		for (size_t i = 0; i < count; i++)
			columns[i].width = max_u64(
				columns[i].width,
				text_length(cell_text(&storage, table, row, columns[i].index)));
	fit_columns(columns, count, layout.width);
	for (size_t i = 0; i < count; i++)
		print_cell(out, table->columns[columns[i].index].heading, &columns[i],
			   i + 1 == count);
	for (size_t row = 0; row < rows; row++) {
		for (size_t i = 0; i < count; i++) {
			char *text = cell_text(&storage, table, row, columns[i].index);

			if (layout.width && columns[i].is_text)
				text_shorten(text, max_u64(columns[i].width, MIN_TEXT_WIDTH));
			print_cell(out, text, &columns[i], i + 1 == count);
		}
	}
}
